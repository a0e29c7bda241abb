"""Single repeated or skipped pictures in slow motion, where no one frame differs much from the last.

Over a few frames, a cell at a moving edge brightens along a smooth curve. A skip shifts the rest of that curve
forward by a frame, and a repeat back. That shift outlasts the frame, as a codec's noise does not.
"""

from collections import deque

import cv2
import numpy as np

from rig.arrays import Floats
from rig.media.clip import Clip

_REACHES = (3, 4)
_CELLS = (80, 60)
# Grey levels a frame. Slower cells are mostly noise.
_LEAST_SLOPE = 0.25
_LARGEST_ERROR = 0.2


def lurches(clip: Clip) -> Floats:
    """By how many frames the motion jumps just before each frame: 1 for a skip, -1 for a repeat, NaN if unknown."""
    fits, longest = [_CurveFit(reach) for reach in _REACHES], max(_REACHES)
    recent: deque[Floats] = deque(maxlen=2 * longest)
    jumps = np.full(len(clip), np.nan)
    for number, picture in clip.pictures():
        small = cv2.resize(picture.planes()[0], (4 * _CELLS[0], 4 * _CELLS[1]), interpolation=cv2.INTER_AREA)
        coarse = cv2.resize(small.astype(np.float32), _CELLS, interpolation=cv2.INTER_AREA)
        cells = np.asarray(cv2.GaussianBlur(coarse, (0, 0), 1.5), np.float32)[::2, ::2].ravel()
        recent.append(cells - np.median(cells - recent[-1]) if recent else cells)  # Less any change of gain.
        if len(recent) == recent.maxlen:
            window = np.array(recent)
            estimates = [fit.jump(window[longest - fit.reach : longest + fit.reach]) for fit in fits]
            jumps[number + 1 - longest] = np.mean(estimates) if np.ptp(estimates) < 0.4 else np.nan
    return jumps


class _CurveFit:
    def __init__(self, reach: int) -> None:
        self.reach, at = reach, np.arange(-reach, reach) + 0.5
        terms = np.column_stack([np.ones_like(at), at, at**2, at > 0]).astype(np.float32)
        self._solution = np.linalg.pinv(terms)
        self._misses = np.eye(len(at), dtype=np.float32) - terms @ self._solution

    def jump(self, window: Floats) -> float:
        _, slope, _, step = self._solution @ window
        noise = ((self._misses @ window) ** 2).sum(axis=0) / (len(window) - 4)
        # A blinking light steps by far more than its slope, and has no say.
        moving = (np.abs(slope) > _LEAST_SLOPE) & (slope**2 > 4 * noise) & (np.abs(step) < 4 * np.abs(slope))
        weights = moving * slope / (noise + 0.05 + 0.02 * slope**2)
        information = weights @ slope
        return float(weights @ step / information) if information > _LARGEST_ERROR**-2 else np.nan
