"""Cutting Deepglobe's scenes into the benchmark's tiles, without decoding a scene for every tile."""

import functools
import hashlib
import io
import json
import os
import threading
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from episodes.dataset import Sample
from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from episodes.files.cache_folder import cache_folder
from episodes.images import read_image, resize_image
from episodes.masks import check_same_shape, resize_labels
from episodes.readers.pairs import Pair

# In the order of the prepared folders, 1 to 6.
COLOURS = {
    "agriculture": (255, 255, 0),
    "urban": (0, 255, 255),
    "rangeland": (255, 0, 255),
    "forest": (0, 255, 0),
    "water": (0, 0, 255),
    "barren": (255, 255, 255),
}
CLASSES = tuple(COLOURS)
GRID = 6
RAREST_SHARE = 0.048
# Part of the cache's path: change it whenever the rule or the index's content changes.
INDEX_VERSION = 1
# A scene's kept tiles take 6 MB on average, and at most 18 MB.
CACHED_SCENES = 32


@dataclass(frozen=True, eq=False)
class Scene:
    pair: Pair
    shape: tuple[int, ...]
    tiles: dict[str, list[str]]
    """The classes of each kept tile, by its row and column: "05" is the top right."""
    index: bytes = field(repr=False)
    """A zip archive of the two fields above and of each kept tile's labels; a few kB."""


@dataclass(frozen=True, kw_only=True)
class SceneTile(Sample):
    scene: Scene
    tile: str

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        with _decoding.setdefault(self.scene.pair, threading.Lock()):
            image = _cut_tile_images(self.scene)[self.tile].copy()
        with zipfile.ZipFile(io.BytesIO(self.scene.index)) as index:
            labels = np.frombuffer(index.read(self.tile), np.uint8).reshape(image.shape[:2]).copy()
        return (image, labels) if size is None else (resize_image(image, size), resize_labels(labels, size))


def open_scene(pair: Pair) -> Scene:
    """Index the scene's mask, or recall its index, which is kept under the hash of the mask's content."""
    try:
        digest = hashlib.sha256(pair.mask.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {pair.mask}: {error.strerror}. Restore it from the download.") from error
    cached = cache_folder() / f"deepglobe-{INDEX_VERSION}" / f"{digest}.zip"
    with suppress(OSError, KeyError, ValueError, zipfile.BadZipFile):
        return _make_scene(pair, cached.read_bytes())
    index = _index_mask(read_image(pair.mask))
    with suppress(OSError), atomic_write(cached) as partial:  # A read-only cache costs only time.
        partial.write_bytes(index)
    return _make_scene(pair, index)


def _make_scene(pair: Pair, index: bytes) -> Scene:
    with zipfile.ZipFile(io.BytesIO(index)) as archive:
        summary = json.loads(archive.read("summary"))
    return Scene(pair, tuple(summary["shape"]), summary["tiles"], index)


def _index_mask(mask: np.ndarray) -> bytes:
    colours = _code_colours(mask)
    class_codes = dict(zip(CLASSES, _code_colours(np.array([*COLOURS.values()], np.uint8)), strict=True))
    tiles: dict[str, list[str]] = {}
    index = io.BytesIO()
    with zipfile.ZipFile(index, "w", zipfile.ZIP_DEFLATED) as archive:
        for tile in (f"{row}{column}" for row in range(GRID) for column in range(GRID)):
            codes = _cut(colours, tile)
            if codes.size == 0 or codes.min() == codes.max():
                continue
            counts = [np.count_nonzero(codes == code) for code in range(8)]
            classes = [name for name, code in class_codes.items() if counts[code]]
            if classes and min(count for count in counts if count) > RAREST_SHARE * codes.size:
                label_of = np.zeros(8, np.uint8)  # Unknown land is background, as in the prepared folders.
                label_of[[class_codes[name] for name in classes]] = range(1, len(classes) + 1)
                tiles[tile] = classes
                archive.writestr(tile, label_of.take(codes).tobytes())
        archive.writestr("summary", json.dumps({"shape": colours.shape, "tiles": tiles}))
    return index.getvalue()


def _code_colours(rgb: np.ndarray) -> np.ndarray:
    """…×3 → …, from 0 to 7: one bit a channel, thresholded at 128 as the data set's authors advise."""
    bits = (rgb >= 128).view(np.uint8)
    return bits[..., 0] * 4 + bits[..., 1] * 2 + bits[..., 2]


def _cut(scene: np.ndarray, tile: str) -> np.ndarray:
    (height, width), (row, column) = scene.shape[:2], map(int, tile)
    return scene[
        row * height // GRID : (row + 1) * height // GRID, column * width // GRID : (column + 1) * width // GRID
    ]


@functools.lru_cache(maxsize=CACHED_SCENES)
def _cut_tile_images(scene: Scene) -> dict[str, np.ndarray]:
    image = read_image(scene.pair.image)
    check_same_shape(image.shape, scene.shape, scene.pair.image, scene.pair.mask)
    return {tile: _cut(image, tile).copy() for tile in scene.tiles}


# Threads that want tiles of one scene wait for one decoding. A forked worker must not inherit a held lock.
_decoding: dict[Pair, threading.Lock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_decoding.clear)
