"""The same picture under several names. As the query's support, it would give the answer away."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from episodes.annotations.base import AnnotatedSample
from episodes.dataset import Sample
from episodes.files.threads import in_threads
from episodes.store.reading import StoredSample
from fewshot.evaluation.stamps import file_checksum


def find_originals(samples: Sequence[Sample]) -> dict[str, str]:
    """For each exact copy, the id of the first sample with its pixels. Only files that look alike are decoded."""
    checksums = list(in_threads(quick_checksum, samples, "Looking for duplicates"))
    repeats = Counter(checksums)
    suspects = [sample for sample, checksum in zip(samples, checksums, strict=True) if repeats[checksum] > 1]
    first_with: dict[bytes, str] = {}
    originals = {}
    for sample, pixels in zip(suspects, in_threads(hash_pixels, suspects, "Comparing duplicates"), strict=True):
        if first_with.setdefault(pixels, sample.id) != sample.id:
            originals[sample.id] = first_with[pixels]
    return originals


def quick_checksum(sample: Sample) -> int | None:
    if isinstance(sample, AnnotatedSample):
        return file_checksum(sample.image)
    return sample.checksum if isinstance(sample, StoredSample) else None


def hash_pixels(sample: Sample) -> bytes:
    image = sample.read(None)[0]
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest()
