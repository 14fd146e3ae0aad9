"""Small inputs and networks that several test files use."""

import zlib

import numpy as np
import pydicom
import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn

from fewshot.cli import main

BACKBONE = "tests.helpers:colour_backbone"
TINY = ("--backbone", BACKBONE, "--size", 64)


def fewshot(*words):
    main([str(word) for word in words])


def refusal(capsys, *words):
    """The message of a command that must fail without a traceback."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stopped:
        fewshot(*words)
    assert stopped.value.code not in (0, None)
    return capsys.readouterr().err


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def relative_error(value, reference):
    value, reference = (torch.as_tensor(each).detach().cpu().double() for each in (value, reference))
    return ((value - reference).norm() / reference.norm()).item()


def pictures(count, height, width, seed=0):
    """[count, 3, height, width] uint8 with structure at two scales."""
    random = torch.Generator().manual_seed(seed)
    coarse = F.interpolate(torch.rand(count, 3, 5, 5, generator=random), (height, width), mode="bilinear")
    return (200 * coarse + 55 * torch.rand(count, 3, height, width, generator=random)).byte()


def boxes(count, height, width):
    masks = torch.zeros(count, height, width, dtype=torch.uint8)
    for index, mask in enumerate(masks):
        # It touches a corner, which is all that the strided layers see of a tiny grid.
        mask[: height // 2 + 3 * index, : 3 * width // 4 - 2 * index] = 1
    return masks


def random_episodes(count, shots, size):
    """→ supports, their labels, and queries."""
    images = pictures(count * shots, *size, seed=1).unflatten(0, (count, shots))
    return images, boxes(count * shots, *size).unflatten(0, (count, shots)), pictures(count, *size)


@torch.no_grad()
def run(method, images, labels, queries, classes=1):
    return method.predict(method.prepare(images, labels, classes), queries)


def random_network(name):
    """A timm network in which every BatchNorm and residual branch matters, as in a trained one."""
    torch.manual_seed(0)
    network = timm.create_model(name, **({"mlp_ratio": 0.01} if name.startswith("vgg") else {})).eval()
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for tensor, low, high in [(norm.weight, 0.4, 0.9), (norm.running_var, 0.8, 1.5)]:
                nn.init.uniform_(tensor, low, high)
            for tensor in (norm.bias, norm.running_mean):
                nn.init.normal_(tensor, std=0.1)
    return network


def released_file(path, network, head):
    state = {f"backbone.{key}": value for key, value in network.state_dict().items()} | head
    torch.save({f"module.{key}": value for key, value in state.items()}, path)
    return path


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=12, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path


def golden_head(golden):
    """The head of the golden values, under the released code's names."""
    state = {}
    for line in np.atleast_1d(golden["head_keys"]).tolist():
        key, *shape = line.split()
        shape = [int(side) for side in shape]
        noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
        weight = noise * np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 0.1 * noise + key.endswith("weight")
        state[key] = torch.tensor(weight, dtype=torch.float32)
    return state


class Colours(nn.Module):
    """A user's backbone: fixed random functions of the local colour, at three sizes."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Conv2d(3, 24, 1)

    def forward(self, images):
        return [torch.sin(2 * self.mix(F.avg_pool2d(images, stride, ceil_mode=True))) for stride in (4, 8, 16)]


def colour_backbone():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return Colours()
