"""`fewshot merge`."""

import math
from dataclasses import asdict, replace
from pathlib import Path

from episodes.errors import InputError
from fewshot.checkpoints.ancestry import Lineage, digest
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.seen import read_seen, unite
from fewshot.checkpoints.tensor_files import prefixed, under
from fewshot.merging.average import average
from fewshot.merging.refusals import ancestors, differences
from fewshot.runs.console import say
from fewshot.runs.single_file import refuse_existing
from fewshot.settings import MergeSettings
from fewshot.training.loop import LAST


def merge(settings: MergeSettings) -> Path:
    refuse_existing(settings.out, settings.overwrite, member_files(settings))
    merged = merge_checkpoints(settings)
    merged.save(settings.out)
    scope = merged.sections["merge"]["scope"]
    say(f"Wrote the mean of {len(settings.checkpoints)} checkpoints (scope {scope}) to {settings.out}")
    return settings.out


def member_files(settings: MergeSettings) -> list[Path]:
    return [path / LAST if path.is_dir() else path for path in settings.checkpoints]


def merge_checkpoints(settings: MergeSettings) -> Checkpoint:
    paths, shares = member_files(settings), shares_of(settings)
    members = [Checkpoint.read(path) for path in paths]
    donor, donor_path = members[settings.donor - 1], paths[settings.donor - 1]
    closed_set = donor.architecture.closed_set
    scope = settings.scope or ("encoder" if closed_set else "all")
    prefix = "encoder." if scope == "encoder" else ""

    if not donor.weights:
        raise InputError(f"{donor_path} holds no trained weights to average.")
    if settings.recalibrate and not closed_set:
        raise InputError("--recalibrate is for closed-set networks. An episodic backbone's BatchNorm is frozen.")
    for path, member in zip(paths, members, strict=True):
        if difference := next(differences(member, donor, prefix), None):
            raise InputError(f"{path} cannot be averaged with {donor_path}: {difference}.")
    used = {path: member for path, member, share in zip(paths, members, shares, strict=True) if share}
    if not settings.allow_unrelated:
        refuse_unrelated({donor_path: donor} | used if scope == "encoder" else used, scope, prefix)
    if scope == "encoder" and not closed_set:
        say("The backbone of an episodic model is frozen, so --scope encoder gives the donor's weights.")
    if any(member.training_settings.get("optimizer") == "sgd" for member in members):
        say("These were trained with SGD, whose averages scored below single models in ReVT's paper.")

    states = [member.weights for member, share in zip(members, shares, strict=True) if share]
    state = average(states, [share for share in shares if share], donor.weights, prefix)
    common = set.intersection(*(set(Lineage.of(member).runs) for member in used.values()))
    inherited = Lineage.of(donor)
    lineage = replace(inherited, runs=[run for run in inherited.runs if run in common])
    trained = any(Lineage.of(member).runs for member in used.values())
    record = {"members": [path.as_posix() for path in paths], "weights": shares, "scope": scope}
    record |= {
        "donor": settings.donor,
        "unrelated": settings.allow_unrelated,
        "recalibrated": bool(settings.recalibrate),
    }
    sections = {"lineage": asdict(lineage.continued(state, scope) if trained else lineage), "merge": record}
    sections |= {name: donor.sections[name] for name in ("training",) if name in donor.sections}
    tensors = prefixed("backbone", under("backbone", donor.tensors)) | prefixed(donor.architecture.prefix, state)
    merged = Checkpoint(donor.architecture, tensors, sections)
    if settings.recalibrate:
        from fewshot.closed_set.recalibration import recalibrated  # Only this needs the closed-set extra.

        merged = recalibrated(merged, donor_path, settings)
    seen = unite(read_seen(member, path) for path, member in ({donor_path: donor} | used).items())
    return seen.attach(merged)


def shares_of(settings: MergeSettings) -> list[float]:
    count = len(settings.checkpoints)
    weights = settings.weights or (1.0,) * count
    if count < 2:
        raise InputError("Give at least two checkpoints to average.")
    if len(weights) != count or not all(weight >= 0 for weight in weights) or not 0 < sum(weights) < math.inf:
        raise InputError(f"--weights needs {count} numbers, one for each checkpoint: none negative, and not all 0.")
    if settings.donor > count:
        raise InputError(f"--donor must be from 1 to {count}, not {settings.donor}.")
    return [weight / sum(weights) for weight in weights]


def refuse_unrelated(members: dict[Path, Checkpoint], scope: str, prefix: str) -> None:
    """Networks that were initialised apart, or alike but untrained, order their channels differently."""
    averaged = (
        {key: value for key, value in each.weights.items() if key.startswith(prefix)} for each in members.values()
    )
    if len(set(map(digest, averaged))) == 1:
        return
    (first, reference), *others = members.items()
    common = ancestors(reference, scope)
    for path, member in others:
        common &= ancestors(member, scope)
        if not common:
            if not reference.architecture.closed_set:
                fix = "Train each from one trained checkpoint with --load, as `fewshot revt` does"
            elif scope == "all":
                fix = "Their decoders were initialised apart: use --scope encoder"
            else:
                fix = "Train each from the same pretrained encoder"
            raise InputError(
                f"{path} and {first} share no trained starting point, so their mean would be noise. {fix}; or, to "
                "average them anyway, add --allow-unrelated."
            )
