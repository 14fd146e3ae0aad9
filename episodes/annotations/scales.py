"""Reading all the deep images of a data set on one intensity scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from episodes.annotations.base import Annotated, AnnotatedSample
from episodes.images import IntensityScale, shared_scale
from episodes.images.exposure import is_exposed_like


def on_own_scale(annotated: Annotated) -> Annotated:
    scale = _scale_of([annotated])
    return annotated if scale is None else _on_scale(annotated, scale)


def on_joint_scale(part: Annotated, parts: Sequence[Annotated]) -> Annotated:
    """`part` on the scale of all `parts`, unless it is another series than most of their images."""
    own, joint = part.scale, _scale_of(parts)
    if own and joint and own.series == joint.series and is_exposed_like(own.exposure, joint.exposure):
        return _on_scale(part, joint)
    return part


def _samples(annotated: Annotated) -> tuple[AnnotatedSample, ...]:
    return cast(tuple[AnnotatedSample, ...], annotated.dataset.samples)


def _scale_of(parts: Sequence[Annotated]) -> IntensityScale | None:
    return shared_scale([sample.image for part in parts for sample in _samples(part)])


def _on_scale(annotated: Annotated, scale: IntensityScale) -> Annotated:
    samples = tuple(replace(sample, scale=scale) for sample in _samples(annotated))
    return replace(annotated, dataset=replace(annotated.dataset, samples=samples), scale=scale)
