"""Setting images aside for validation, where a data set does not."""

import re
from collections import defaultdict
from collections.abc import Iterable

from episodes.dataset import Split
from episodes.files.listing import natural


def hold_out(split: Split, ids: Iterable[str], val_share: float) -> set[str]:
    """The ids of train or val. Val is the end of each numbered sequence, as neighbouring frames are near-copies."""
    sequences = defaultdict(list)
    for name in sorted(ids, key=lambda name: (natural(name), name)):
        sequences[re.sub(r"\d+(?=\D*$)", "", name)].append(name)
    long_enough = [sequence for sequence in sequences.values() if len(sequence) * val_share >= 1]
    leftovers = [name for sequence in sequences.values() if len(sequence) * val_share < 1 for name in sequence]
    chosen: set[str] = set()
    for sequence in (*long_enough, leftovers):
        cut = len(sequence) - int(len(sequence) * val_share)
        chosen.update(sequence[cut:] if split == "val" else sequence[:cut])
    return chosen
