"""Reading and writing files of tensors, without ever running code from one."""

import io
import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from fewshot.checkpoints.header import require
from fewshot.runs.stored_header import HEADER_KEY, read_stored_header

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
WHOLE_NUMBERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
# How many times its own size a file may take in memory. Weights hardly compress, but tied ones are stored once.
MAX_EXPANSION = 16


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    copies = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.write(save(copies, {HEADER_KEY: json.dumps(header, default=as_json)}))
        file.flush()
        os.fsync(file.fileno())


def as_json(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """The tensors of a safetensors or PyTorch file, and our header if it has one."""
    tensors, header = open_tensors(path)
    return require_finite(tensors, path), header


def open_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """As `read_tensors`, but with no look at the values, which takes long in a large file."""
    if not path.is_file():
        hint = f"such as {path / 'best.safetensors'}" if path.is_dir() else "and check its path"
        raise InputError(f"{path} is not a file. Give a file of weights, {hint}.")
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    room = MAX_EXPANSION * path.stat().st_size
    try:
        tensors, header = open_safetensors(path) if is_safetensors else (open_pickle(path, room), None)
        require(all(map(is_plain, tensors.values())), "not plain tensors")
        require(sum(tensor.nbytes for tensor in tensors.values()) <= room, "too large for its file")
    except Exception as error:  # Unpickling damaged bytes can raise nearly anything.
        raise InputError(
            f"{path} is truncated, or is not a safetensors file or a PyTorch file of plain tensors. Copy it again, or "
            "save only the state_dict: pickled objects are never loaded."
        ) from error
    return tensors, header


def open_safetensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    # From bytes, because `safe_open` takes only UTF-8 paths, and its tensors keep the file mapped, which on Windows
    # keeps it from being replaced. `load` checks the whole file, but leaves out the metadata in its JSON header.
    content = path.read_bytes()
    return dict(sorted(load(content).items())), read_stored_header(io.BytesIO(content))


def open_pickle(path: Path, room: int) -> dict[str, Tensor]:
    with path.open("rb") as file:
        if file.peek().startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                require(sum(member.file_size for member in archive.infolist()) <= room, "too large for its file")
        content = torch.load(file, map_location="cpu", weights_only=True)
    for wrapper in ("state_dict", "model"):
        if isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    return {str(key).removeprefix("module."): value for key, value in content.items()}


def is_plain(value: object) -> bool:
    dense = isinstance(value, Tensor) and value.is_cpu and value.layout == torch.strided and not value.is_nested
    return dense and getattr(value, "dtype", None) in FLOATS + WHOLE_NUMBERS


def require_finite(tensors: dict[str, Tensor], path: Path) -> dict[str, Tensor]:
    for key, value in tensors.items():
        is_attention_mask = "mask" in key.rpartition(".")[2]  # These hold minus infinity on purpose.
        if not (value < torch.inf if is_attention_mask else value.isfinite()).all():
            raise InputError(f"{path} cannot be used: its {key[:200]} is not finite. Use an earlier checkpoint.")
    return tensors


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors named `prefix.*`, without the prefix."""
    return {key.removeprefix(f"{prefix}."): value for key, value in tensors.items() if key.startswith(f"{prefix}.")}


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{key}": value for key, value in tensors.items()}
