"""`fewshot merge`."""

from fewshot.checkpoints.merging.merge import find_member_files, merge_checkpoints
from fewshot.runs.console import say
from fewshot.runs.single_file import refuse_existing
from fewshot.settings import MergeSettings
from hypercorr.compute import Compute


def merge(settings: MergeSettings) -> None:
    members = find_member_files(settings)
    refuse_existing(settings.out, settings.overwrite, members)
    merged = merge_checkpoints(settings)
    if settings.recalibrate:
        from fewshot.closed_set.recalibration import recalibrate  # It brings in all of training, which is slow.

        compute = Compute.choose(settings.device, settings.precision)
        merged = recalibrate(merged, members[settings.donor - 1], settings.recalibrate, compute)
    merged.save(settings.out)
    say(f"Wrote the mean of {len(members)} checkpoints (scope {merged.sections['merge']['scope']}) to {settings.out}")
