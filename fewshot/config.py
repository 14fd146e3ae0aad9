"""Flags from a file. They are put before those typed, so one parser checks both and the typed ones win."""

import argparse
import difflib
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from episodes.errors import InputError
from episodes.text import read_json, read_text
from fewshot.run_folder import SETTINGS_FILE
from fewshot.settings import LoopSettings, Settings, flag


def with_config(arguments: list[str], kind: type[Settings]) -> list[str]:
    """Expand --config, and give --resume the settings that its run began with."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", type=Path)
    known, typed = parser.parse_known_args(arguments)
    if known.config:
        typed = as_flags(read_config(known.config), kind, known.config) + typed
    parser.add_argument("--logpath", type=Path)
    logpath = parser.parse_known_args(typed)[0].logpath
    if issubclass(kind, LoopSettings) and "--resume" in typed and logpath and (logpath / SETTINGS_FILE).is_file():
        saved = read_config(logpath / SETTINGS_FILE)
        named = {word.partition("=")[0] for word in typed}
        for code in ("backbone", "normalizer"):
            if ":" in str(saved.get(code)) and flag(code) not in named:
                raise InputError(f"Code is imported only when you name it. To resume, add {flag(code)} {saved[code]}.")
        if "--niter" in named:
            saved.pop("steps", None)
        typed = as_flags(saved, kind, logpath / SETTINGS_FILE) + typed
    return typed


def read_config(path: Path) -> dict[Any, Any]:
    try:
        content = read_json(path) if path.suffix.lower() == ".json" else yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must give one setting a line, such as `nshot: 5`.")
    return content


def as_flags(values: dict[Any, Any], kind: type[Settings], path: Path) -> list[str]:
    names = [field.name for field in fields(kind)]
    flags = []
    for key, value in values.items():
        name = str(key).strip("-").lower().replace("-", "_")
        if name not in names:
            near = difflib.get_close_matches(name, names) or names
            raise InputError(f"{path} has the unknown setting {key!r}. Use one of: {', '.join(near)}.")
        if isinstance(value, bool):
            flags.append(flag(name if value else f"no_{name}"))
        elif value not in (None, []):
            flags += [flag(name), *map(str, value if isinstance(value, list) else [value])]
    return flags
