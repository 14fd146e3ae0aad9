"""The processes that torchrun starts. With only one, everything here does nothing."""

import atexit
import os
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, distributed

from fewshot.runs.console import launched_rank

Item = TypeVar("Item")


def join() -> None:
    """Meet the other processes, and take this one's GPU."""
    if launched_rank() is None or distributed.is_initialized():
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    atexit.register(distributed.destroy_process_group)


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def writes() -> bool:
    return rank() == 0


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This process's run of the items."""
    return items[len(items) * rank() // count() : len(items) * (rank() + 1) // count()]


def summed(values: Tensor) -> Tensor:
    """Add up over the processes, in place. Every process must call it."""
    if count() > 1:
        distributed.all_reduce(values)
    return values


def wait() -> None:
    summed(torch.zeros(1))


def from_writer(value: Item) -> Item:
    """The writing process's value, such as a folder named by the time."""
    values = [value]
    if count() > 1:
        distributed.broadcast_object_list(values, device=torch.device("cpu"))
    return values[0]
