"""Why some checkpoints must not be averaged."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.ancestry import digest
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.merging.average import is_adapter_factor, is_isw_state
from fewshot.checkpoints.tensor_files import under

# They say how a model is used, and leave its weights' meaning alone.
FREE_TO_DIFFER = {"tfi", "tfi_lr", "combine"}


def find_differences(member: Checkpoint, donor: Checkpoint, prefix: str) -> Iterator[str]:
    """What makes two checkpoints other models. Tensors under `prefix` are to be averaged."""
    ours, theirs = describe_architecture(member), describe_architecture(donor)
    for field in dict.fromkeys([*theirs, *ours]):
        if field not in FREE_TO_DIFFER and ours.get(field) != theirs.get(field):
            yield f"its {field} is {str(ours.get(field))[:100]}, not {str(theirs.get(field))[:100]}"
    state, reference = member.weights, donor.weights
    for key in sorted(state.keys() ^ reference.keys()):
        yield f"only one of them has {key}"
    for key, value in state.items():
        other = reference[key]
        if value.dtype != other.dtype or (value.shape != other.shape and not is_adapter_factor(key, state)):
            yield f"its {key} is {value.dtype} {list(value.shape)}, not {other.dtype} {list(other.shape)}"
        counted = key.endswith("num_batches_tracked") or is_isw_state(key, state)
        if key.startswith(prefix) and not value.is_floating_point() and not counted and not torch.equal(value, other):
            yield f"its {key} differs, and whole numbers cannot be averaged"
    frozen, reference = under("backbone", member.tensors), under("backbone", donor.tensors)
    for key in frozen.keys() & reference.keys():
        if not torch.equal(frozen[key], reference[key]):
            yield f"its frozen backbone.{key} differs"


def describe_architecture(checkpoint: Checkpoint) -> dict[str, Any]:
    fields = asdict(checkpoint.architecture)
    options = fields.pop("options")
    return fields | options


def list_ancestors(checkpoint: Checkpoint, scope: str) -> set[str]:
    """The trained weights from which the part in `scope` descends."""
    ancestry = checkpoint.ancestry
    return {*ancestry.runs, *([ancestry.encoder] if scope == "encoder" and ancestry.encoder else [])}


def refuse_unrelated(members: dict[Path, Checkpoint], scope: str, prefix: str) -> None:
    """Networks that were initialised apart, or alike but untrained, order their channels differently."""
    averaged = (
        {key: value for key, value in each.weights.items() if key.startswith(prefix)} for each in members.values()
    )
    if len(set(map(digest, averaged))) == 1:
        return
    (first, reference), *others = members.items()
    common = list_ancestors(reference, scope)
    for path, member in others:
        common &= list_ancestors(member, scope)
        if not common:
            if not reference.architecture.closed_set:
                fix = f"Train each from one trained checkpoint with {spell_option('load')}, as `fewshot revt` does"
            elif scope == "all":
                fix = f"Their decoders were initialised apart: use {spell_option('scope', 'encoder')}"
            else:
                fix = "Train each from the same pretrained encoder"
            raise InputError(
                f"{path} and {first} share no trained starting point, so their mean would be noise. {fix}; or, to "
                f"average them anyway, add {spell_option('allow_unrelated', True)}."
            )
