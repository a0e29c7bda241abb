"""Names for the array types that cross module boundaries."""

from typing import Any

import numpy as np
import numpy.ma  # np.median loads it on first use, which can recurse without end if two threads do so at once.
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Flags = NDArray[np.bool_]
type Pixels = NDArray[np.uint8]
