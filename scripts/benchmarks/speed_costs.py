"""What an adaptation, a normalizer or a recipe adds to PATNet on ResNet-50 at 400². These are parts of speed.py."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from speed_jobs import scenes
from torch import Tensor

from episodes.augment import RECIPES, make_recipe
from fewshot.models.build import build_trainable
from fewshot.models.model import Model
from fewshot.settings import ModelSettings
from hypercorr.adaptation import ADAPTATIONS
from hypercorr.adaptation.anchors import PAPER_STEPS, AnchorTuning
from hypercorr.backbone.zoo import create_network
from hypercorr.normalizers import NORMALIZERS, fit_masks, record_losses

Row = list[str]
Episode = tuple[Tensor, Tensor, Tensor]

SIZE = 400


def time_in_turns(jobs: dict[str, Sequence[Callable[[], object]]]) -> dict[str, float]:
    """Each list of jobs' median time. The lists take turns, so a machine that changes pace slows them all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in zip(*jobs.values(), strict=True):
        for name, job in zip(jobs, turn, strict=True):
            started = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - started)
    return {name: float(np.median(each)) for name, each in times.items()}


def patnet(device: str, normalizer: str = "none") -> Model:
    return build_trainable(ModelSettings(method="patnet", normalizer=normalizer, device=device), seed=0)


def episodes(count: int) -> list[Episode]:
    """Each is a support [1, 3, H, W], its mask [1, H, W] and a query."""
    pairs = [
        (torch.from_numpy(image).permute(2, 0, 1)[None], torch.from_numpy(mask)[None])
        for image, mask in islice(scenes(SIZE), 2 * count)
    ]
    return [(*support, query[0]) for support, query in zip(pairs[::2], pairs[1::2], strict=True)]


@torch.no_grad()
def predict(method: Any, support: Tensor, mask: Tensor, query: Tensor) -> None:
    method.eval().predict(method.prepare(support[None], mask[None]), query).cpu()


def learn(method: Any, support: Tensor, mask: Tensor, query: Tensor) -> None:
    with record_losses(method.train(), mask) as others:
        logits = method.predict(method.prepare(support[None], mask[None]), query)
    (F.cross_entropy(logits, mask.to(logits.device).long()) + sum(others.weighted().values())).backward()
    method.anchors[0].grad.cpu()


def adaptation(device: str, repeats: int) -> Iterator[Row]:
    sys.path.insert(0, str(Path(__file__).parents[2]))  # learn2learn installs a `tests` package of its own.
    from tests import oracle

    methods = {name: patnet(device).adapting(name).method for name in ADAPTATIONS}
    network, state = create_network("resnet50.tv_in1k", True, None).eval().to(device), methods["none"].state_dict()

    def textbook_step(support: Tensor, mask: Tensor, query: Tensor) -> None:
        levels = (oracle.resnet_levels(network, oracle.normalise(each).to(device)) for each in (query, support))
        oracle.tfi(state, *levels, mask.to(device), (SIZE, SIZE), steps=1)["anchors.0"].cpu()

    works = {name: partial(predict, method) for name, method in methods.items()} | {"textbook": textbook_step}
    seconds = time_in_turns(
        {name: [partial(work, *each) for each in episodes(repeats)] for name, work in works.items()}
    )
    textbook = PAPER_STEPS * seconds.pop("textbook")
    yield ["`--tfi`", "1-shot episode", f"against {PAPER_STEPS} textbook passes, {textbook:.0f} s"]
    for name, each in seconds.items():
        yield [name, f"{each:.3g} s", f"{textbook / each:.0f}×" if issubclass(ADAPTATIONS[name], AnchorTuning) else ""]


def normalizers(device: str, repeats: int) -> Iterator[Row]:
    methods: dict[str, Any] = {name: patnet(device, name).method for name in ("none", *NORMALIZERS)}
    isw, inputs = methods["isw"], episodes(repeats)
    fit_masks(isw, lambda batch: isw.normalizer.queries(isw.pyramid(batch), []), lambda _: [inputs[0][0]], 1, seed=0)
    columns = [
        time_in_turns({name: [partial(work, method, *each) for each in inputs] for name, method in methods.items()})
        for work in (predict, learn)
    ]
    yield ["`--normalizer`", "1-shot episode", "training on one"]
    yield ["none", *(f"{column['none']:.3g} s" for column in columns)]
    for name in NORMALIZERS:
        yield [name, *(f"{column[name] / column['none'] - 1:+.0%}" for column in columns)]


def recipes(device: str, repeats: int) -> Iterator[Row]:
    method, random, pair = patnet(device).method, np.random.default_rng(0), next(scenes(SIZE))
    training = time_in_turns({"step": [partial(learn, method, *each) for each in episodes(repeats)]})["step"]

    def hundred_views(name: str) -> None:
        """Most steps are drawn only now and then, so single views vary too much for a median."""
        recipe = make_recipe(name)
        for _ in range(100):
            recipe.view(*pair, random)

    seconds = time_in_turns({name: [partial(hundred_views, name)] * 5 for name in RECIPES})
    yield ["`--recipe`", "an episode's two images, on one thread", "of the time to train on them"]
    for name, each in seconds.items():
        yield [name, f"{20 * each:.1f} ms", f"{each / 50 / training:.1%}"]
