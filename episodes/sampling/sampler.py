"""Which images make up each episode, for every data set."""

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

import numpy as np

from episodes.dataset import Dataset, Sample
from episodes.errors import InputError
from episodes.option_names import spell_option

MAX_SHOTS = 100


@dataclass(frozen=True)
class Episode:
    class_name: str
    query: Sample
    supports: tuple[Sample, ...]


class Sampler:
    """An endless sequence of episodes, of which each depends on (seed, index) alone.

    Supports are distinct and never the query. More shots keep an episode's query and its first supports.
    The ids in `supports_only` are never queries. `originals` gives the id of the image of which another is an exact
    copy; neither then supports the other.
    """

    def __init__(
        self,
        dataset: Dataset,
        shots: int,
        seed: int,
        supports_only: Container[str] = (),
        originals: Mapping[str, str] | None = None,
    ) -> None:
        self.originals = originals or {}
        self.dataset, self.shots, self.seed = dataset, shots, seed
        self.members = group_by_class(dataset)
        if not self.members:
            raise InputError(f"{dataset.name} has no labelled image. `fewshot data check` says what was skipped.")
        if not 1 <= shots <= MAX_SHOTS:
            raise InputError(f"{spell_option('nshot')} must be from 1 to {MAX_SHOTS}, not {shots}.")
        name, fewest = min(self.members.items(), key=lambda item: len(item[1]))
        if len(fewest) <= shots:
            lower = f"Use {spell_option('nshot', len(fewest) - 1)} or add" if len(fewest) > 1 else "Add"
            raise InputError(
                f"Class {name!r} of {dataset.name} has {len(fewest)} image(s), such as {fewest[0].id}, but a "
                f"{shots}-shot episode needs {shots + 1}. {lower} images of that class."
            )
        if all(sample.id in supports_only for members in self.members.values() for sample in members):
            raise InputError(f"The checkpoint was trained on every image of {dataset.name}. Evaluate on other images.")
        self.queries = {name: self.possible_queries(name, supports_only) for name in self.members}
        self.names = [name for name, queries in self.queries.items() if queries]
        self.pairs = [(name, query) for name in self.names for query in self.queries[name]]
        self._order = (-1, np.empty(0, int))

    def original(self, sample: Sample) -> str:
        return self.originals.get(sample.id, sample.id)

    def possible_queries(self, name: str, supports_only: Container[str]) -> list[int]:
        """Their positions among the class's members."""
        members = self.members[name]
        ((original, copies),) = Counter(map(self.original, members)).most_common(1)
        if len(members) - copies < self.shots:
            raise InputError(
                f"{copies} of the {len(members)} images of class {name!r} are the same picture as {original}, which "
                f"leaves too few supports for a {self.shots}-shot episode. Add other images of that class."
            )
        return [position for position, sample in enumerate(members) if sample.id not in supports_only]

    def __getitem__(self, index: int) -> Episode:
        random = np.random.default_rng([self.seed, 0, index])
        if self.dataset.queries == "classes":
            name = self.names[index % len(self.names)]
            query = self.queries[name][random.integers(len(self.queries[name]))]
        else:
            epoch, position = divmod(index, len(self.pairs))
            name, query = self.pairs[self.order(epoch)[position]]
        members, chosen = self.members[name], [query]
        while len(chosen) <= self.shots:
            drawn = int(random.integers(len(members)))
            if drawn not in chosen and self.original(members[drawn]) != self.original(members[query]):
                chosen.append(drawn)
        return Episode(name, members[chosen[0]], tuple(members[each] for each in chosen[1:]))

    def order(self, epoch: int) -> np.ndarray:
        """Shuffled, so that a run shorter than the data set still meets all classes."""
        known, order = self._order
        if known != epoch:
            order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.pairs))
            self._order = (epoch, order)
        return order

    def take(self, count: int) -> list[Episode]:
        return [self[index] for index in range(count)]


def group_by_class(dataset: Dataset) -> dict[str, list[Sample]]:
    members: dict[str, list[Sample]] = {name: [] for name in dataset.classes}
    for sample in dataset.samples:
        for name in members.keys() & sample.classes:
            members[name].append(sample)
    return {name: samples for name, samples in members.items() if samples}


def with_enough_images(dataset: Dataset, shots: int) -> Dataset:
    """The data set without the classes that cannot fill an episode."""
    kept = [name for name, members in group_by_class(dataset).items() if len(members) > shots]
    return replace(dataset, classes=tuple(kept))
