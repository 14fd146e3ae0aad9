"""An evaluation goes on only where the rest will be counted as its beginning was."""

from collections.abc import Iterator, Sequence

import numpy as np

from episodes.files.threads import in_threads
from fewshot.evaluation.counts import Counts, Tally
from fewshot.evaluation.row import Row
from fewshot.evaluation.stamps import Stamper
from fewshot.runs.resuming import spell_value


def find_changed_inputs(earlier: Counts, now: Counts, rows: Sequence[Row], stamper: Stamper) -> Iterator[str]:
    """What differs in the weights, the episodes and their images, each as the end of a sentence on the earlier run."""
    if (earlier.weights_hash, earlier.model) != (now.weights_hash, now.model):
        given = now.settings.get("load") or now.settings.get("backbone_weights") or now.model["backbone"]
        yield f"began with other weights than those of {spell_value(given)}"
    then, value = (", ".join(tally.title for tally in record.tallies) for record in (earlier, now))
    if then != value:
        yield f"is of {then}, not of {value}"
    for tally, row in zip(earlier.tallies, rows, strict=True):
        if difference := tally.describe_difference(row):
            yield f"does not match this one: its {row.title} {difference}"
        for name in find_changed_images(tally, row, stamper):
            yield f"began on other data: image {name} of {row.benchmark} or its mask changed"


def find_changed_images(tally: Tally, row: Row, stamper: Stamper) -> Iterator[str]:
    """Only what was counted matters, so a damaged image that stopped the run can be repaired."""
    counted = row.images[: len(tally.counts)]
    if len(tally.stamps) == len(counted):
        for episode, place in (stamper(counted) != tally.stamps).nonzero().tolist():
            yield counted[episode][place].id
        return
    # Counts without stamps still say how many pixels each query's mask had of each label.
    for episode, pixels in enumerate(in_threads(row.true_pixels, range(len(counted)), "Checking masks")):
        if not np.array_equal(pixels, tally.counts[episode].sum(dim=-1).numpy()):
            yield counted[episode][0].id
