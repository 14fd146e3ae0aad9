"""Learning from partial labels, in which what is not drawn is unknown. docs/partial-labels.md describes the steps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from episodes.dataset import IGNORE
from fewshot.inference.legend import Legend
from fewshot.inference.likeness import Likeness, Seen, see
from fewshot.inference.outlines import find_ring, is_drawn
from fewshot.inference.prepared import PreparedMethod
from fewshot.inference.views import Views
from fewshot.settings.segment import Drawing
from hypercorr.methods import Method

# On the scale of `Likeness`: what is below the first is the first guess at the background. What is above the second is
# never guessed to be background, or an object that the first fit missed would teach the second to miss it too.
UNLIKE, ALIKE = -0.3, 0.3
# A prediction of an undrawn pixel becomes its label from this probability.
SURE = 0.8


class PartlyTaught(PreparedMethod):
    """Its `pictures` hold only what the labels say, and are what a check scores. The fits also take guesses."""

    def __init__(
        self, method: Method, views: Views, legend: Legend, drawing: Drawing, learned: Mapping[str, Tensor] | None
    ) -> None:
        """In the labels of `views`, 0 means undrawn."""
        self._given = views.pictures.labels if views.pictures else list(views.labels)
        self._taught = [keep_known(labels, drawing) for labels in self._given]
        super().__init__(method, relabel(views, self._taught), legend, learned={})
        drawn_on = {owner for owner, labels in zip(views.owners, self._given, strict=True) if is_drawn(labels).any()}
        self._useful = [view for view, owner in enumerate(views.owners) if owner in drawn_on]
        with self._keeping_features():
            likeness = self._measure_likeness()
            if drawing == "outlines" or len(legend.names) == 1:
                for view in self._useful:
                    self._add_guesses(view, guess_background(likeness[view], self._given[view].shape, drawing))
            first = self._fit(self._useful, learned={})
            for view in self._useful:
                (logits,) = method.examine(first, [self.pictures.images[view]]).logits([0])
                self._add_guesses(view, guess_labels(logits.float().cpu(), likeness[view], self._given[view].shape))
            self.state = self._fit(self._useful, learned)

    def fit_without_tuning(self, views: Sequence[int]) -> Any:
        with self._keeping_features():
            return self._fit([view for view in views if view in self._useful], learned={})

    def _fit(self, views: Sequence[int], learned: Mapping[str, Tensor] | None) -> Any:
        images, labels = [self.pictures.images[view] for view in views], [self._taught[view] for view in views]
        return self.method.fit(images, labels, len(self.legend.names), learned)

    def _measure_likeness(self) -> dict[int, Tensor]:
        """For each view, how much each token [h, w] looks like the class that it is most like."""

        def see_given(view: int) -> Seen:
            return see(self.method, self.pictures.images[view], self._given[view], self.size, len(self.legend.names))

        likeness = Likeness.learn(map(see_given, self._useful))
        return {view: likeness.of(see_given(view).tokens).amax(0) for view in self._useful}

    def _add_guesses(self, view: int, guesses: Tensor) -> None:
        """They replace earlier guesses, but never what is known or marked as ignored."""
        known = self.pictures.labels[view]
        self._taught[view] = torch.where((self._given[view] == 0) & (known == IGNORE), guesses, known)


def guess_background(likeness: Tensor, shape: Sequence[int], drawing: Drawing) -> Tensor:
    """→ labels of `shape`: background where the image is least like the classes, and `IGNORE` elsewhere."""
    # Samples show no background of their own, and nothing may be that unlike them, so they take at least half.
    limit = UNLIKE if drawing == "outlines" else max(UNLIKE, float(likeness.median()))
    return torch.where(enlarge(likeness, shape) <= limit, 0, IGNORE).byte()


def guess_labels(logits: Tensor, likeness: Tensor, shape: Sequence[int]) -> Tensor:
    """→ labels of `shape`: what the logits [1 + C, h, w] are sure of, and `IGNORE` elsewhere."""
    chances, winners = logits.softmax(0).max(0)
    is_missed = (winners == 0) & (enlarge(likeness, winners.shape) > ALIKE)
    return enlarge(winners.byte().masked_fill((chances < SURE) | is_missed, IGNORE), shape, "nearest-exact")


def keep_known(labels: Tensor, drawing: Drawing) -> Tensor:
    """Undrawn pixels become ignored, but for the background round outlines."""
    is_unknown = labels == 0
    if drawing == "outlines":
        is_unknown &= ~find_ring(labels)
    return labels.masked_fill(is_unknown, IGNORE)


def relabel(views: Views, labels: list[Tensor]) -> Views:
    if views.pictures:
        return replace(views, pictures=views.pictures._replace(labels=list(labels)))
    return replace(views, labels=torch.stack(labels))


def enlarge(plane: Tensor, shape: Sequence[int], mode: str = "bilinear") -> Tensor:
    return F.interpolate(plane[None, None], tuple(shape), mode=mode)[0, 0]
