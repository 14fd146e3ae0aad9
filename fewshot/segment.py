"""`fewshot segment`."""

import csv
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from episodes.errors import InputError
from episodes.files import atomic_write
from episodes.images import read_image
from episodes.listing import image_files, name_key
from episodes.prefetch import prefetch
from episodes.store import is_packed_name
from fewshot.console import progress, say
from fewshot.prediction import Prediction
from fewshot.run_folder import choose_folder
from fewshot.segmenter import Segmenter
from fewshot.settings import ModelSettings, SegmentSettings
from fewshot.supports import read_supports

MASKS, OVERLAYS, AREAS = "masks", "overlays", "areas.csv"
COLUMNS = ("image", "mask", "class", "value", "pixels", "fraction", "confidence")


def segment(settings: SegmentSettings) -> None:
    out = choose_folder(settings.out, "segment", reuse=True)
    stems = output_stems(find_queries(settings.query))
    if is_packed_name(settings.support):
        raise InputError(f"{settings.support} is packed data. Give --support the labelled images themselves.")
    is_saved = settings.support.is_file() and settings.support.suffix.lower() != ".json"
    annotated = None if is_saved else read_supports(settings.support, settings.ignore_index)
    inputs = [*stems, *(annotated.files if annotated else [settings.support])]
    refuse_overwriting(settings, inputs)

    given = {field.name: getattr(settings, field.name) for field in fields(ModelSettings)} | {"tile": settings.tile}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None and key != "load"}
    if annotated:
        segmenter = Segmenter(weights=settings.load, **options).fit(annotated)
    elif settings.load:
        raise InputError(f"{settings.support} is a saved segmenter, which has its own weights. Leave --load out.")
    else:
        segmenter = Segmenter.load(settings.support, **options)
    if settings.save:
        segmenter.save(settings.save)

    done = write_outputs(segmenter, stems, out)
    say(f"Wrote {done} mask(s) and overlay(s), and {AREAS}, in {out}")
    if done < len(stems):
        raise InputError(f"{len(stems) - done} of {len(stems)} images could not be read; they are named above.")


def find_queries(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each image once, with its path below the folder that holds them all. Masks and overlays are passed over."""
    queries: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        found = {path: Path(path.name)}
        if path.is_dir():
            files = [file for file in image_files(path, recursive=True) if not is_output(file.relative_to(path))]
            if not files:
                raise InputError(f"{path} holds no images. Give --query image files, or folders of them.")
            common = os.path.commonpath([file.parent for file in files])
            found = {file: file.relative_to(common) for file in files}
        for file, name in found.items():
            queries.setdefault(Path(os.path.abspath(file)), (file, name))  # noqa: PTH100 (links keep their names)
    if not queries:
        raise InputError("Give --query at least one image or folder.")
    return dict(queries.values())


def is_output(name: Path) -> bool:
    return any(name_key(part) in (MASKS, OVERLAYS) for part in name.parts[:-1])


def output_stems(queries: dict[Path, Path]) -> dict[Path, str]:
    """A stem for each image's outputs, numbered where two would clash on a disk that ignores letter case."""
    plain = {file: name.with_suffix("").as_posix() for file, name in queries.items()}
    reserved, repeats, stems = set(map(name_key, plain.values())), Counter[str](), {}
    for file, stem in plain.items():
        key, stems[file] = name_key(stem), stem
        repeats[key] += 1
        if repeats[key] > 1:
            while f"{key}-{repeats[key]}" in reserved:
                repeats[key] += 1
            stems[file] = f"{stem}-{repeats[key]}"
    return stems


def refuse_overwriting(settings: SegmentSettings, inputs: list[Path]) -> None:
    out = settings.out
    weights = [path for path in (settings.load, settings.backbone_weights) if path]
    written = [(out / MASKS).resolve(), (out / OVERLAYS).resolve(), settings.save and settings.save.resolve()]
    for file in (*inputs, *weights):
        if any(place and file.resolve().is_relative_to(place) for place in written):
            raise InputError(f"{file} is an input, and lies where outputs would go. Choose another --out or --save.")
    if settings.save and settings.save.exists() and not settings.overwrite:
        raise InputError(f"{settings.save} exists. Choose another --save, or add --overwrite.")
    if (out / AREAS).exists():
        if not settings.overwrite:
            raise InputError(f"{out} holds an earlier run. Choose another --out, or add --overwrite.")
        return
    # Masks with no table beside them are someone's labels, not an earlier run's.
    for folder in (out / MASKS, out / OVERLAYS):
        if folder.is_dir() and image_files(folder, recursive=True):
            raise InputError(f"{folder} holds images that fewshot did not write. Choose another --out.")


def write_outputs(segmenter: Segmenter, stems: dict[Path, str], out: Path) -> int:
    """Decode, predict and encode side by side, and return how many images were done."""
    waiting: deque[Path] = deque()
    bar = progress("segment", len(stems), "image")

    def readable() -> Iterator[np.ndarray]:
        for file, image in zip(stems, prefetch(try_reading, stems, workers), strict=True):
            if isinstance(image, InputError):
                say(f"Skipped: {image}")
                bar.update()
            else:
                waiting.append(file)
                yield image

    def write(result: tuple[Path, Prediction]) -> list[list[object]]:
        file, prediction = result
        mask_file, overlay_file = out / MASKS / f"{stems[file]}.png", out / OVERLAYS / f"{stems[file]}.jpg"
        with atomic_write(mask_file) as partial:
            prediction.mask_image().save(partial, "PNG")
        with atomic_write(overlay_file) as partial:
            prediction.overlay().save(partial, "JPEG", quality=90)
        return area_rows(file, mask_file.relative_to(out), prediction)

    workers = 1 if segmenter.model.compute.device.type == "cpu" else None
    results = ((waiting.popleft(), prediction) for prediction in segmenter.stream(readable()))
    out.mkdir(parents=True, exist_ok=True)
    done = 0
    with bar, (out / AREAS).open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for rows in prefetch(write, results, workers):
            table.writerows(rows)
            file.flush()
            bar.update()
            done += 1
    return done


def try_reading(file: Path) -> np.ndarray | InputError:
    try:
        return read_image(file)
    except InputError as error:
        return error


def area_rows(image: Path, mask: Path, prediction: Prediction) -> list[list[object]]:
    areas, confidence = prediction.areas, prediction.confidence
    return [
        [
            *map(as_text, (str(image), mask.as_posix(), name)),
            value,
            areas[name],
            f"{areas[name] / prediction.mask.size:.6f}",
            "" if confidence[name] is None else f"{confidence[name]:.3f}",
        ]
        for value, name in prediction.classes.items()
    ]


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
