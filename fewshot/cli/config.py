"""Flags from a file. They are put before those typed, so one parser checks both and the typed ones win."""

import argparse
import difflib
import os
import re
from collections import Counter
from configparser import ConfigParser
from dataclasses import fields
from pathlib import Path
from typing import Any, get_origin

import yaml

from episodes.errors import InputError
from episodes.files.text import read_json, read_text
from fewshot.runs.kinds import RunKind
from fewshot.runs.resuming import read_earlier_flags
from fewshot.settings import Settings, flag
from fewshot.settings.base import takes_paths, types_in

UNSET = (None, "", "~", "null", "Null", "NULL")
SWITCHES = ConfigParser.BOOLEAN_STATES


def apply_config(arguments: list[str], kind: type[Settings]) -> list[str]:
    """Replace --config with the flags in its file."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", type=Path)
    known, typed = parser.parse_known_args(arguments)
    return as_flags(read_config(known.config), kind, known.config) + typed if known.config else typed


def apply_resumed_flags(typed: list[str], kind: type[Settings], run_kind: RunKind) -> list[str]:
    """Give --resume the flags that its run had."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(flag(run_kind.folder_setting), type=Path, nargs="?", dest="folder")
    folder = parser.parse_known_args(typed)[0].folder
    if "--resume" not in typed or folder is None:
        return typed
    given = [word.partition("=")[0].removeprefix("--").replace("-", "_") for word in typed if word.startswith("--")]
    return as_flags(read_earlier_flags(folder, run_kind, kind, given), kind, folder / run_kind.record_file) + typed


class TextLoader(yaml.BaseLoader):
    """Leaves every value as it was typed. YAML's own guesses would make 010 an 8, and the folder 1.10 a 1.1."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        for key, count in Counter(key.value for key, _ in node.value).items():
            if count > 1:
                raise yaml.YAMLError(f"{key} is set twice")
        return mapping


def read_config(path: Path) -> dict[Any, Any]:
    try:
        if path.suffix.lower() == ".json":
            content = read_json(path)
        else:
            content = yaml.load(read_text(path).replace("\N{NO-BREAK SPACE}", " "), TextLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must give one setting a line, such as `nshot: 5`.")
    return content


def as_flags(values: dict[Any, Any], kind: type[Settings], path: Path) -> list[str]:
    declared = {field.name: field.type for field in fields(kind)}
    flags = []
    for key, value in values.items():
        name = str(key).strip("-").lower().replace("-", "_")
        if name not in declared:
            near = difflib.get_close_matches(name, declared) or declared
            raise InputError(f"{path} has the unknown setting {key!r}. Use one of: {', '.join(near)}.")
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, list | dict) for item in items):
            raise InputError(f"{path} must give {key} a value or a plain list, as in `nshot: [1, 5]`.")
        texts = [str(item) for item in items if item not in UNSET]
        if texts and declared[name] is bool:
            if (switch := " ".join(texts).lower()) not in SWITCHES:
                raise InputError(f"{path} must give {key} true or false, not {value!r}.")
            flags.append(flag(name if SWITCHES[switch] else f"no_{name}"))
        elif texts:
            flags += [flag(name), *(word for text in texts for word in as_words(text, declared[name]))]
    return flags


def as_words(text: str, annotation: Any) -> list[str]:
    """As a shell would hand it over."""
    if takes_paths(annotation):
        return [os.path.expanduser(text)]  # noqa: PTH111 (Path's own raises for a name that merely starts with ~)
    words = re.split(r",?\s+", text.strip()) if get_origin(annotation) is tuple else [text]
    return [re.sub(r"\.0*$", "", word) for word in words] if int in types_in(annotation) else words
