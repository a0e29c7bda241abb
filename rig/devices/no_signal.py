"""Capture devices send frames at full rate even with no signal. This tells such pictures from real ones."""

import numpy as np

from rig.arrays import Pixels

# Colour bars, left to right, as which of red, green and blue are lit.
_BARS = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]
_FLAT_LEVELS = 3


def shows_no_signal(rgb: Pixels) -> bool:
    return _is_flat(rgb) or _is_colour_bars(rgb)


def _is_flat(rgb: Pixels) -> bool:
    """One colour throughout. A real picture, however dark or plain, has something in it."""
    low, high = np.percentile(rgb[::2, ::2].reshape(-1, 3), [0.02, 99.98], axis=0)
    return bool((high - low).max() <= _FLAT_LEVELS)


def _is_colour_bars(rgb: Pixels) -> bool:
    # The median over the upper rows looks past a caption, and above the extra bands of SMPTE's pattern.
    lit = np.median(rgb[: len(rgb) * 2 // 3], axis=0) > 110
    starts = np.flatnonzero(np.diff(lit, axis=0, prepend=~lit[:1]).any(axis=1))
    wide = starts[np.diff(starts, append=len(lit)) > len(lit) / 16]
    colours = [tuple(lit[start]) for start in wide]
    return any(colours[first : first + 6] == _BARS[1:] for first in range(3))
