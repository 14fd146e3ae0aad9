"""One row per data set, as JSON values and as a table."""

from dataclasses import dataclass

from episodes.files.headers import FileFormat
from fewshot.diagnosis.measures import Estimate
from fewshot.runs.console import align_columns

DIAGNOSIS_FORMAT = FileFormat("fewshot diagnosis", 1)


@dataclass(frozen=True, kw_only=True)
class DomainScores:
    name: str
    path: str
    is_source: bool
    """If so, its FID is between two disjoint draws of it."""
    images: int
    fid: Estimate | None
    fid_lower_bound: Estimate | None
    disfb: Estimate | None
    disfb_images: int
    notes: list[str]

    @property
    def label(self) -> str:
        return f"{self.name} (source)" if self.is_source else self.name


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    backbone: str
    backbone_checksum: str
    source: str | None
    fid_images: int | None
    """On each side of every FID."""
    results: list[DomainScores]


def format_estimate(estimate: Estimate | None, digits: int) -> str:
    if estimate is None:
        return "-"
    return f"{estimate.value:.{digits}f}" + ("" if estimate.margin is None else f" ± {estimate.margin:.{digits}f}")


def choose_decimals(estimates: list[Estimate | None]) -> int:
    """Enough for three figures of the largest, since each network's features have their own scale."""
    largest = max((abs(each.value) for each in estimates if each), default=0)
    return max(1, 2 - int(f"{largest:e}".partition("e")[2]))


def format_table(diagnosis: Diagnosis) -> str:
    rows = diagnosis.results
    fid, disfb = choose_decimals([row.fid for row in rows]), choose_decimals([row.disfb for row in rows])
    cells = [["data set", "images", "FID", "lower bound", "DisFB"]] + [
        [
            row.label,
            str(row.images),
            format_estimate(row.fid, fid),
            format_estimate(row.fid_lower_bound, fid),
            format_estimate(row.disfb, disfb),
        ]
        for row in rows
    ]
    lines = align_columns(cells)
    lines += ["", f"Features of {diagnosis.backbone}; other networks' figures do not compare. ± is a 95% interval."]
    if diagnosis.source:
        lines += [
            f"FID is against {diagnosis.source}, on {diagnosis.fid_images} images a side. Few images inflate it: the "
            "source's row is what no shift gives.",
            "The lower bound does not depend on the count. FID on unlimited images lies between the two.",
        ]
    lines.append("DisFB, by our own definition, is higher where foreground and background differ more.")
    return "\n".join([*lines, *(f"{row.name}: {note}" for row in rows for note in row.notes)])
