"""An evaluation's folder: starting, resuming and filling it, for episodes and for closed-set images."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import torch
from torch import Tensor, nn

from episodes.errors import InputError
from fewshot.checkpoints.ancestry import digest
from fewshot.checkpoints.file import Architecture
from fewshot.evaluation import results
from fewshot.evaluation.comparison import Earlier, refuse_other_masks
from fewshot.evaluation.false_alarms import FalseAlarms, count_false_alarms
from fewshot.evaluation.record import COUNTS_FILE, Record, Tally, nothing_counted
from fewshot.evaluation.report import Section, write_report
from fewshot.evaluation.resuming import refuse_changes
from fewshot.evaluation.row import Row
from fewshot.evaluation.scoring import Progress
from fewshot.evaluation.stamps import Stamper
from fewshot.evaluation.table import printable, table
from fewshot.runs import processes
from fewshot.runs.console import say
from fewshot.runs.folder import choose_folder, recorded, write_json
from fewshot.settings.scoring import ScoringSettings
from hypercorr.compute import Compute

RESULTS_FILE, REPORT_FILE, EPISODES_FILE = "results.json", "report.html", "episodes.json"


class Run:
    """Call `begin`, then `complete`. Nothing is written until there are counts to keep."""

    def __init__(self, settings: ScoringSettings) -> None:
        processes.join()
        if settings.resume and (settings.overwrite or not settings.logpath):
            raise InputError("--resume needs the --logpath of the evaluation to go on with, and no --overwrite.")
        ways_out = "add --resume to go on with its evaluation or --overwrite to replace it"
        self.folder = choose_folder(settings.logpath, "evaluate", settings.resume or settings.overwrite, ways_out)
        if any(path.resolve() == self.folder.resolve() for path in settings.compare):
            raise InputError(f"--compare {self.folder} is this evaluation's own --logpath. Give another's.")
        self.settings = settings
        self.compared = [Earlier(path) for path in dict.fromkeys(settings.compare)]
        self.resumed = self.stopped_run() if settings.resume else None
        self.stamper = Stamper()
        self.sections: list[Section] = []

    def stopped_run(self) -> Record | None:
        if (self.folder / COUNTS_FILE).exists():
            return Record.read(self.folder)
        if (self.folder / RESULTS_FILE).exists():
            raise InputError(
                f"{self.folder} has results but no {COUNTS_FILE} to resume from, which an older fewshot did not "
                "write. Choose another folder, or give --overwrite in place of --resume."
            )
        return None

    def begin(
        self,
        rows: Sequence[Row],
        architecture: Architecture,
        networks: Sequence[nn.Module],
        compute: Compute,
        **resolved: object,
    ) -> None:
        """Make every refusal that needs no scoring. `resolved` are settings whose defaults have been worked out."""
        self.rows = rows
        resolved |= {"logpath": str(self.folder), "precision": compute.precision, "device": str(compute.device)}
        weights_hash = digest(nn.ModuleList(networks).state_dict())
        tallies = [Tally.of(row) for row in rows]
        model = json.loads(json.dumps(asdict(architecture)))  # As it will be read back.
        self.record = Record(model, recorded(self.settings) | resolved, weights_hash, tallies)
        for earlier in self.compared:
            for row in rows:
                earlier.tally(row)
        if self.resumed:
            refuse_changes(self.folder, self.resumed, self.record, rows, self.stamper)
            tallies = self.resumed.tallies
            for row, tally in zip(rows, tallies, strict=True):
                self.take_over(row, tally)
            done, total = sum(len(tally.counts) for tally in tallies), sum(len(row.images) for row in rows)
            say(f"Resuming with {done:,} of {total:,} {'episodes' if rows[0].nshot else 'images'} counted.")
        # Other machines may not see the folder.
        self.record = replace(self.record, tallies=processes.from_writer(tallies))
        if self.settings.overwrite and processes.writes():
            self.clear()

    def take_over(self, row: Row, tally: Tally) -> None:
        """Make a stopped run's tally, whose counts have been checked, fit to go on with."""
        tally.stamps = self.stamper(row.images[: len(tally.counts)])
        # Images with no class are in no ordinary episode, so a change among them costs only their own counts.
        if not torch.equal(tally.empty_stamps, self.stamper(row.empty_images[: len(tally.empty_counts)])):
            tally.empty_counts, tally.empty_stamps = nothing_counted(), nothing_counted()

    def clear(self) -> None:
        replay = getattr(self.settings, "replay", None)
        # The counts go last, as results without them could not be resumed.
        for name in (RESULTS_FILE, REPORT_FILE, EPISODES_FILE, COUNTS_FILE):
            if not (replay and replay.resolve() == (self.folder / name).resolve()):
                (self.folder / name).unlink(missing_ok=True)

    def complete(self, write_more: Callable[[], None] = lambda: None) -> list[Section]:
        """Score the rows in turn, write the files after each, and print the table."""
        try:
            for row, tally in zip(self.rows, self.record.tallies, strict=True):
                self.sections.append(self.section(row, tally))
                if processes.writes():
                    self.write()
                    write_more()
        except KeyboardInterrupt:
            say(f"Stopped. To go on, run the same command with: --logpath {self.folder} --resume")
            raise
        if processes.writes():
            print(table([section.result for section in self.sections]))
        say(f"Wrote {RESULTS_FILE} and {REPORT_FILE} in {self.folder}")
        refuse_other_masks(self.compared)
        return self.sections

    def section(self, row: Row, tally: Tally) -> Section:
        started = time.perf_counter() - tally.seconds

        def keep(counts: Tensor) -> None:
            tally.counts, tally.seconds = counts, time.perf_counter() - started
            if processes.writes():
                tally.stamps = torch.cat([tally.stamps, self.stamper(row.images[len(tally.stamps) : len(counts)])])
                self.record.save(self.folder)

        scores = replace(row.score(printable(row.title), Progress(tally.counts, keep)), images=row.image_ids)
        tally.examples = tally.examples or row.examples(scores)
        gains = [gain for earlier in self.compared if (gain := earlier.comparison(row, scores))]
        result = results.summarise(row, scores, tally.seconds, gains)
        return Section(replace(result, false_alarms=self.try_empty_images(row, tally)), tally.examples)

    def try_empty_images(self, row: Row, tally: Tally) -> FalseAlarms | None:
        if not row.score_empty:
            return None

        def keep(counts: Tensor) -> None:
            tally.empty_counts = counts
            if processes.writes():
                tally.empty_stamps = self.stamper(row.empty_images[: len(counts)])
                self.record.save(self.folder)

        scores = row.score_empty(printable(f"{row.title}, no class"), Progress(tally.empty_counts, keep))
        return count_false_alarms([images[0].id for images in row.empty_images], scores.counts)

    def write(self) -> None:
        self.record.save(self.folder)
        header = {"format": results.FORMAT, "version": results.VERSION}
        header |= {"model": self.record.model, "settings": self.record.settings}
        write_json(self.folder / RESULTS_FILE, header | {"results": [asdict(each.result) for each in self.sections]})
        compared = {str(earlier.folder): earlier.record for earlier in self.compared}
        write_report(self.folder / REPORT_FILE, self.record, compared, self.sections)
