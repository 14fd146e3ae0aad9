"""A run's output folder, which never replaces an earlier run unasked."""

import json
import secrets
import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from fewshot.settings import Settings

SETTINGS_FILE = "settings.json"


def choose_folder(path: Path | None, command: str, reuse: bool, ways_out: str = "add --overwrite") -> Path:
    """Check the folder but do not make it, so that a run that fails on its input leaves nothing behind."""
    # Jobs that are launched together start within one second.
    path = path or Path("logs", f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
    if any(each.exists() and not each.is_dir() for each in (path, *path.parents)):
        raise InputError(f"{path} is a file, or lies in one. Give a folder for the output.")
    if not reuse and path.is_dir() and any(entry.name != ".DS_Store" for entry in path.iterdir()):
        raise InputError(f"{path} is not empty. Choose another folder, or {ways_out}.")
    return path


def recorded(settings: Settings) -> dict[str, Any]:
    """The settings as JSON values, without those that only permit something this once."""
    values = {key: value for key, value in asdict(settings).items() if key not in ("overwrite", "resume")}
    return dict(json.loads(json.dumps(values, default=str)))


def write_json(path: Path, content: object) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n")


def refuse_existing(out: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    """For a command that writes one file."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if any(out.resolve() == path.resolve() for path in inputs):
        raise InputError(f"{out} is one of the inputs. Choose another --out.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
