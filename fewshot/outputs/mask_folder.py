"""The folder of masks, overlays and areas that a command writes for its queries, and goes on with after a stop."""

import hashlib
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from episodes.errors import InputError
from episodes.files.atomic import PARTIAL_SUFFIX, atomic_write
from episodes.files.listing import image_files, name_key
from episodes.files.prefetch import prefetch
from episodes.images import read_image
from fewshot.inference.prediction import Prediction
from fewshot.outputs.areas_table import AREAS, COLUMNS, append_rows, measured
from fewshot.outputs.mask_record import RECORD, Entry, Record, append_lines, file_hash
from fewshot.outputs.queries import MASKS, OVERLAYS, absolute, find_queries, output_stems
from fewshot.runs.console import progress, say
from fewshot.runs.folder import choose_folder
from fewshot.settings import QuerySettings
from hypercorr.compute import Compute

Stream = Callable[[Iterable[np.ndarray]], Iterator[Prediction]]


class MaskFolder:
    """Refuses what it can at once, and changes nothing until `write`.

    Args:
        inputs: the files that the command reads besides its queries.
        save: a further file that it will write.
    """

    def __init__(self, settings: QuerySettings, inputs: Iterable[Path], save: Path | None = None) -> None:
        if settings.resume and settings.overwrite:
            raise InputError("--resume goes on with the run in --out and --overwrite replaces it. Give one of them.")
        self.out, self.resume = choose_folder(settings.out, "segment", reuse=True), settings.resume
        self.stems = output_stems(find_queries(settings.query))
        self._refuse_replacing_inputs([*self.stems, *inputs], save)
        if save and save.exists() and not (settings.overwrite or settings.resume):
            raise InputError(f"{save} exists. Choose another --save, or add --overwrite.")
        self.earlier = self._earlier_run(settings.overwrite)

    def refuse_changes(self, made_with: dict[str, Any]) -> None:
        if self.earlier and self.resume:
            self.earlier.refuse_changes(made_with, self.out)

    def write(self, stream: Stream, compute: Compute, made_with: dict[str, Any]) -> None:
        """Segment the queries that are not done. `made_with` is as in `Record`."""
        self.refuse_changes(made_with)
        entries = self._finished() if self.earlier and self.resume else {}
        missing = [file for file, stem in self.stems.items() if stem not in entries]
        if entries:
            say(f"Resuming: {len(self.stems) - len(missing)} of {len(self.stems)} images are done.")
        self._make_way(missing, entries)
        self._write_lists(made_with, entries)
        for entry, contents in self._segmented(missing, stream, 1 if compute.device.type == "cpu" else None):
            append_lines(self.out / RECORD, [vars(entry)])
            for path, content in zip(self._outputs(entry.stem), contents, strict=True):
                with atomic_write(path) as partial:
                    partial.write_bytes(content)
            append_rows(self.out / AREAS, rows_of(entry))
            entries[entry.stem] = entry
        self._write_lists(made_with, entries)
        failed = sum(stem not in entries for stem in self.stems.values())
        say(f"Wrote {len(missing) - failed} mask(s) and overlay(s), and {AREAS}, in {self.out}")
        if failed:
            raise InputError(f"{failed} of {len(self.stems)} images could not be read; they are named above.")

    def _outputs(self, stem: str) -> tuple[Path, Path]:
        return self.out / mask_name(stem), self.out / OVERLAYS / f"{stem}.jpg"

    def _refuse_replacing_inputs(self, inputs: list[Path], save: Path | None) -> None:
        written = [(self.out / MASKS).resolve(), (self.out / OVERLAYS).resolve(), save and save.resolve()]
        for file in inputs:
            real = file.resolve()
            if any(place and real.is_relative_to(place) for place in written):
                other = "--out or --save" if save else "--out"
                raise InputError(f"{file} is an input, and lies where outputs would go. Choose another {other}.")

    def _earlier_run(self, overwrite: bool) -> Record | None:
        if not ((self.out / RECORD).exists() or (self.out / AREAS).exists()):
            # Masks with no table beside them are someone's labels, not an earlier run's.
            for folder in (self.out / MASKS, self.out / OVERLAYS):
                if folder.is_dir() and image_files(folder, recursive=True):
                    raise InputError(f"{folder} holds images that fewshot did not write. Choose another --out.")
            return None
        if not (self.resume or overwrite):
            raise InputError(
                f"{self.out} holds an earlier run. Choose another --out, or add --resume to go on with it or "
                "--overwrite to replace it."
            )
        try:
            record = Record.read(self.out / RECORD)
        except InputError:
            if self.resume:
                raise
            return None  # The table alone says that these are a run's masks.
        listed = {name_key(entry.stem) for entry in record.entries}
        for stem in (stem for stem in self.stems.values() if name_key(stem) not in listed):
            for path in filter(Path.exists, self._outputs(stem)):
                raise InputError(f"{path} is an image that fewshot did not write. Move it, or choose another --out.")
        return record

    def _finished(self) -> dict[str, Entry]:
        """The earlier results that still hold, by stem. They include those of images that are not named this time."""
        owners = {name_key(stem): file for file, stem in self.stems.items()}
        sources = set(map(absolute, self.stems))

        def checked(entry: Entry) -> Entry | None:
            file, outputs = owners.get(name_key(entry.stem)), self._outputs(entry.stem)
            whole = all(map(has_content, outputs))
            if file is None:
                return entry if whole and entry.source not in sources else None
            unchanged = file_hash(file) in (entry.image_hash, None)
            if whole and unchanged and self.stems[file] == entry.stem:
                return replace(entry, image=str(file), source=absolute(file))
            if not unchanged and entry.source not in sources and Path(entry.source).exists():
                raise InputError(f"{outputs[0]} belongs to {entry.source}, not to {file}. Choose another --out.")
            if self._is_edited(entry):
                raise InputError(f"{outputs[0]} was edited, and {file} must be segmented again. Move that mask away.")
            return None

        return {entry.stem: entry for entry in prefetch(checked, self._earlier_entries()) if entry}

    def _earlier_entries(self) -> list[Entry]:
        return self.earlier.entries if self.earlier else []

    def _is_edited(self, entry: Entry) -> bool:
        mask = self._outputs(entry.stem)[0]
        return has_content(mask) and file_hash(mask) != entry.mask_hash

    def _make_way(self, missing: list[Path], kept: dict[str, Entry]) -> None:
        """Remove what no longer holds before the record forgets it, so that it never passes for a new result."""
        outdated = [
            each.stem for each in self._earlier_entries() if each.stem not in kept and not self._is_edited(each)
        ]
        stale = [path for stem in (*outdated, *map(self.stems.__getitem__, missing)) for path in self._outputs(stem)]
        for places in ("", f"{MASKS}/**/", f"{OVERLAYS}/**/"):
            stale += self.out.glob(f"{places}.*{PARTIAL_SUFFIX}")
        for path in filter(Path.exists, stale):
            path.unlink()
            if path.parent not in (self.out, self.out / MASKS, self.out / OVERLAYS):
                with suppress(OSError):
                    path.parent.rmdir()

    def _write_lists(self, made_with: dict[str, Any], entries: dict[str, Entry]) -> None:
        """In the order of the queries, whichever run did each."""
        places = {stem: place for place, stem in enumerate(self.stems.values())}
        ordered = sorted(entries.values(), key=lambda entry: places.get(entry.stem, -1))
        with atomic_write(self.out / RECORD) as partial:
            Record(made_with, ordered).write(partial)
        with atomic_write(self.out / AREAS) as partial:
            append_rows(partial, [COLUMNS, *(row for entry in ordered for row in rows_of(entry))])

    def _segmented(self, files: list[Path], stream: Stream, workers: int | None) -> Iterator[tuple[Entry, list[bytes]]]:
        """Each readable image's entry, mask and overlay. Decoding, predicting and encoding go side by side."""
        waiting: deque[tuple[Path, str | None]] = deque()

        def readable() -> Iterator[np.ndarray]:
            for file, (hashed, image) in zip(files, prefetch(try_reading, files, workers), strict=True):
                if isinstance(image, InputError):
                    say(f"Skipped: {image}")
                    bar.update()
                else:
                    waiting.append((file, hashed))
                    yield image

        def encode(result: tuple[Path, str | None, Prediction]) -> tuple[Entry, list[bytes]]:
            file, hashed, prediction = result
            mask, overlay = encoded(prediction.mask_image(), "PNG"), encoded(prediction.overlay(), "JPEG", quality=90)
            hashes = hashed, hashlib.sha256(mask).hexdigest()
            return Entry(self.stems[file], str(file), absolute(file), *hashes, measured(prediction)), [mask, overlay]

        with progress("segment", len(self.stems), "image", initial=len(self.stems) - len(files)) as bar:
            for result in prefetch(encode, ((*waiting.popleft(), each) for each in stream(readable())), workers):
                yield result
                bar.update()


def mask_name(stem: str) -> str:
    return f"{MASKS}/{stem}.png"


def rows_of(entry: Entry) -> list[list[str]]:
    return [[entry.image, mask_name(entry.stem), *cells] for cells in entry.areas]


def has_content(path: Path) -> bool:
    """A power cut can leave a new file empty."""
    return path.is_file() and path.stat().st_size > 0


def try_reading(file: Path) -> tuple[str | None, np.ndarray | InputError]:
    hashed = file_hash(file)  # First, so that a file that changes meanwhile is done again.
    try:
        return hashed, read_image(file)
    except InputError as error:
        return hashed, error


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()
