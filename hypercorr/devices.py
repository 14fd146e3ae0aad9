"""Which device a name means, and whether the installed PyTorch can run on it."""

import logging
import re
from functools import cache

import torch

from hypercorr.errors import ModelError


def choose_device(name: str = "auto") -> torch.device:
    """The name "auto" means the current GPU, or the CPU if there is none that works."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    choices = ["cpu", *gpus, *(["cuda"] if gpus else [])]
    if name not in ("auto", *choices):
        raise ModelError(f"This machine has no device {name!r}. Choose from: auto, {', '.join(choices)}.")
    device = torch.device(choices[-1] if name == "auto" else name)
    if device.type == "cpu" or has_kernels(device):
        return device
    major, minor = torch.cuda.get_device_capability(device)
    fault = (
        f"PyTorch {torch.__version__} cannot run on this GPU ({torch.cuda.get_device_name(device)}, compute capability "
        f"{major}.{minor}). To use it, install a build for it from https://pytorch.org/get-started/locally/."
    )
    if name != "auto":
        raise ModelError(f"{fault} Or choose the device cpu in place of {name}.")
    warn_once(f"Using the CPU: {fault}")
    return torch.device("cpu")


def has_kernels(gpu: torch.device) -> bool:
    """Whether any code in the installed PyTorch suits `gpu`, by CUDA's rules.

    A binary (sm_86) runs on later minor versions of its own major one. PTX (compute_86) is compiled for any later GPU.
    The suffix "a" restricts either to that very GPU, and "f" to its major version.
    """
    capability = tuple(torch.cuda.get_device_capability(gpu))
    builds = re.findall(r"(sm|compute)_(\d+)(\d)([af]?)", " ".join(torch.cuda.get_arch_list()))
    for kind, major, minor, suffix in builds:
        target = (int(major), int(minor))
        portable = kind == "compute" and not suffix
        same_family = target[0] == capability[0] and suffix != "a"
        if target == capability or (target < capability and (portable or same_family)):
            return True
    return not builds  # ROCm names its GPUs in another way.


@cache
def warn_once(message: str) -> None:
    logging.getLogger("hypercorr").warning(message)
