"""Backbone features on disk, one file per image, so that an image that recurs is paid for once."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, load_file, save
from torch import Tensor

from episodes.files.atomic import PARTIAL_SUFFIX, atomic_write
from episodes.files.cache_folder import cache_folder
from episodes.option_names import spell_option
from fewshot.runs.console import say
from hypercorr.backbone import Backbone
from hypercorr.backbone.caching import Cache, Extract, image_key

SUFFIX = ".features"
# The folder is measured again after each such part of the limit, since another run may be filling it too.
SURVEYS = 32
HEADER_BYTES = 128  # Ample for one tap's entry in a file's header.


class FeatureCache(Cache):
    """Entries are named by a hash of the pixels and of the backbone's fingerprint, so none can be stale.

    They appear whole or not at all, so runs share the folder without locks. To make room it removes the entries that
    have lain unused longest, but none that this run has used: evicting those would make every image miss in turn.
    """

    def __init__(self, folder: Path, fingerprint: str, limit: int, expected_images: int) -> None:
        self.folder, self.fingerprint, self.limit = folder, fingerprint, limit
        self.expected_images = expected_images
        self.started = time.time() - 1  # File times are coarser than the clock.
        self.allowance, self.full, self.announced = 0, False, False

    def features(self, image: Tensor, extract: Extract) -> list[Tensor]:
        path = self.folder / f"{image_key(image, self.fingerprint)}{SUFFIX}"
        # A missing, evicted or damaged entry is a miss; a full or read-only disk ends the storing, not the run.
        with suppress(OSError, SafetensorError, RuntimeError):
            stored = read_entry(path)
            os.utime(path)
            return [stored[str(tap)].permute(0, 3, 1, 2) for tap in range(len(stored))]
        maps = extract(image[None])
        try:
            if self.reserve(sum(each.nbytes + HEADER_BYTES for each in maps)):
                with atomic_write(path) as partial:
                    # Copies, because taps may share memory, which safetensors refuses.
                    taps = (each.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format) for each in maps)
                    partial.write_bytes(save({str(tap): each for tap, each in enumerate(taps)}))
        except (OSError, SafetensorError) as error:
            self.full = True
            say(f"The feature cache stores no more in {self.folder}: {error}")
        return maps

    def reserve(self, size: int) -> bool:
        if size > self.allowance and not self.full:
            self.allowance = self.make_room(size)
            self.full = size > self.allowance
        self.allowance -= size
        return not self.full

    def make_room(self, size: int) -> int:
        """Evict what is needed for the next few entries of `size` bytes, and return how much may be written."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entries = []
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                if path.suffix in (SUFFIX, PARTIAL_SUFFIX):
                    status = path.stat()
                    entries.append((status.st_mtime, status.st_size, path))
        used = sum(taken for _, taken, _ in entries)
        limit = min(self.limit, (used + shutil.disk_usage(self.folder).free) // 2)
        if not self.announced:
            self.announced = True
            say(
                f"Feature cache: {self.expected_images:,} images take about {self.expected_images * size / 1e9:.1f} GB"
                f" in {self.folder}, which stops at {limit / 1e9:.1f} GB ({spell_option('cache_gb')})."
            )
        wanted = max(size, limit // SURVEYS)
        for last_used, taken, path in sorted(entries):
            if used + wanted <= limit or last_used >= self.started:
                break
            path.unlink(missing_ok=True)
            used -= taken
        return min(wanted, limit - used)


def read_entry(path: Path) -> dict[str, Tensor]:
    """Mapping the file is quicker than reading it, but safetensors maps only paths that are UTF-8."""
    try:
        str(path).encode()
    except UnicodeEncodeError:
        return load(path.read_bytes())
    return load_file(path)


def attach_cache(backbone: Backbone, gigabytes: float, expected_images: int) -> None:
    """Serve the backbone from the cache, except on a GPU, which computes features faster than a disk reads them."""
    if gigabytes and backbone.device.type == "cpu":
        limit = int(gigabytes * 1e9)
        backbone.cache = FeatureCache(cache_folder() / "features", backbone.fingerprint, limit, expected_images)
