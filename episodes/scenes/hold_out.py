"""Setting images aside for validation, where a data set does not."""

import re
from collections import defaultdict
from collections.abc import Iterable

from episodes.dataset import Split
from episodes.files.listing import natural


def share_of(split: Split, ids: Iterable[str], val_share: float) -> set[str]:
    """The ids of train or val. Val is the end of each numbered sequence, as neighbouring frames are near-copies."""
    sequences = defaultdict(list)
    for name in sorted(ids, key=lambda name: (natural(name), name)):
        sequences[re.sub(r"\d+(?=\D*$)", "", name)].append(name)
    runs = [run for run in sequences.values() if len(run) * val_share >= 1]
    runs.append([name for run in sequences.values() if len(run) * val_share < 1 for name in run])
    cuts = [(run, len(run) - int(len(run) * val_share)) for run in runs]
    return {name for run, cut in cuts for name in (run[cut:] if split == "val" else run[:cut])}
