"""The processes that torchrun starts. With only one, everything here does nothing."""

import atexit
import os
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, distributed

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.runs.console import launched_rank
from hypercorr.devices import choose_device, has_kernels

Item = TypeVar("Item")


def join(device: str = "auto") -> None:
    """Meet the other processes, and take this one's GPU unless the run's `device` is the CPU."""
    if launched_rank() is None or distributed.is_initialized():
        return
    use_gpus = device != "cpu" and torch.cuda.is_available() and take_gpu(device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if use_gpus else "gloo")
    atexit.register(distributed.destroy_process_group)


def take_gpu(device: str) -> bool:
    """Give this process a GPU of its own, as NCCL needs. False if PyTorch can run on none of them."""
    here, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    usable = [has_kernels(torch.device("cuda", index)) for index in range(gpus)]
    if not any(usable):
        return False
    if device.startswith("cuda:"):
        if here > 1:
            raise InputError(
                f"{spell_option('device', device)} puts {here} processes on one GPU. Leave it out, and each takes its "
                "own."
            )
        torch.cuda.set_device(choose_device(device))
        return True
    if here > gpus:
        raise InputError(
            f"torchrun started {here} processes on a machine with {gpus} GPU{'s' * (gpus > 1)}, and two cannot share "
            f"one. Give torchrun --nproc-per-node {gpus}, or give fewshot {spell_option('device', 'cpu')}."
        )
    # Named, so that it is refused if it cannot run: one process on the CPU would leave the others waiting.
    torch.cuda.set_device(choose_device(f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % gpus}"))
    return True


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_writer() -> bool:
    return rank() == 0


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This process's run of the items."""
    return items[len(items) * rank() // count() : len(items) * (rank() + 1) // count()]


def add_up(values: Tensor) -> Tensor:
    """Add up over the processes, in place. Every process must call it."""
    if count() > 1:
        distributed.all_reduce(values)
    return values


def wait() -> None:
    add_up(torch.zeros(1))


def from_writer(value: Item) -> Item:
    """The writing process's value, such as a folder named by the time."""
    values = [value]
    if count() > 1:
        distributed.broadcast_object_list(values, device=torch.device("cpu"))
    return values[0]
