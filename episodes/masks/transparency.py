"""Masks that were painted on a transparent layer."""

import numpy as np

from episodes.images.intensity import sample_evenly
from episodes.masks.arrays import count_keys, find_flat_pixels, sample_tiles
from episodes.masks.colours import pack, unpack

# Fainter alpha is haze that an eraser or a filter left.
_FAINTEST_PAINT = 16
# Anti-aliasing makes at least five levels of alpha.
_MOST_HARD_LEVELS = 4
_FEWEST_FLAT_PIXELS = 16
_STAND_INS = (0xFF00FF, 0x00FFFF, 0xFFFF00, 0x00FF00, 0x0000FF, 0xFF0000, 0x8000FF, 0x00FF80)


def find_visible(alpha: np.ndarray) -> tuple[np.ndarray, bool]:
    """Where there is paint, however translucent, and whether its edges are soft."""
    levels = count_keys(alpha)
    faintest = max(levels)
    is_soft = len(levels) > _MOST_HARD_LEVELS
    # With nothing fully transparent, the faintest part is the canvas.
    if 0 in levels and len(levels) > 2:
        paints = _find_flat_levels(sample_tiles(alpha)) if is_soft else levels
        faintest = min((level for level in paints if level >= _FAINTEST_PAINT), default=faintest)
    return alpha > faintest // 2, is_soft


def is_cut_out(paint: np.ndarray, visible: np.ndarray) -> bool:
    """Whether what is visible has the many colours of a photograph."""
    shown = sample_evenly(paint)[sample_evenly(visible)]
    counts = sorted(count_keys(pack(shown) if paint.ndim == 3 else shown).values())
    return len(counts) > 16 and sum(counts[-8:]) < sum(counts) / 2


def choose_stand_in(colours: np.ndarray) -> int:
    """A packed colour for the transparent pixels, as unlike the H×W×3 paints as can be."""
    paints = unpack(np.array(list(count_keys(pack(sample_tiles(colours))))))
    return max(_STAND_INS, key=lambda colour: np.abs(paints - unpack(colour)).max(axis=1).min())


def _find_flat_levels(alpha: np.ndarray) -> list[int]:
    """The levels that fill regions, unlike those of a soft edge."""
    totals, flat = count_keys(alpha), count_keys(alpha[find_flat_pixels(alpha)])
    return [level for level, count in flat.items() if count >= max(_FEWEST_FLAT_PIXELS, totals[level] / 2)]
