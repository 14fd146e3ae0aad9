"""Folders that fewshot 0.2 wrote, as records. It listed masks in another way, and other files not at all."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from episodes.files.hashing import hash_file
from episodes.files.headers import FileFormat
from fewshot.runs import kinds
from fewshot.runs.kinds import RunKind
from fewshot.runs.record import Record, RunHeader, WrittenFile
from fewshot.runs.stored_header import read_stored_header

MASKS_FORMAT = FileFormat("fewshot masks", 1)


@dataclass(frozen=True)
class MaskLine:
    stem: str
    image: str
    source: str
    image_hash: str | None
    mask_hash: str
    areas: list[list[str]]


def migrate_mask_record(lines: list[Any], path: Path, kind: RunKind) -> Record:
    MASKS_FORMAT.read_version(lines[0], path)
    folder, masks = path.parent, msgspec.convert(lines[1:], list[MaskLine])
    entries = []
    for mask in masks:
        about = {"image": mask.image, "source": mask.source, "image_hash": mask.image_hash, "areas": mask.areas}
        entries.append(WrittenFile(f"masks/{mask.stem}.png", mask.mask_hash, about))
        overlay = f"overlays/{mask.stem}.jpg"
        entries.append(WrittenFile(overlay, hash_file(folder / overlay), {"mask_hash": mask.mask_hash}))
    table = folder / "areas.csv"
    entries.append(WrittenFile(table.name, hash_file(table) if holds_only_rows_of(table, masks) else None))
    made_with = msgspec.convert(lines[0].get("made_with"), dict[str, Any])
    return Record(RunHeader(kind.command, made_with=made_with), entries)


def holds_only_rows_of(table: Path, masks: list[MaskLine]) -> bool:
    """Whether no one has added to a table of areas, whose first two columns name the image and the mask."""
    written = {tuple(cells) for mask in masks for cells in mask.areas}
    try:
        with table.open(newline="", encoding="utf-8") as file:
            return all(tuple(row[2:]) in written for row in list(csv.reader(file))[1:])
    except (OSError, UnicodeError, csv.Error):
        return False


def recognise_run(folder: Path, kind: RunKind) -> Record | None:
    """The run in a folder that has no record, known by the header of the file that says most about it."""
    header: dict[str, Any] = {}
    if kind.record_file == kinds.TRAIN.record_file:
        header = read_header(folder / "last.safetensors").get("training", {})
        names = ["last.safetensors", "best.safetensors", "settings.json"]
    elif kind.record_file == kinds.EVALUATE.record_file:
        header = read_header(folder / "counts.safetensors") or read_header(folder / "results.json")
        names = ["counts.safetensors", "results.json", "report.html", "episodes.json"]
    elif kind == kinds.DIAGNOSE:
        header = read_header(folder / "diagnosis.json")
        names = ["diagnosis.json", "diagnosis.png"]
    elif kind.record_file == kinds.REVT.record_file and "merge" in read_header(folder / "merged.safetensors"):
        # Its members have folders of their own, which say what they were made with.
        merged = WrittenFile("merged.safetensors", hash_file(folder / "merged.safetensors"))
        return Record(RunHeader(kind.command), [merged])
    flags, model = header.get("settings"), header.get("model", {})
    if not isinstance(flags, dict) or not isinstance(model, dict):
        return None
    entries = [WrittenFile(name, hash_file(folder / name)) for name in names if (folder / name).exists()]
    # An evaluation's model says what its flags' defaults came to.
    return Record(RunHeader(kind.command, flags=flags, made_with=flags | model), entries)


def read_header(path: Path) -> dict[str, Any]:
    """The header of one of our JSON or safetensors files. It is empty for any other file."""
    try:
        with path.open("rb") as file:
            header = json.load(file) if path.suffix == ".json" else read_stored_header(file)
    except (OSError, ValueError, RecursionError):
        return {}
    is_ours = isinstance(header, dict) and str(header.get("format")).startswith("fewshot ")
    return header if is_ours and isinstance(header.get("training", {}), dict) else {}
