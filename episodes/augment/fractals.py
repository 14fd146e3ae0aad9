"""Generated mixing pictures: the attractor of a few random affine maps, over coloured noise."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

BANK_SIZE = 256
SIDE = 256
POINTS = 2048
STEPS, SETTLING_STEPS = 120, 20
SMALLEST_COVER = 0.1


@dataclass(frozen=True)
class FractalBank:
    """Picture i depends on (bank_id, i) alone, and is made when it is first wanted."""

    bank_id: int = 0

    def __len__(self) -> int:
        return BANK_SIZE

    def __getitem__(self, index: int) -> np.ndarray:
        return draw_fractal(self.bank_id, range(BANK_SIZE)[index])


@lru_cache(BANK_SIZE)
def draw_fractal(bank_id: int, index: int) -> np.ndarray:
    """SIDE×SIDE×3 uint8, read-only because threads share it."""
    random = np.random.default_rng([bank_id, index])
    hits, colour = _draw_attractor(random)
    opacity = np.sqrt(np.log1p(hits) / np.log1p(hits.max()))
    planes = _stretch(opacity * colour + (1 - opacity) * _draw_background(random) / 2)
    picture = np.stack(list((planes * 255).round().astype(np.uint8)), axis=-1).reshape(SIDE, SIDE, 3)
    picture.flags.writeable = False
    return picture


def _draw_attractor(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """How often each pixel is visited [SIDE²], and its visitors' mean colour [3, SIDE²]."""
    while True:
        pixels, choices = _walk(random)
        hits = np.bincount(pixels, minlength=SIDE**2)[: SIDE**2].astype(np.float32)
        if np.count_nonzero(hits) >= SMALLEST_COVER * SIDE**2:
            break
    sums = np.empty((3, SIDE**2), np.float32)
    for channel, map_colours in enumerate(random.random((3, choices.max() + 1))):
        trail, previous = (map_colours / 2).take(choices), 0.5
        for colours in trail:
            colours += previous / 2
            previous = colours
        sums[channel] = np.bincount(pixels, trail[SETTLING_STEPS:].ravel(), SIDE**2)[: SIDE**2]
    return hits, sums / np.maximum(hits, 1)


def _walk(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The pixel of every settled visit (SIDE² if out of view), and the map [STEPS, POINTS] taken at each step."""
    count = random.integers(2, 5, endpoint=True)
    first, second = random.uniform(0.3, 0.85, (2, count)) * random.choice([-1, 1], (2, count))
    before, after = np.exp(2j * np.pi * random.random((2, count)))
    # With points as complex numbers, rotation · diag(first, second) · rotation is p → direct·p + mirrored·conj(p).
    direct, mirrored = after * (first + second) / 2 * before, after * (first - second) / 2 * before.conj()
    maps = np.array([direct, mirrored, _draw_square_points(count, random)], np.complex64)
    areas = np.abs(first * second)
    draws = random.random((STEPS, POINTS), np.float32)
    bounds = (areas.cumsum()[:-1] / areas.sum()).astype(np.float32)
    choices = (draws >= bounds[:, None, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)

    path, points = np.empty((STEPS, POINTS), np.complex64), _draw_square_points(POINTS, random)
    for step, chosen in enumerate(choices):
        direct, mirrored, shift = maps.take(chosen, axis=1)
        points = path[step] = direct * points + mirrored * points.conj() + shift
    settled = path[SETTLING_STEPS:].ravel()
    column, row = np.floor(_stretch_to_percentiles(np.stack([settled.real, settled.imag])) * SIDE)
    in_view = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < SIDE)
    return np.where(in_view, row * SIDE + column, SIDE**2).astype(np.intp), choices


def _draw_square_points(count: int | np.integer, random: np.random.Generator) -> np.ndarray:
    return random.uniform(-1, 1, 2 * count).astype(np.float32).view(np.complex64)


def _draw_background(random: np.random.Generator) -> np.ndarray:
    """[3, SIDE²]. White noise has a white spectrum, so the spectrum is drawn directly."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE)).astype(np.float32)
    frequency[0, 0] = np.inf
    white = random.standard_normal((3, *frequency.shape, 2), np.float32).view(np.complex64)[..., 0]
    planes = np.fft.irfft2(white * frequency ** -random.uniform(1, 2)).reshape(3, -1)
    return _stretch(np.einsum("ij,jk->ik", random.standard_normal((3, 3), np.float32), planes))


def _stretch(rows: np.ndarray) -> np.ndarray:
    return _stretch_to_percentiles(rows).clip(0, 1)


def _stretch_to_percentiles(rows: np.ndarray) -> np.ndarray:
    """Map each row's 1st to 99th percentile onto [0, 1]."""
    # A sample is precise enough. Its stride is prime, so that it favours no column and no point.
    sample = np.sort(rows[:, ::7])
    tail = sample.shape[1] // 100
    low, high = sample[:, tail, None], sample[:, -1 - tail, None]
    return (rows - low) / np.maximum(high - low, 1e-12)
