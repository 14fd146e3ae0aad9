"""What an evaluation writes and prints."""

from dataclasses import asdict
from pathlib import Path

from fewshot import processes
from fewshot.checkpoint import Architecture
from fewshot.console import say
from fewshot.evaluation import results
from fewshot.evaluation.report import Section, write_report
from fewshot.run_folder import recorded, write_json
from fewshot.settings import Settings
from hypercorr.compute import Compute


class Outputs:
    def __init__(self, folder: Path, architecture: Architecture, settings: Settings, compute: Compute) -> None:
        self.folder = folder
        self.header = {
            "format": results.FORMAT,
            "version": results.VERSION,
            "model": asdict(architecture),
            "settings": recorded(settings) | {"precision": compute.precision, "device": str(compute.device)},
        }
        self.sections: list[Section] = []

    def add(self, section: Section) -> None:
        """The files are written after every row, so a long evaluation that is stopped keeps what it finished."""
        self.sections.append(section)
        if processes.writes():
            rows = [asdict(each.result) for each in self.sections]
            write_json(self.folder / "results.json", self.header | {"results": rows})
            write_report(self.folder / "report.html", self.header, self.sections)

    def finish(self) -> list[Section]:
        if processes.writes():
            print(results.table([section.result for section in self.sections]))
        say(f"Wrote results.json and report.html in {self.folder}")
        return self.sections
