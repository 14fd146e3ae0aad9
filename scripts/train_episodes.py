"""Episodic training: the same as `fewshot train`."""

import sys

from fewshot.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
