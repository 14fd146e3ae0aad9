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

# What is less like every class than this, on the scale of `Likeness`, is the first guess at the background.
UNLIKE = 0.0
# A prediction of an undrawn pixel becomes its label from these probabilities.
SURE_BACKGROUND, SURE_CLASS = 0.8, 0.7
ROUNDS = 1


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
            if drawing == "outlines" or len(legend.names) == 1:
                self._guess_background()
            for _ in range(ROUNDS):
                self._guess_from(self._fit(self._useful, learned={}))
            self.state = self._fit(self._useful, learned)

    def fit_without_tuning(self, views: Sequence[int]) -> Any:
        with self._keeping_features():
            return self._fit([view for view in views if view in self._useful], learned={})

    def _fit(self, views: Sequence[int], learned: Mapping[str, Tensor] | None) -> Any:
        images, labels = [self.pictures.images[view] for view in views], [self._taught[view] for view in views]
        return self.method.fit(images, labels, len(self.legend.names), learned)

    def _guess_background(self) -> None:
        def look_at(view: int) -> Seen:
            return see(self.method, self.pictures.images[view], self._given[view], self.size, len(self.legend.names))

        likeness = Likeness.learn(map(look_at, self._useful))
        for view in self._useful:
            most_like = enlarge(likeness.of(look_at(view).tokens).amax(0), self._given[view].shape)
            self._add_guesses(view, torch.where(most_like < UNLIKE, 0, IGNORE))

    def _guess_from(self, state: Any) -> None:
        for view in self._useful:
            (logits,) = self.method.examine(state, [self.pictures.images[view]]).logits([0])
            chances, winners = logits.float().cpu().softmax(0).max(0)
            is_sure = chances >= torch.where(winners == 0, SURE_BACKGROUND, SURE_CLASS)
            guesses = torch.where(is_sure, winners, IGNORE).byte()
            self._add_guesses(view, enlarge(guesses, self._given[view].shape, "nearest-exact"))

    def _add_guesses(self, view: int, guesses: Tensor) -> None:
        """They replace earlier guesses, but never what is known or marked as ignored."""
        known = self.pictures.labels[view]
        self._taught[view] = torch.where((self._given[view] == 0) & (known == IGNORE), guesses.byte(), known)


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
