"""Gains over earlier evaluations. Pairing the runs gives narrower intervals than two scores have alone."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.evaluation.counts import COUNTS_FILE, Counts, Tally
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.results import Comparison, mean_miou, mean_per_class
from fewshot.evaluation.row import Row


class ComparedRun:
    """A run that --compare names."""

    def __init__(self, folder: Path) -> None:
        if not (folder / COUNTS_FILE).is_file():
            raise InputError(
                f"{folder} has no {COUNTS_FILE} to compare with. Give the {spell_option('logpath')} of an evaluation."
            )
        self.folder, self.record = folder, Counts.read(folder)
        self.other_masks: list[str] = []
        """The rows that turned out to have the same names but other truth."""

    def find_tally(self, row: Row) -> Tally:
        """Its counts of the same episodes, or a refusal."""
        tallies = {tally.title: tally for tally in self.record.tallies}
        start = f"Cannot compare with {self.folder}:"
        if not (tally := tallies.get(row.title)):
            raise InputError(f"{start} it has no {row.title}, only {', '.join(tallies)}. Evaluate the same rows.")
        if difference := tally.describe_difference(row):
            raise InputError(f"{start} its {row.title} {difference}. {self.advise(tally, row)}")
        if not tally.is_finished:
            raise InputError(f"{start} its {row.title} is not finished. Finish it with {spell_option('resume', True)}.")
        return tally

    def advise(self, tally: Tally, row: Row) -> str:
        if tally.score_size == row.score_size:
            return row.matching_advice.format(folder=self.folder)
        if tally.score_size:
            return f"Give {spell_option('score_size', tally.score_size)}."
        return f"Give {spell_option('original_size', True)}."

    def compare(self, row: Row, ours: Scores) -> Comparison | None:
        theirs = Scores(ours.classes, self.find_tally(row).counts.numpy())
        if not np.array_equal(ours.counts.sum(axis=-1), theirs.counts.sum(axis=-1)):
            self.other_masks.append(row.title)
            return None
        runs = theirs.split(row.runs)
        return Comparison(
            logpath=str(self.folder),
            adaptation=self.record.model.get("tfi"),
            miou=mean_miou(runs),
            miou_gain=mean_miou(ours.split(row.runs)) - mean_miou(runs),
            miou_gain_margin=ours.margin(against=theirs),
            per_class=mean_per_class(runs),
        )


def refuse_other_masks(compared: Sequence[ComparedRun]) -> None:
    """This shows only once the pixels are counted, so it is said last, when it costs no results."""
    for earlier in compared:
        if earlier.other_masks:
            raise InputError(
                f"Cannot compare with {earlier.folder}: its {', '.join(earlier.other_masks)} had other masks under "
                "the same names. The scores are written without that comparison; evaluate both on the same data."
            )
