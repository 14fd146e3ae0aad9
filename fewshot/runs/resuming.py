"""Going on with an earlier run: finding it, taking up its flags, and refusing what would change its results."""

import json
import shlex
from collections.abc import Collection
from dataclasses import MISSING, asdict, fields
from pathlib import Path
from typing import Any

import msgspec

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.runs import released
from fewshot.runs.kinds import RunKind
from fewshot.runs.record import Record, RunHeader, read_lines
from fewshot.settings.base import Kind, Settings, flag, takes_paths

# These permit something once, or say where the run is, so they are no part of it.
NEVER_RESUMED = ("overwrite", "resume", "logpath", "out")
# These can name code to import, which a file must never cause by itself.
CODE_FLAGS = ("backbone", "normalizer")
# These name files. They are compared by a hash of what was read, so the files may move.
HASHED_FLAGS = ("load", "backbone_weights", "support")


class Stopped(KeyboardInterrupt):
    """A run was interrupted. The message says how to go on."""


def read_record(folder: Path, kind: RunKind) -> Record | None:
    """The record of the run of this kind that the folder holds, if there is one."""
    path = folder / kind.record_file
    if not path.exists():
        return released.recognise_run(folder, kind)
    try:
        lines = read_lines(path)
        if released.MASKS_FORMAT.is_named_by(lines[0]):
            return released.migrate_mask_record(lines, path, kind)
        return Record.from_lines(lines, path)
    except InputError:
        raise
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is damaged ({error}), so the run's files cannot be told from ones that were edited. "
            f"Restore it, or choose another {kind.folder_option}."
        ) from error


def as_json(settings: Settings) -> dict[str, Any]:
    """The settings as JSON values, without those that only permit something this once."""
    values = {name: value for name, value in asdict(settings).items() if name not in ("overwrite", "resume")}
    return dict(json.loads(json.dumps(values, default=str)))


def flags_to_record(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in as_json(settings).items() if name not in NEVER_RESUMED}


def read_earlier_flags(
    folder: Path, kind: RunKind, settings_class: type[Settings], given: Collection[str]
) -> dict[str, Any]:
    """The flags that the run in `folder` had, but for those that are `given` again."""
    record = read_record(folder, kind)
    if record is None:
        return {}
    refuse_other_command(record.header, kind, folder)
    if not record.header.flags:
        require_flags_again(folder, settings_class, given)
    declared = {field.name: field.type for field in fields(settings_class)}
    left_out = {*given, *NEVER_RESUMED}
    if left_out & {"steps", "niter"}:  # Two ways to give one length.
        left_out |= {"steps", "niter"}
    flags = {name: value for name, value in record.header.flags.items() if name in declared.keys() - left_out}
    if code := spell_code_flags(flags):
        raise InputError(f"Code is imported only when you name it. To resume, add {shlex.join(code)}.")
    start = Path(record.header.directory)
    return {name: relocate(value, start) if takes_paths(declared[name]) else value for name, value in flags.items()}


def require_flags_again(folder: Path, settings_class: type[Settings], given: Collection[str]) -> None:
    required = [field.name for field in fields(settings_class) if field.default is field.default_factory is MISSING]
    if missing := [spell_option(name) for name in required if name not in given]:
        raise InputError(
            f"The run in {folder} was made by fewshot 0.2, which did not record its flags. "
            f"To resume it, give them all again, including {' and '.join(missing)}."
        )


def settings_from_keywords(kind: RunKind, settings_class: type[Kind], keywords: dict[str, Any]) -> Kind:
    """A command's settings from Python. With `resume=True`, those that are not given are the earlier run's."""
    if keywords.get("resume") and keywords.get("logpath"):
        keywords = read_earlier_flags(Path(keywords["logpath"]).expanduser(), kind, settings_class, keywords) | keywords
    return settings_class.from_keywords(**keywords)


def relocate(value: Any, start: Path) -> Any:
    """A path, or a list of them, that was typed in the folder `start`, as it is reached from the current folder."""
    if isinstance(value, list):
        return [relocate(each, start) for each in value]
    if isinstance(value, str) and start != Path.cwd() and (start / value).exists():
        return str(start / value)
    return value


def spell_code_flags(flags: dict[str, Any]) -> list[str]:
    """The words that name a user's own code, such as `--backbone my.module:build`."""
    return [word for name in CODE_FLAGS if ":" in str(flags.get(name)) for word in (flag(name), str(flags[name]))]


def spell_resume_command(folder: Path, kind: RunKind, flags: dict[str, Any]) -> str:
    words = [
        "fewshot",
        *kind.command.split(),
        flag(kind.folder_setting),
        str(folder),
        "--resume",
        *spell_code_flags(flags),
    ]
    return shlex.join(words)


def refuse_other_command(earlier: RunHeader, kind: RunKind, folder: Path) -> None:
    if earlier.command != kind.command:
        raise InputError(f"The run in {folder} is one of `fewshot {earlier.command}`. Resume it with that command.")


def describe_change(earlier: dict[str, Any], now: dict[str, Any]) -> str | None:
    """The first flag that differs, as later ones may only follow from it."""
    for name, value in now.items():
        if earlier.get(name) == value:
            continue
        if name in HASHED_FLAGS:
            return f"another {spell_option(name)}"
        return f"{spell_option(name)} {spell_value(earlier.get(name))}, not {spell_value(value)}"
    return None


def spell_value(value: object) -> str:
    if value is None or value == []:
        return "unset"
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)
