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
from fewshot.evaluation.table import cells, explain, gain, list_headings, make_printable


@dataclass(frozen=True)
class Section:
    result: Result
    examples: list[Example]


def describe_settings(record: Counts) -> dict[str, str]:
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


def find_differences(records: Sequence[Counts]) -> dict[str, list[str]]:
    """Each run's value of the settings in which the runs differ."""
    runs = list(map(describe_settings, records))
    names = sorted(set().union(*runs) - {"logpath", "compare"})
    values = {name: [run.get(name, "") for run in runs] for name in names}
    return {name: each for name, each in values.items() if len(set(each)) > 1}


def write_report(path: Path, record: Counts, compared: Mapping[str, Counts], sections: Sequence[Section]) -> None:
    """`compared` are earlier runs by their folders."""
    loader = jinja2.PackageLoader("fewshot.evaluation", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {each.__name__: each for each in (cells, gain, published_scores, row_title)}
    classes = record.model["options"].get("classes")
    page = environment.get_template("report.html.jinja").render(
        settings=describe_settings(record),
        compared=list(compared),
        differences=find_differences([record, *compared.values()]),
        columns=list_headings([section.result for section in sections]),
        explanations=explain([section.result for section in sections]),
        published_adaptations=ADAPTATIONS,
        sections=sections,
        # A closed-set class's bar has its colour in the pictures, and so is their legend.
        class_colours=dict(zip(classes["names"], classes["colours"], strict=True)) if classes else {},
        rows_left=len(record.tallies) - len(sections),
    )
    path.write_text(make_printable(page), encoding="utf-8")
