"""An evaluation's folder: starting, resuming and filling it, for episodes and for closed-set images."""

import json
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace

import torch
from torch import Tensor, nn

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.ancestry import digest
from fewshot.checkpoints.header import Architecture
from fewshot.evaluation import results
from fewshot.evaluation.comparison import ComparedRun, refuse_other_masks
from fewshot.evaluation.counts import COUNTS_FILE, Counts, Tally, make_empty_counts
from fewshot.evaluation.false_alarms import FalseAlarms, count_false_alarms
from fewshot.evaluation.report import Section, write_report
from fewshot.evaluation.resuming import find_changed_inputs
from fewshot.evaluation.row import Row
from fewshot.evaluation.scoring import Progress
from fewshot.evaluation.stamps import Stamper
from fewshot.evaluation.table import format_table, make_printable
from fewshot.runs import processes
from fewshot.runs.console import say
from fewshot.runs.kinds import RunKind
from fewshot.runs.resuming import as_json
from fewshot.runs.run_folder import RunFolder, open_run_folder
from fewshot.settings import ScoringSettings
from hypercorr.compute import Compute

RESULTS_FILE, REPORT_FILE, EPISODES_FILE = "results.json", "report.html", "episodes.json"


# Where things are, whose content is checked instead; how the work is shared out; and what is only shown.
FREE_TO_CHANGE = {
    *("datapath", "logpath", "load", "backbone_weights", "replay"),
    *("device", "bsz", "nworker", "cache_gb"),
    "compare",
    "score_size",  # Each row says at which size it is scored, and is checked for it.
}


@contextmanager
def open_evaluation(kind: RunKind, settings: ScoringSettings) -> Iterator["Evaluation"]:
    processes.join(settings.device)
    with open_run_folder(kind, settings.logpath, resume=settings.resume, overwrite=settings.overwrite) as folder:
        yield Evaluation(folder, settings)


class Evaluation:
    """Call `begin`, then `complete`."""

    def __init__(self, folder: RunFolder, settings: ScoringSettings) -> None:
        if any(path.resolve() == folder.path.resolve() for path in settings.compare):
            raise InputError(
                f"{spell_option('compare', folder.path)} is this evaluation's own {spell_option('logpath')}. Give "
                "another's."
            )
        folder.refuse_foreign([COUNTS_FILE, RESULTS_FILE, REPORT_FILE])
        self.folder, self.settings = folder, settings
        self.compared = [ComparedRun(path) for path in dict.fromkeys(settings.compare)]
        self.resumed = self.read_stopped_run() if folder.resumed else None
        self.stamper = Stamper()
        self.sections: list[Section] = []

    def read_stopped_run(self) -> Counts | None:
        if self.folder.has(COUNTS_FILE):
            return Counts.read(self.folder.path)
        if self.folder.has(RESULTS_FILE):
            raise InputError(
                f"{self.folder.path} has results but no {COUNTS_FILE} to resume from. Choose another "
                f"{spell_option('logpath')}, or give {spell_option('overwrite', True)} in place of "
                f"{spell_option('resume', True)}."
            )
        return None

    def begin(
        self,
        rows: Sequence[Row],
        architecture: Architecture,
        networks: Sequence[nn.Module],
        compute: Compute,
        keep: Collection[str] = (),
        **resolved: object,
    ) -> None:
        """Make every refusal that needs no scoring, then start writing.

        `keep` are files that outlast an earlier run, and `resolved` settings whose defaults have been worked out.
        """
        self.rows = rows
        resolved |= {"logpath": str(self.folder.path), "precision": compute.precision, "device": str(compute.device)}
        weights_hash = digest(nn.ModuleList(networks).state_dict())
        tallies = [Tally.of(row) for row in rows]
        model = json.loads(json.dumps(asdict(architecture)))  # As it will be read back.
        self.record = Counts(model, as_json(self.settings) | resolved, weights_hash, tallies)
        for earlier in self.compared:
            for row in rows:
                earlier.find_tally(row)
        # The model says what a default came to, so naming that default is no change.
        flags = self.record.settings
        made_with = {name: model.get(name, value) for name, value in flags.items() if name not in FREE_TO_CHANGE}
        if self.resumed and self.resumed.model.get("method") == "ridge" and not self.resumed.model.get("options"):
            self.resumed = self.migrate_ridge(self.resumed, made_with)
        self.folder.refuse_changes(self.settings, made_with)
        if self.resumed:
            if change := next(find_changed_inputs(self.resumed, self.record, rows, self.stamper), None):
                raise self.folder.cannot_resume(change)
            tallies = self.resumed.tallies
            for row, tally in zip(rows, tallies, strict=True):
                self.take_over(row, tally)
            done, total = sum(len(tally.counts) for tally in tallies), sum(len(row.images) for row in rows)
            say(f"Resuming with {done:,} of {total:,} {rows[0].unit} counted.")
        # Other machines may not see the folder.
        self.record = replace(self.record, tallies=processes.from_writer(tallies))
        self.folder.begin(self.settings, made_with, keep=keep)

    def migrate_ridge(self, released: Counts, made_with: dict[str, object]) -> Counts:
        """0.2 had another ridge, whose counts must not be mixed with today's. Finished ones stay, under its name."""
        finished = [tally.is_finished for tally in released.tallies]
        if all(finished):
            made_with["size"] = released.model["size"]
            self.record = replace(self.record, model=released.model)
            return released
        if any(finished):
            raise self.folder.cannot_resume("has finished rows from the ridge of fewshot 0.2, which scores differently")
        say("This run began with the ridge of fewshot 0.2, which scores differently, so it is counted again.")
        tallies = [replace(tally, counts=tally.counts[:0], stamps=tally.stamps[:0]) for tally in released.tallies]
        return replace(released, model=self.record.model, tallies=tallies)

    def take_over(self, row: Row, tally: Tally) -> None:
        """Make a stopped run's tally, whose counts have been checked, fit to go on with."""
        tally.stamps = self.stamper(row.images[: len(tally.counts)])
        # Images with no class are in no ordinary episode, so a change among them costs only their own counts.
        if not torch.equal(tally.empty_stamps, self.stamper(row.empty_images[: len(tally.empty_counts)])):
            tally.empty_counts, tally.empty_stamps = make_empty_counts(), make_empty_counts()

    def complete(self, write_more: Callable[[], None] = lambda: None) -> list[Section]:
        """Score the rows in turn, write the files after each, and print the table."""
        for row, tally in zip(self.rows, self.record.tallies, strict=True):
            self.sections.append(self.score_row(row, tally))
            if processes.is_writer():
                self.write()
                write_more()
        if processes.is_writer():
            print(format_table([section.result for section in self.sections]))
        say(f"Wrote {RESULTS_FILE} and {REPORT_FILE} in {self.folder.path}")
        refuse_other_masks(self.compared)
        return self.sections

    def score_row(self, row: Row, tally: Tally) -> Section:
        started = time.perf_counter() - tally.seconds

        def keep(counts: Tensor) -> None:
            tally.counts, tally.seconds = counts, time.perf_counter() - started
            if processes.is_writer():
                tally.stamps = torch.cat([tally.stamps, self.stamper(row.images[len(tally.stamps) : len(counts)])])
                self.save_counts()

        scores = replace(row.score(make_printable(row.title), Progress(tally.counts, keep)), images=row.image_ids)
        tally.examples = tally.examples or row.examples(scores)
        gains = [gain for earlier in self.compared if (gain := earlier.compare(row, scores))]
        result = results.summarise(row, scores, tally.seconds, gains)
        return Section(replace(result, false_alarms=self.try_empty_images(row, tally)), tally.examples)

    def try_empty_images(self, row: Row, tally: Tally) -> FalseAlarms | None:
        if not row.score_empty:
            return None

        def keep(counts: Tensor) -> None:
            tally.empty_counts = counts
            if processes.is_writer():
                tally.empty_stamps = self.stamper(row.empty_images[: len(counts)])
                self.save_counts()

        scores = row.score_empty(make_printable(f"{row.title}, no class"), Progress(tally.empty_counts, keep))
        return count_false_alarms([images[0].id for images in row.empty_images], scores.counts)

    def save_counts(self) -> None:
        with self.folder.write(COUNTS_FILE) as partial:
            self.record.save(partial)

    def write(self) -> None:
        self.save_counts()
        header = results.RESULTS_FORMAT.header() | {"model": self.record.model, "settings": self.record.settings}
        self.folder.write_json(RESULTS_FILE, header | {"results": [asdict(each.result) for each in self.sections]})
        compared = {str(earlier.folder): earlier.record for earlier in self.compared}
        with self.folder.write(REPORT_FILE) as partial:
            write_report(partial, self.record, compared, self.sections)
