"""For the commands that write one file, and no folder."""

from collections.abc import Iterable
from pathlib import Path

from episodes.errors import InputError


def refuse_existing(out: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if any(out.resolve() == path.resolve() for path in inputs):
        raise InputError(f"{out} is one of the inputs. Choose another --out.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
