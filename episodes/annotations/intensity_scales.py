"""Reading all the deep images of a data set on one intensity scale."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

from episodes.annotations.base import Annotated, AnnotatedSample
from episodes.errors import InputError
from episodes.images import IntensityScale, shared_scale
from episodes.images.decoding import decode
from episodes.images.intensity_scale import applies_to
from episodes.images.measurements import Measurements

# Enough images to tell whether a split is another series, without decoding them all.
_PROBES = 5


def apply_own_scale(annotated: Annotated) -> Annotated:
    scale = _measure_scale([annotated])
    return annotated if scale is None else _apply_scale(annotated, scale)


def apply_joint_scale(part: Annotated, parts: Sequence[Annotated]) -> Annotated:
    """`part` on the scale of all `parts`, unless it is another series than most of their images."""
    own, joint = part.scale, _measure_scale(parts)
    if own is None or joint is None:
        return part
    samples = _list_samples(part)
    for sample in samples[:: max(1, len(samples) // _PROBES)]:
        with suppress(InputError):  # It is reported when it is read.
            measurements = Measurements.of(decode(sample.image))
            if applies_to(own, measurements) and not applies_to(joint, measurements):
                return part
    return _apply_scale(part, joint)


def _list_samples(annotated: Annotated) -> tuple[AnnotatedSample, ...]:
    return cast(tuple[AnnotatedSample, ...], annotated.dataset.samples)


def _measure_scale(parts: Sequence[Annotated]) -> IntensityScale | None:
    return shared_scale([sample.image for part in parts for sample in _list_samples(part)])


def _apply_scale(annotated: Annotated, scale: IntensityScale) -> Annotated:
    samples = tuple(replace(sample, scale=scale) for sample in _list_samples(annotated))
    return replace(annotated, dataset=replace(annotated.dataset, samples=samples), scale=scale)
