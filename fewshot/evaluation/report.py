"""report.html: one self-contained page of scores and example episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from fewshot.evaluation.counts import Counts
from fewshot.evaluation.examples import Example
from fewshot.evaluation.published import ADAPTATIONS, published_scores
from fewshot.evaluation.results import Result
from fewshot.evaluation.row import row_title
from fewshot.evaluation.table import cells, explanations, gain, headings, printable


@dataclass(frozen=True)
class Section:
    result: Result
    examples: list[Example]


def described(record: Counts) -> dict[str, str]:
    """The settings that have a value, with what the model made of their defaults."""
    values: dict[str, Any] = record.settings | record.model | {"weights_hash": record.weights_hash[:16]}
    values |= values.pop("options", {})
    if "classes" in values:
        values["classes"] = values["classes"]["names"]
    return {
        name: ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in sorted(values.items())
        if value not in (None, [])
    }


def differences(records: Sequence[Counts]) -> dict[str, list[str]]:
    """Each run's value of the settings in which the runs differ."""
    runs = list(map(described, records))
    names = sorted(set().union(*runs) - {"logpath", "compare"})
    return {name: values for name in names if len(set(values := [run.get(name, "") for run in runs])) > 1}


def write_report(path: Path, record: Counts, compared: Mapping[str, Counts], sections: Sequence[Section]) -> None:
    """`compared` are earlier runs by their folders."""
    loader = jinja2.PackageLoader("fewshot.evaluation", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {each.__name__: each for each in (cells, gain, published_scores, row_title)}
    classes = record.model["options"].get("classes")
    page = environment.get_template("report.html.jinja").render(
        settings=described(record),
        compared=list(compared),
        differences=differences([record, *compared.values()]),
        columns=headings([section.result for section in sections]),
        explanations=explanations([section.result for section in sections]),
        published_adaptations=ADAPTATIONS,
        sections=sections,
        # A closed-set class's bar has its colour in the pictures, and so is their legend.
        class_colours=dict(zip(classes["names"], classes["colours"], strict=True)) if classes else {},
        rows_left=len(record.tallies) - len(sections),
    )
    path.write_text(printable(page), encoding="utf-8")
