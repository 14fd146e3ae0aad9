"""Evaluation on benchmark episodes: the same as `fewshot evaluate`."""

import sys

from fewshot.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
