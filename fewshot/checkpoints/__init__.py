"""Checkpoint files: writing, checking and reading them."""
