"""Lenses and poses of several cameras, from a board. Takes arrays, and imports nothing from `rig`.

Lengths are millimetres. Geometry is OpenCV's: x_camera = R x_world + t, and the first pixel's centre is (0, 0).
"""

from typing import Any

import numpy as np
import numpy.ma  # NumPy loads these on first use, which can recurse without end if two threads do so at once.
import numpy.random
from numpy.typing import NDArray

type Array = NDArray[Any]


class CalibrationError(Exception):
    """The message names the cause and the remedy."""


def seen(points: Array) -> Array:
    """What was not seen is NaN throughout this package."""
    return np.asarray(~np.isnan(points[..., 0]))
