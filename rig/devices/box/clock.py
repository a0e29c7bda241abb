"""Mapping the box's clock, whose resonator may be 0.5 % off, onto the take clock."""

from collections import deque

import numpy as np

from rig.arrays import Floats

_WRAP_US = 2**32
# Long enough for a precise rate, short enough that warming up does not bend it.
_MEMORY_S = 30.0
_JUMP_S = 0.25


class BoxClock:
    def __init__(self) -> None:
        self._pings: deque[tuple[float, float, float]] = deque()
        self._latest_us: int | None = None

    def unwrap_s(self, reported_us: int) -> float:
        """The box counts microseconds in 32 bits, which wrap every 72 minutes."""
        latest_us = reported_us if self._latest_us is None else self._latest_us
        self._latest_us = latest_us + (reported_us - latest_us + _WRAP_US // 2) % _WRAP_US - _WRAP_US // 2
        return self._latest_us / 1e6

    def add_ping(self, sent_s: float, reported_us: int, answered_s: float) -> None:
        box_s = self.unwrap_s(reported_us)
        if self._pings and box_s - self._pings[-1][0] > 1.02 * (answered_s - self._pings[-1][1]) + _JUMP_S:
            self._pings.clear()  # The computer was suspended, and its clock stood still.
        self._pings.append((box_s, sent_s, answered_s))
        while self._pings[0][1] < answered_s - _MEMORY_S:
            self._pings.popleft()

    def __len__(self) -> int:
        return len(self._pings)

    def to_take_clock(self, box_times_s: Floats) -> tuple[Floats, float]:
        """A ping was heard after it was sent and before its answer came, and delays only widen that window.

        So the truth lies in the corridor between all sendings and all answers. This is the middle of that
        corridor, at the rate that makes it widest, and half of its width.
        """
        box_s, sent_s, answered_s = np.array(self._pings).T
        origin_s = box_s.mean()
        box_s = box_s - origin_s
        low, high = 0.98, 1.02
        for _ in range(40):
            rate = (low + high) / 2
            floor, ceiling = sent_s - rate * box_s, answered_s - rate * box_s
            low, high = (rate, high) if box_s[floor.argmax()] > box_s[ceiling.argmin()] else (low, rate)
        # That rate rests on three pings. The quickest of all give a steadier one where they agree with it.
        slack_s = (floor.max() - floor) + (ceiling - ceiling.min())
        quick = slack_s <= np.percentile(slack_s, 30)
        if np.ptp(box_s[quick]) > np.ptp(box_s) / 2:
            rate = np.polyfit(box_s[quick], (sent_s + answered_s)[quick] / 2, 1)[0]
        floor_s, ceiling_s = (sent_s - rate * box_s).max(), (answered_s - rate * box_s).min()
        return np.asarray((floor_s + ceiling_s) / 2 + rate * (box_times_s - origin_s)), abs(ceiling_s - floor_s) / 2
