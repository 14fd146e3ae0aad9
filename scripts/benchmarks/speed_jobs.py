"""One measurement for speed.py, in a process of its own: `speed_jobs.py JOB '{"argument": ...}'`.

Each job imports only what it times, since start-up is part of some figures.
"""

import json
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

Figures = dict[str, Any]


def scenes(size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Images that never repeat, each with a mask."""
    random = np.random.default_rng(0)
    while True:
        coarse = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8))
        image = np.array(coarse.resize((size, size), Image.Resampling.BICUBIC))
        yield image, (image[..., 0] > np.median(image[..., 0])).astype(np.uint8)


def median_seconds(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    """The first input only warms up. `work` must bring its result to the host."""
    marks = []
    for each in inputs:
        started = time.perf_counter()
        work(each)
        marks.append(time.perf_counter() - started)
    return statistics.median(marks[1:])


def episodes(size: int, shots: int, repeats: int) -> Iterator[tuple[list[np.ndarray], list[np.ndarray], np.ndarray]]:
    stream = scenes(size)
    for _ in range(repeats + 1):
        images, masks = zip(*islice(stream, shots), strict=True)
        yield list(images), list(masks), next(stream)[0]


def gigaflops(work: Callable[[], object]) -> float:
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops() / 1e9


def throughput(device: str, precision: str) -> Figures:
    """GFLOP/s of the faster of a large matrix product and a large convolution."""
    from hypercorr.compute import Compute

    compute = Compute.choose(device, precision)
    side = 8192 if compute.device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=compute.device).to(compute.dtype)
    image, kernel = (matrix.view(-1, n, n, 256).permute(0, 3, 1, 2) for n in (64, 4))
    works = (lambda: matrix @ matrix), (lambda: torch.conv2d(image, kernel[:256]))
    with compute.running():
        rates = [gigaflops(w) / median_seconds(lambda each: each()[0, 0].cpu(), [w] * 8) for w in works]
    return {"rate": max(rates), "precision": compute.precision}


def our_episode(device: str, precision: str, backbone: str, size: int, shots: int, repeats: int, tfi: str) -> Figures:
    from fewshot import Segmenter
    from fewshot.models.build import build_trainable
    from fewshot.settings import ModelSettings

    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "untrained.safetensors")
        build_trainable(ModelSettings(method="patnet", backbone=backbone), seed=0).checkpoint({}).save(weights)
        segmenter = Segmenter(weights=weights, size=size, precision=precision, device=device, tfi=tfi)

    def whole(episode: Any) -> np.ndarray:
        return segmenter.fit(*episode[:2]).predict(episode[2]).mask

    def further(episode: Any) -> np.ndarray:
        return segmenter.predict(episode[2]).mask

    figures = {}
    for name, work in {"episode": whole, "query": further}.items():
        figures[name] = median_seconds(work, episodes(size, shots, repeats))
        figures[f"{name}_gflop"] = gigaflops(lambda: work(next(episodes(size, shots, 0))))  # noqa: B023
    return figures


def default_method(device: str, precision: str, repeats: int) -> Figures:
    """`Segmenter()` on 640² images. The first fit is timed alone, since it also probes the backbone."""
    from fewshot import Segmenter

    segmenter = Segmenter(precision=precision, device=device)
    started = time.perf_counter()
    segmenter.fit(*next(scenes(640)))
    first = time.perf_counter() - started
    size, backbone = segmenter.model.architecture.size, segmenter.model.method.backbone
    views = (torch.from_numpy(image).permute(2, 0, 1)[None] for image, _ in islice(scenes(size), repeats))
    return {
        "first fit": first,
        "5-shot fit": median_seconds(lambda each: segmenter.fit(*each[:2]), episodes(640, 5, 2)),
        "1-shot fit": median_seconds(lambda each: segmenter.fit(*each[:2]), episodes(640, 1, repeats)),
        "query": median_seconds(lambda each: segmenter.predict(each[2]).mask, episodes(640, 1, repeats)),
        "backbone pass": median_seconds(lambda view: backbone(view)[-1][0, 0].cpu(), views),
    }


def our_training_arithmetic(device: str) -> Figures:
    """GFLOP of one image's features, and of the head's work in evaluating and in training on one episode."""
    from fewshot.models.build import build_trainable
    from fewshot.settings import ModelSettings

    method = build_trainable(ModelSettings(method="patnet", device=device), seed=0).method
    image, mask = (torch.from_numpy(each)[None] for each in next(scenes(400)))
    image = image.permute(0, 3, 1, 2)

    def forward() -> torch.Tensor:
        return method.predict(method.prepare(image[None], mask[None]), image)

    features = gigaflops(lambda: method.backbone(image))
    training = gigaflops(lambda: forward().sum().backward())
    return {"features": features, "head": gigaflops(forward) - 2 * features, "training": training}


def our_command(arguments: list[str]) -> Figures:
    from fewshot.cli import main

    main(arguments)
    return {}


def oracle_episode(device: str, repeats: int) -> Figures:
    sys.path.insert(0, str(Path(__file__).parents[2]))
    from hypercorr.backbone import Backbone
    from hypercorr.methods import PATNet
    from tests import helpers, oracle

    network = helpers.random_network("resnet50").to(device)
    state = PATNet(Backbone("resnet50", pretrained=False)).to(device).state_dict()

    def whole(episode: Any) -> torch.Tensor:
        images = (torch.from_numpy(each).permute(2, 0, 1)[None] for each in (episode[2], episode[0][0]))
        query, support = (oracle.resnet_levels(network, oracle.normalise(each).to(device)) for each in images)
        mask = torch.from_numpy(episode[1][0])[None].to(device)
        return oracle.logits(state, query, support, mask, (400, 400)).argmax(dim=1).cpu()

    return {"episode": median_seconds(whole, episodes(400, 1, repeats))}


def released_model(folder: str, device: str, backbone: str = "resnet50") -> Any:
    """Their model, unchanged. Its backbone gets random weights, which take the same time, in place of a download."""
    from torchvision.models import resnet, vgg

    os.chdir(folder)
    sys.path.insert(0, folder)
    resnet.resnet50 = lambda pretrained, build=resnet.resnet50: build()
    vgg.vgg16 = lambda pretrained, build=vgg.vgg16: build()
    from model.patnet import PATNetwork

    return PATNetwork(backbone).to(device).eval()


def released_transform(size: int = 400) -> Any:
    from data.dataset import FSSDataset

    FSSDataset.initialize(size, "")
    return FSSDataset.transform


@torch.no_grad()
def released_episode(folder: str, device: str, backbone: str, size: int, shots: int, repeats: int) -> Figures:
    model, transform = released_model(folder, device, backbone), released_transform(size)

    def whole(episode: Any) -> torch.Tensor:
        batch = {
            "support_imgs": torch.stack([transform(Image.fromarray(each)) for each in episode[0]]),
            "support_masks": torch.from_numpy(np.stack(episode[1])).float(),
            "query_img": transform(Image.fromarray(episode[2])),
        }
        return model.predict_mask_nshot({key: value[None].to(device) for key, value in batch.items()}, shots).cpu()

    return {"episode": median_seconds(whole, episodes(size, shots, repeats))}


def released_loop(dataset: Any, step: Callable[[Any], torch.Tensor], device: str, batch: int, count: int) -> Figures:
    """Their loop and their counting over `count` episodes, with the seconds that each further one would take."""
    from common.evaluation import Evaluator

    Evaluator.initialize()

    def work(_: int) -> None:
        tensors = {key: value.to(device) for key, value in next(loader).items() if isinstance(value, torch.Tensor)}
        Evaluator.classify_prediction(step(tensors).float(), tensors)[0].cpu()

    loader = iter(torch.utils.data.DataLoader(dataset, batch))
    return {"further": median_seconds(work, range(count // batch)) / batch}


@torch.no_grad()
def released_evaluation(folder: str, device: str, data: str, batch: int, count: int) -> Figures:
    model = released_model(folder, device)
    from data.lung import DatasetLung

    dataset = DatasetLung(data, 0, released_transform(), "test", 1, count)
    return released_loop(dataset, lambda tensors: model.predict_mask_nshot(tensors, 1), device, batch, count)


def released_training(folder: str, device: str, voc: str, batch: int, count: int) -> Figures:
    model = released_model(folder, device)
    from data.pascal import DatasetPASCAL

    dataset = DatasetPASCAL("", 4, released_transform(), "trn", 1)
    dataset.img_path, dataset.ann_path = f"{voc}/JPEGImages", f"{voc}/SegmentationClass"
    present = {path.stem for path in Path(dataset.ann_path).iterdir()}
    pairs = [pair for pair in dataset.img_metadata if pair[0] in present]
    dataset.img_metadata = pairs * (1 + count // len(pairs))
    dataset.img_metadata_classwise = dataset.build_img_metadata_classwise()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    model.train_mode()

    def step(tensors: Any) -> torch.Tensor:
        logits = model(tensors["query_img"], tensors["support_imgs"][:, 0], tensors["support_masks"][:, 0])
        optimizer.zero_grad()
        model.compute_objective(logits, tensors["query_mask"]).backward()
        optimizer.step()
        return logits.argmax(dim=1)

    return released_loop(dataset, step, device, batch, count)


if __name__ == "__main__":
    measured = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps(measured | {"gigabytes": (torch.cuda.max_memory_allocated() or on_host) / 1e9}))
