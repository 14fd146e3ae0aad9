"""The folder of masks, overlays and areas that a command writes for its queries."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from episodes.errors import InputError
from episodes.files import atomic_write
from episodes.images import read_image
from episodes.listing import image_files
from episodes.prefetch import prefetch
from fewshot.console import progress, say
from fewshot.prediction import Prediction
from fewshot.queries import MASKS, OVERLAYS
from fewshot.settings import QuerySettings
from hypercorr.compute import Compute

AREAS = "areas.csv"
COLUMNS = ("image", "mask", "class", "value", "pixels", "fraction", "confidence")

Stream = Callable[[Iterable[np.ndarray]], Iterator[Prediction]]


def refuse_overwriting(settings: QuerySettings, inputs: list[Path], save: Path | None = None) -> None:
    """`save` is a further file that the command will write."""
    out = settings.out
    written = [(out / MASKS).resolve(), (out / OVERLAYS).resolve(), save and save.resolve()]
    for file in inputs:
        if any(place and file.resolve().is_relative_to(place) for place in written):
            other = "--out or --save" if save else "--out"
            raise InputError(f"{file} is an input, and lies where outputs would go. Choose another {other}.")
    if save and save.exists() and not settings.overwrite:
        raise InputError(f"{save} exists. Choose another --save, or add --overwrite.")
    if (out / AREAS).exists():
        if not settings.overwrite:
            raise InputError(f"{out} holds an earlier run. Choose another --out, or add --overwrite.")
        return
    # Masks with no table beside them are someone's labels, not an earlier run's.
    for folder in (out / MASKS, out / OVERLAYS):
        if folder.is_dir() and image_files(folder, recursive=True):
            raise InputError(f"{folder} holds images that fewshot did not write. Choose another --out.")


def write_outputs(stream: Stream, compute: Compute, stems: dict[Path, str], out: Path) -> None:
    """Decode, predict and encode side by side."""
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

    workers = 1 if compute.device.type == "cpu" else None
    results = ((waiting.popleft(), prediction) for prediction in stream(readable()))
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
    say(f"Wrote {done} mask(s) and overlay(s), and {AREAS}, in {out}")
    if done < len(stems):
        raise InputError(f"{len(stems) - done} of {len(stems)} images could not be read; they are named above.")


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
