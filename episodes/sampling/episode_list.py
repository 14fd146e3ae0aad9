"""Episodes written down by name, so that an evaluation can be replayed exactly."""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TypedDict

from episodes.dataset import Dataset
from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from episodes.files.schema import parsed, require
from episodes.files.text import read_json
from episodes.option_names import spell_option
from episodes.readers.folders import NAMES
from episodes.sampling.sampler import MAX_SHOTS, Episode

FORMAT, VERSION = "fewshot episodes", 1
RANGES = {"version": (1, math.inf), "fold": (0, 4), "nshot": (1, MAX_SHOTS)}

Runs = Sequence[Sequence[Episode]]
Listed = TypedDict("Listed", {"class": str, "query": str, "supports": list[str]})


class ListedSet(TypedDict):
    benchmark: str
    nshot: int
    runs: list[list[Listed]]


def write_episode_list(path: Path, sets: Mapping[tuple[str, int], Runs], fold: int) -> None:
    """`sets` gives the runs of each (benchmark, shots)."""
    listed = [
        {"benchmark": benchmark, "nshot": shots, "runs": [[by_name(episode) for episode in run] for run in runs]}
        for (benchmark, shots), runs in sets.items()
    ]
    with atomic_write(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT, "version": VERSION, "fold": fold, "sets": listed}))


def by_name(episode: Episode) -> Listed:
    return {"class": episode.class_name, "query": episode.query.id, "supports": [each.id for each in episode.supports]}


class EpisodeList:
    def __init__(self, path: Path) -> None:
        self.path = path
        content = read_json(path)
        self.sets: dict[tuple[str, int], list[list[Listed]]] = {}
        try:
            require(isinstance(content, dict) and content.get("format") == FORMAT, "it is another kind of file")
            if parsed(content.get("version"), int, "version", RANGES) > VERSION:
                raise InputError(f"{path} was written by a newer fewshot. Upgrade fewshot to replay it.")
            self.fold: int = parsed(content.get("fold"), int, "fold", RANGES)
            for each in parsed(content.get("sets"), list[ListedSet], "sets", RANGES):
                check_set(each)
                require((each["benchmark"], each["nshot"]) not in self.sets, "a set is there twice")
                self.sets[each["benchmark"], each["nshot"]] = each["runs"]
            require(self.sets, "it has no episodes")
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"{path} is not a whole episode list: {error}. Give the episodes.json that an evaluation wrote."
            ) from error

    def runs(self, benchmark: str, shots: int, dataset: Dataset) -> Runs:
        samples = {sample.id: sample for sample in dataset.samples}

        def resolve(listed: Listed) -> Episode:
            class_name, query, supports = listed["class"], listed["query"], listed["supports"]
            for name in (query, *supports):
                if name not in samples or class_name not in samples[name].classes:
                    raise InputError(
                        f"{self.path} needs image {name!r} of class {class_name!r}, which this copy of {benchmark} "
                        f"lacks. Point {spell_option('datapath')} at the data that the list was made from."
                    )
            return Episode(class_name, samples[query], tuple(samples[name] for name in supports))

        return [[resolve(listed) for listed in run] for run in self.sets[benchmark, shots]]


def check_set(listed: ListedSet) -> None:
    require(listed["benchmark"] in NAMES, f"its benchmarks must be among {', '.join(NAMES)}")
    require(listed["runs"] and all(listed["runs"]), "a set or a run is empty")
    for episode in chain.from_iterable(listed["runs"]):
        others = set(episode["supports"]) - {episode["query"]}
        require(len(others) == len(episode["supports"]) == listed["nshot"], "an episode lacks nshot distinct supports")
