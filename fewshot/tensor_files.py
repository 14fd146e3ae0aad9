"""Reading and writing files of tensors, without ever running code from one."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from episodes.errors import InputError
from episodes.files import atomic_write

HEADER_KEY = "fewshot"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    copies = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.write(save(copies, {HEADER_KEY: json.dumps(header, default=str)}))
        file.flush()
        os.fsync(file.fileno())


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """The tensors of a safetensors or PyTorch file, and our header if it has one."""
    if not path.is_file():
        hint = f"such as {path / 'best.safetensors'}" if path.is_dir() else "and check its path"
        raise InputError(f"{path} is not a file. Give a file of weights, {hint}.")
    damaged = InputError(
        f"{path} is truncated, or is not a safetensors file or a PyTorch file of plain tensors. Copy it again, or "
        "save only the state_dict: pickled objects are never loaded."
    )
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    if is_safetensors:
        try:
            with safe_open(path, "pt") as stored:
                tensors = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118 (it is no dict)
                return tensors, json.loads((stored.metadata() or {}).get(HEADER_KEY, "null"))
        except (SafetensorError, ValueError) as error:
            raise damaged from error
    try:
        with path.open("rb") as file:
            content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # Unpickling damaged bytes can raise nearly anything.
        raise damaged from error
    for wrapper in ("state_dict", "model"):
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    if not isinstance(content, dict) or not all(isinstance(value, Tensor) for value in content.values()):
        raise damaged
    return {str(key).removeprefix("module."): value for key, value in content.items()}, None


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors named `prefix.*`, without the prefix."""
    return {key.removeprefix(f"{prefix}."): value for key, value in tensors.items() if key.startswith(f"{prefix}.")}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{key}": value for key, value in tensors.items()}
