"""One checkpoint from several."""

import math
from dataclasses import asdict, replace
from pathlib import Path

import msgspec

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.ancestry import Ancestry
from fewshot.checkpoints.file import LAST, Checkpoint
from fewshot.checkpoints.header import Merge
from fewshot.checkpoints.merging.average import State, average
from fewshot.checkpoints.merging.refusals import find_differences, refuse_unrelated
from fewshot.checkpoints.seen import read_seen, unite
from fewshot.checkpoints.tensor_files import add_prefix, under
from fewshot.runs.console import say
from fewshot.settings import MergeSettings


def find_member_files(settings: MergeSettings) -> list[Path]:
    return [path / LAST if path.is_dir() else path for path in settings.checkpoints]


def merge_checkpoints(settings: MergeSettings) -> Checkpoint:
    """Recalibrating it is left to the caller, since that takes a closed-set network and its data."""
    paths, shares = find_member_files(settings), compute_shares(settings)
    members = {path: Checkpoint.read(path) for path in paths}
    donor_path = paths[settings.donor - 1]
    donor = members[donor_path]
    closed_set = donor.architecture.closed_set
    scope = settings.scope or ("encoder" if closed_set else "all")
    prefix = "encoder." if scope == "encoder" else ""

    if not donor.weights:
        raise InputError(f"{donor_path} holds no trained weights to average.")
    if settings.recalibrate and not closed_set:
        option = spell_option("recalibrate")
        raise InputError(f"{option} is for closed-set networks. An episodic backbone's BatchNorm is frozen.")
    for path, member in members.items():
        if difference := next(find_differences(member, donor, prefix), None):
            raise InputError(f"{path} cannot be averaged with {donor_path}: {difference}.")
    used_paths = [path for path, share in zip(paths, shares, strict=True) if share]
    used = {path: members[path] for path in used_paths}
    contributors = {donor_path: donor} | used
    if not settings.allow_unrelated:
        refuse_unrelated(contributors if scope == "encoder" else used, scope, prefix)
    if scope == "encoder" and not closed_set:
        option = spell_option("scope", "encoder")
        say(f"The backbone of an episodic model is frozen, so {option} gives the donor's weights.")
    if any(member.training_settings.get("optimizer") == "sgd" for member in members.values()):
        say("These were trained with SGD, whose averages scored below single models in ReVT's paper.")

    states = [members[path].weights for path in used_paths]
    state = average(states, [share for share in shares if share], donor.weights, prefix)
    record = Merge([path.as_posix() for path in paths], shares, scope, settings.donor, settings.allow_unrelated)
    ancestry = join_ancestries(donor.ancestry, [member.ancestry for member in used.values()], state, scope)
    sections = {"lineage": asdict(ancestry), "merge": msgspec.to_builtins(record)}
    if "training" in donor.sections:
        sections["training"] = donor.sections["training"]
    tensors = add_prefix("backbone", under("backbone", donor.tensors)) | add_prefix(donor.architecture.prefix, state)
    seen = unite(read_seen(member, path) for path, member in contributors.items())
    return seen.attach(Checkpoint(donor.architecture, tensors, sections))


def join_ancestries(donor: Ancestry, members: list[Ancestry], state: State, scope: str) -> Ancestry:
    """The runs that all share, and then the merge as one more, unless nothing in it was ever trained."""
    shared = replace(donor, runs=[run for run in donor.runs if all(run in member.runs for member in members)])
    return shared.add_run(state, scope) if any(member.runs for member in members) else shared


def compute_shares(settings: MergeSettings) -> list[float]:
    count = len(settings.checkpoints)
    weights = settings.weights or (1.0,) * count
    if count < 2:
        raise InputError("Give at least two checkpoints to average.")
    if len(weights) != count or not all(weight >= 0 for weight in weights) or not 0 < sum(weights) < math.inf:
        option = spell_option("weights")
        raise InputError(f"{option} needs {count} numbers, one for each checkpoint: none negative, and not all 0.")
    if settings.donor > count:
        raise InputError(f"{spell_option('donor')} must be from 1 to {count}, not {settings.donor}.")
    return [weight / sum(weights) for weight in weights]
