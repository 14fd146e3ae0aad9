"""Episodes written down by name, so that an evaluation can be replayed exactly."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from episodes.dataset import Dataset
from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from episodes.files.headers import FileFormat
from episodes.files.text import read_json
from episodes.option_names import spell_option
from episodes.readers.folders import NAMES
from episodes.sampling.sampler import MAX_SHOTS, Episode

FORMAT = FileFormat("fewshot episodes", 1)

Runs = Sequence[Sequence[Episode]]


class ListedEpisode(Struct):
    class_name: str = field(name="class")
    query: str
    supports: list[str]


class ListedSet(Struct):
    benchmark: str
    nshot: Annotated[int, Meta(ge=1, le=MAX_SHOTS)]
    runs: list[list[ListedEpisode]]


class ListedSets(Struct):
    fold: Annotated[int, Meta(ge=0, le=4)]
    sets: list[ListedSet]


def write_episode_list(path: Path, sets: Mapping[tuple[str, int], Runs], fold: int) -> None:
    """`sets` gives the runs of each (benchmark, shots)."""
    listed = [
        ListedSet(benchmark, shots, [[_name_images(episode) for episode in run] for run in runs])
        for (benchmark, shots), runs in sets.items()
    ]
    with atomic_write(path) as partial:
        # Unlike msgspec's own encoder, this one can write the name of a file that is not UTF-8.
        partial.write_text(json.dumps(FORMAT.header() | msgspec.to_builtins(ListedSets(fold, listed))))


class EpisodeList:
    def __init__(self, path: Path) -> None:
        content = read_json(path)
        try:
            FORMAT.read_version(content, path)
            listed = msgspec.convert(content, ListedSets)
            _check_sets(listed.sets)
        except InputError:
            raise
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(
                f"{path} is not a whole episode list: {error}. Give the episodes.json that an evaluation wrote."
            ) from error
        self.path, self.fold = path, listed.fold
        self.sets = {(each.benchmark, each.nshot): each.runs for each in listed.sets}

    def runs(self, benchmark: str, shots: int, dataset: Dataset) -> Runs:
        samples = {sample.id: sample for sample in dataset.samples}

        def resolve(listed: ListedEpisode) -> Episode:
            for name in (listed.query, *listed.supports):
                if name not in samples or listed.class_name not in samples[name].classes:
                    raise InputError(
                        f"{self.path} needs image {name!r} of class {listed.class_name!r}, which this copy of "
                        f"{benchmark} lacks. Point {spell_option('datapath')} at the data that the list was made from."
                    )
            return Episode(listed.class_name, samples[listed.query], tuple(samples[name] for name in listed.supports))

        return [[resolve(listed) for listed in run] for run in self.sets[benchmark, shots]]


def _name_images(episode: Episode) -> ListedEpisode:
    return ListedEpisode(episode.class_name, episode.query.id, [support.id for support in episode.supports])


def _check_sets(sets: list[ListedSet]) -> None:
    """What the types cannot say."""
    if not sets:
        raise ValueError("it has no episodes")
    if len({(each.benchmark, each.nshot) for each in sets}) < len(sets):
        raise ValueError("a set is there twice")
    for each in sets:
        if each.benchmark not in NAMES:
            raise ValueError(f"its benchmarks must be among {', '.join(NAMES)}")
        if not each.runs or not all(each.runs):
            raise ValueError("a set or a run is empty")
        for episode in chain.from_iterable(each.runs):
            if not len(set(episode.supports) - {episode.query}) == len(episode.supports) == each.nshot:
                raise ValueError("an episode lacks nshot distinct supports")
