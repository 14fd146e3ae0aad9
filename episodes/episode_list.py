"""Episodes written down by name, so that an evaluation can be replayed exactly."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from episodes.dataset import Dataset
from episodes.errors import InputError
from episodes.files import atomic_write
from episodes.sampler import Episode
from episodes.text import read_json

FORMAT, VERSION = "fewshot episodes", 1

Runs = Sequence[Sequence[Episode]]


def write_episode_list(path: Path, sets: Mapping[tuple[str, int], Runs], fold: int) -> None:
    """`sets` gives the runs of each (benchmark, shots)."""
    listed = [
        {"benchmark": benchmark, "nshot": shots, "runs": [[by_name(episode) for episode in run] for run in runs]}
        for (benchmark, shots), runs in sets.items()
    ]
    with atomic_write(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT, "version": VERSION, "fold": fold, "sets": listed}))


def by_name(episode: Episode) -> dict[str, object]:
    return {"class": episode.class_name, "query": episode.query.id, "supports": [each.id for each in episode.supports]}


class EpisodeList:
    def __init__(self, path: Path) -> None:
        self.path = path
        content = read_json(path)
        try:
            if content["format"] != FORMAT:
                raise KeyError("format")
            if content["version"] > VERSION:
                raise InputError(f"{path} was written by a newer fewshot. Upgrade fewshot to replay it.")
            self.fold = int(content["fold"])
            self.sets = {
                (str(each["benchmark"]), int(each["nshot"])): [
                    [(str(one["class"]), [str(name) for name in (one["query"], *one["supports"])]) for one in run]
                    for run in each["runs"]
                ]
                for each in content["sets"]
            }
            whole = all(
                runs and all(runs) and all(len(set(names)) == len(names) == shots + 1 for r in runs for _, names in r)
                for (_, shots), runs in self.sets.items()
            )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError):
            whole = False
        if not whole or not self.sets:
            raise InputError(f"{path} is not a whole episode list. Give the episodes.json that an evaluation wrote.")

    def runs(self, benchmark: str, shots: int, dataset: Dataset) -> Runs:
        samples = {sample.id: sample for sample in dataset.samples}

        def resolve(class_name: str, names: list[str]) -> Episode:
            for name in names:
                if name not in samples or class_name not in samples[name].classes:
                    raise InputError(
                        f"{self.path} needs image {name!r} of class {class_name!r}, which this copy of {benchmark} "
                        "lacks. Point --datapath at the data that the list was made from."
                    )
            return Episode(class_name, samples[names[0]], tuple(samples[name] for name in names[1:]))

        return [[resolve(*listed) for listed in run] for run in self.sets[benchmark, shots]]
