"""A mask file for each image. `folders` reads the masks; this adds the images of an export that have none."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from episodes.annotations import folders, pairing
from episodes.annotations.base import Annotated, AnnotatedSample, Options, build_dataset, sample_id, skip_unannotated
from episodes.images import image_shape

LAYOUTS = (
    pairing.LAYOUT,
    "VOC:      JPEGImages/<name>.jpg and SegmentationClass/<name>.png, with labelmap.txt",
    "beside:   <name>_mask.png beside each <name>.jpg, with _classes.csv",
)


@dataclass(frozen=True, kw_only=True)
class BackgroundSample(AnnotatedSample):
    def read_labels(self) -> np.ndarray:
        return np.zeros(image_shape(self.image), np.uint8)


def matches(path: Path) -> bool:
    return pairing.matches(path)


def read(path: Path, options: Options) -> Annotated:
    found = pairing.pair_files(path)
    if options.labels.unannotated_as_background:
        options.check_count(len(found.pairs) + len(found.unannotated), path)
    masked = folders.read(path, options)
    samples, skipped = list(masked.dataset.samples), list(masked.dataset.skipped)
    for image in found.unannotated:
        if options.labels.unannotated_as_background:
            samples.append(BackgroundSample(id=sample_id(image, found.image_folder), classes=(), image=image))
        else:
            skipped.append(skip_unannotated(image))
    dataset = build_dataset(path, masked.dataset.classes, samples, skipped)
    return replace(masked, dataset=dataset, files=(*masked.files, *found.unannotated))
