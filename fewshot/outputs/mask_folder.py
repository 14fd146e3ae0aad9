"""The masks, overlays and areas that a command writes for its queries."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec
from PIL import Image

from episodes.errors import InputError
from episodes.files.hashing import hash_file
from episodes.files.listing import image_files
from episodes.files.prefetch import prefetch
from episodes.images import IntensityScale, read_image, shared_scale
from fewshot.inference.legend import Legend
from fewshot.inference.prediction import Prediction
from fewshot.outputs.areas_table import AREAS, area_cells, classes_in, without_measures, write_table
from fewshot.outputs.pipeline import Predictor, Segmented, encode_overlay, segment_files
from fewshot.outputs.queries import MASKS, OVERLAYS, absolute, find_queries
from fewshot.outputs.saved_masks import read_saved_labels
from fewshot.outputs.stems import MaskFacts, assign_stems, mask_name, overlay_name, stem_of_mask
from fewshot.runs.console import progress, say
from fewshot.runs.run_folder import RunFolder
from fewshot.settings import QuerySettings

# The table is written whole whenever it has grown by this factor, so that all its versions cost linear time.
TABLE_GROWTH = 1.1
UNFAMILIAR_NAMED = 10


class MaskFolder:
    """Refuses what it can at once, before a model is built, and changes nothing until `write`.

    Args:
        inputs: the files that the command reads besides its queries.
    """

    def __init__(self, folder: RunFolder, settings: QuerySettings, inputs: Iterable[Path]) -> None:
        self.folder, self.settings = folder, settings
        queries = find_queries(settings.query)
        refuse_inputs_inside([folder.path / MASKS, folder.path / OVERLAYS], [*queries, *inputs])
        if not folder.entries:
            refuse_labelled_folder(folder.path)

        recorded = read_recorded_masks(folder)
        is_edited = prefetch(lambda stem: folder.is_edited(mask_name(stem)), recorded)
        self.edited = {stem for stem, edited in zip(recorded, is_edited, strict=True) if edited}
        self.masks = {stem: facts for stem, facts in recorded.items() if folder.resumed or stem in self.edited}
        """The masks that stay, by stem. They include those of images that are not named this time."""
        self.image_hashes = dict(zip(queries, prefetch(hash_file, queries), strict=True)) if self.masks else {}
        self.stems = assign_stems(queries, self.masks, self.image_hashes)
        folder.refuse_foreign([*map(mask_name, self.stems.values()), *map(overlay_name, self.stems.values()), AREAS])

    def write(self, predictor: Predictor, made_with: dict[str, Any]) -> None:
        """Segment the queries that have no mask yet. `made_with` is all that decides a mask but its image."""
        predictor = replace(predictor, scale=predictor.scale or self._scale_of_queries())
        done = [file for file in self.stems if self._is_done(file)]
        missing = [file for file in self.stems if not self._is_done(file)]
        for file in done:
            self._note_new_place(file)
        self.folder.begin(self.settings, made_with, decided={"scale": predictor.scale and asdict(predictor.scale)})
        if self.folder.resumed:
            say(f"Resuming: {len(done)} of {len(self.stems)} images are done.")
        for stem in sorted(self.edited):
            self._keep_edited(stem, predictor.legend)
        self._write_table()
        for file in done:
            self._update_overlay(file, predictor)
        try:
            unreadable = self._segment(missing, predictor)
        finally:
            self._write_table()
        say(f"Wrote {len(missing) - unreadable} mask(s) and overlay(s), and {AREAS}, in {self.folder.path}")
        if unreadable:
            raise InputError(f"{unreadable} of {len(self.stems)} images could not be read; they are named above.")

    def _scale_of_queries(self) -> IntensityScale | None:
        """For deep queries whose supports give no scale. Images that are added later get the same one."""
        earlier = self.folder.resumed.decided.get("scale") if self.folder.resumed else None
        try:
            return IntensityScale(**earlier) if earlier else shared_scale(list(self.stems))
        except (TypeError, ValueError) as error:
            raise self.folder.cannot_resume(f"has a damaged intensity scale ({error})") from error

    def _is_done(self, file: Path) -> bool:
        stem = self.stems[file]
        if stem not in self.masks or not self.folder.has(mask_name(stem)):
            return False
        return stem in self.edited or self.image_hashes[file] in (self.masks[stem].image_hash, None)

    def _note_new_place(self, file: Path) -> None:
        stem, name = self.stems[file], mask_name(self.stems[file])
        if self.image_hashes[file] not in (self.masks[stem].image_hash, None):
            say(f"{file} has changed since its mask was edited. Delete {self.folder.path / name} to segment it again.")
        self.masks[stem] = replace(self.masks[stem], image=str(file), source=absolute(file))
        self.folder.entries[name] = replace(self.folder.entries[name], about=asdict(self.masks[stem]))

    def _keep_edited(self, stem: str, legend: Legend) -> None:
        """Have the table describe the mask as it is now."""
        path, facts = self.folder.path / mask_name(stem), self.masks[stem]
        say(f"Kept {path}, which was edited.")
        legend = legend_of(facts, legend)
        try:
            labels = read_saved_labels(path, legend)
        except InputError as error:
            say(f"Its rows in {AREAS} are left empty: {error}")
            cells = without_measures(facts.areas)
        else:
            pixels = dict(zip(legend.names, Image.fromarray(labels).histogram()[1:], strict=False))
            cells = area_cells(classes_in(facts.areas), pixels, labels.size, confidence={})
        self.masks[stem] = replace(facts, areas=cells)

    def _update_overlay(self, file: Path, predictor: Predictor) -> None:
        """Draw a finished mask's overlay again if that is gone, or shows the mask as it was before an edit."""
        stem = self.stems[file]
        mask, name = self.folder.path / mask_name(stem), overlay_name(stem)
        mask_hash = hash_file(mask) if stem in self.edited else self.folder.entries[mask_name(stem)].hash
        if self.folder.has(name) and self.folder.entries[name].about.get("mask_hash") == mask_hash:
            return
        legend = legend_of(self.masks[stem], predictor.legend)
        try:
            values = legend.to_mask(read_saved_labels(mask, legend))
            overlay = encode_overlay(Prediction.from_mask(read_image(file, scale=predictor.scale), values, legend))
        except InputError as error:
            say(f"No overlay could be drawn of {mask}: {error}")
            return
        with self.folder.write(name, {"mask_hash": mask_hash}) as partial:
            partial.write_bytes(overlay)

    def _segment(self, files: list[Path], predictor: Predictor) -> int:
        """Returns how many could not be read."""
        unreadable, supports, in_table = 0, 0, len(self.masks)
        unfamiliar: list[str] = []

        def report(error: InputError) -> None:
            nonlocal unreadable
            unreadable += 1
            say(f"Skipped: {error}")
            bar.update()

        with progress("segment", len(self.stems), "image", initial=len(self.stems) - len(files)) as bar:
            for result in segment_files(files, predictor, report):
                self._save(result, predictor)
                supports += result.is_support
                if result.is_unfamiliar:
                    unfamiliar.append(str(result.file))
                if len(self.masks) > TABLE_GROWTH * in_table:
                    self._write_table()
                    in_table = len(self.masks)
                bar.update()
        if supports:
            say(f"{supports} of the images are supports, and have their own labels as masks.")
        if unfamiliar:
            named = ", ".join(unfamiliar[:UNFAMILIAR_NAMED]) + (", …" if len(unfamiliar) > UNFAMILIAR_NAMED else "")
            say(f"{len(unfamiliar)} image(s) look unlike every support, so look at their masks: {named}")
        return unreadable

    def _save(self, result: Segmented, predictor: Predictor) -> None:
        stem = self.stems[result.file]
        if stem in self.masks and self.folder.is_edited(mask_name(stem)):  # Someone was quicker than the run.
            self._keep_edited(stem, predictor.legend)
            return
        self.masks[stem] = MaskFacts(str(result.file), absolute(result.file), result.image_hash, result.areas)
        with self.folder.write(mask_name(stem), asdict(self.masks[stem])) as partial:
            partial.write_bytes(result.mask)
        with self.folder.write(overlay_name(stem), {"mask_hash": self.folder.entries[mask_name(stem)].hash}) as partial:
            partial.write_bytes(result.overlay)

    def _write_table(self) -> None:
        """A row for each mask on disk: first those of images that are not named, then in the order of the queries."""
        named = dict.fromkeys(self.stems.values())
        stems = [*sorted(self.masks.keys() - named.keys()), *named]
        on_disk = [stem for stem in stems if stem in self.masks and self.folder.has(mask_name(stem))]
        rows = (
            [self.masks[stem].image, mask_name(stem), *cells] for stem in on_disk for cells in self.masks[stem].areas
        )
        with self.folder.write(AREAS) as partial:
            write_table(partial, rows)


def read_recorded_masks(folder: RunFolder) -> dict[str, MaskFacts]:
    """What the record says of each mask, by its stem."""
    entries = [entry for entry in folder.entries.values() if entry.file.startswith(f"{MASKS}/")]
    try:
        return {stem_of_mask(entry.file): msgspec.convert(entry.about, MaskFacts) for entry in entries}
    except msgspec.ValidationError as error:
        record = folder.path / folder.kind.record_file
        raise InputError(f"{record} is damaged ({error}). Restore it, or choose another --out.") from error


def legend_of(facts: MaskFacts, current: Legend) -> Legend:
    """An edited mask outlives its run, whose classes may have been others."""
    classes = classes_in(facts.areas)
    if list(classes.items()) == list(zip(current.values, current.names, strict=True)):
        return current
    return Legend.of(list(classes.values()), list(classes), None)


def refuse_inputs_inside(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    # Unlike Path.resolve, realpath does not raise for a link that leads to itself.
    places = [os.path.realpath(output) for output in outputs]
    for file in inputs:
        real = Path(os.path.realpath(file))
        if any(real.is_relative_to(place) for place in places):
            raise InputError(f"{file} is an input, and lies where outputs would go. Choose another place for them.")


def refuse_labelled_folder(path: Path) -> None:
    """Predictions must not be mixed in among someone's labels."""
    for folder in (path / MASKS, path / OVERLAYS):
        if folder.is_dir() and image_files(folder, recursive=True):
            raise InputError(f"{folder} holds images that fewshot did not write. Choose another --out.")
