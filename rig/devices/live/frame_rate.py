"""The rate at which a source really delivers frames. Drivers and streams state rates that they do not keep."""

from collections import deque

import numpy as np

from rig.devices.frame_log import dropped_before

_RECENT_FRAMES = 150
# Frames that are shown earlier may still be on their way.
_REORDERED_FRAMES = 8
_FEWEST_STEPS = 6
_SHORTEST_SPAN_S = 0.25
# Lets 29.97 pass for 30, and not 24 for 25.
_TOLERANCE = 0.02


class RateMeter:
    def __init__(self, may_reorder: bool) -> None:
        self.drops = 0
        self._pts_s: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._unsettled = _REORDERED_FRAMES if may_reorder else 0
        self._counted_until_s = -np.inf
        # None until enough frames have come.
        self.fps: float | None = None
        self._uncertainty = 0.0

    def add(self, pts_s: float) -> None:
        self._pts_s.append(pts_s)

    def update(self, counts_drops: bool) -> None:
        pts_s = np.sort(self._pts_s)[: max(0, len(self._pts_s) - self._unsettled)]
        if len(pts_s) <= _FEWEST_STEPS or (len(self._pts_s) < _RECENT_FRAMES and np.ptp(pts_s) < _SHORTEST_SPAN_S):
            return
        dropped = dropped_before(pts_s) * counts_drops
        self.drops += int(dropped[pts_s > self._counted_until_s].sum())
        self._counted_until_s = pts_s[-1]
        ticks = np.cumsum(1 + dropped)
        period_s, start_s = np.polyfit(ticks, pts_s, 1)
        if period_s > 0:
            self.fps = float(1 / period_s)
            self._uncertainty = float(2 * np.ptp(pts_s - start_s - period_s * ticks) / np.ptp(pts_s))

    def differs_from(self, fps: float | None) -> bool:
        """Only by more than the timestamps' jitter can explain."""
        return bool(fps and self.fps and abs(self.fps / fps - 1) > _TOLERANCE + self._uncertainty)
