"""The `fewshot` command."""

from fewshot.cli.commands import main

__all__ = ["main"]
