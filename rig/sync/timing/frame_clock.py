"""When each frame was exposed by the clip's own clock, up to an offset and a drift."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rig.arrays import Flags, Floats
from rig.errors import MediaError
from rig.media.clip import Clip

# Two ordinary crystals differ by no more than this.
ASSUMED_DRIFT = 100e-6
_FEWEST_FRAMES = 16
_WANDER_KNOT_S = 120.0
# A recorder gives a stream up after this long without a frame.
_LONGEST_DELAY_S = 3.0


@dataclass(frozen=True)
class FrameClock:
    times_s: Floats
    period_s: float
    # How far a single frame may be from `times_s`, and this clock's rate from the shared clock's.
    frame_error_s: float = 0.0
    drift_limit: float = ASSUMED_DRIFT
    # The seconds in `times_s` for each second of the timestamps. It is 1 unless the stated rate proved wrong.
    scale: float = 1.0

    @property
    def repeats(self) -> Flags:
        return np.asarray(np.diff(self.times_s, prepend=-np.inf) == 0)

    def holding(self, repeats: Flags) -> FrameClock:
        """A picture that stays, as when a source freezes, keeps the time of its exposure."""
        originals = np.maximum.accumulate(np.where(repeats, 0, np.arange(len(repeats))))
        return replace(self, times_s=self.times_s[originals])

    def scaled(self, factor: float, about_s: float, drift_limit: float) -> FrameClock:
        """The same frames, further apart by `factor`. A frame at `about_s` keeps its time."""
        times_s = about_s + (self.times_s - about_s) * factor
        return FrameClock(
            times_s, self.period_s * factor, self.frame_error_s * factor, drift_limit, self.scale * factor
        )

    def frames_between(self, start_s: float, end_s: float) -> range:
        return range(*np.searchsorted(self.times_s, [start_s, end_s]))


def clocks_of(clip: Clip) -> list[FrameClock]:
    """The steady clock if there is one, and the stamps themselves unless they are only that clock rounded."""
    pts_s, tick_s = clip.pts_s, float(clip.time_base)
    if np.count_nonzero(np.diff(pts_s)) < _FEWEST_FRAMES:
        raise MediaError(f"The clip ends early: it has only {len(clip)} frames. Check the camera.")
    stamped, steady = _as_stamped(pts_s, tick_s), _regular(pts_s)
    if steady is None:
        return [stamped]
    rounding_s = max(1.5 * stamped.frame_error_s, 1e-4)
    return [steady] if np.abs(steady.times_s - pts_s).max() <= rounding_s else [steady, stamped]


def _as_stamped(pts_s: Floats, tick_s: float) -> FrameClock:
    """Takes the timestamps at their word, as a variable frame rate requires."""
    steps_s = np.diff(pts_s)
    period_s = float(np.median(steps_s[steps_s > 0]))
    return FrameClock(pts_s, period_s, frame_error_s=tick_s / 2 if tick_s < period_s / 2 else 0.0)


def _regular(pts_s: Floats) -> FrameClock | None:
    """The steady clock behind rounded or jittered timestamps with gaps, or None if there is none."""
    elapsed_s = pts_s - pts_s[0]
    steps_s = np.diff(elapsed_s)
    typical_s = np.median(steps_s)
    ordinary = np.abs(steps_s - typical_s) < 0.5 * typical_s
    if not ordinary.any():
        return None
    period_s = float(steps_s[ordinary].mean())
    # The phase of each frame's neighbourhood follows the lattice even where one stamp is far off.
    turns = np.exp(2j * np.pi * elapsed_s / period_s)
    phase = np.unwrap(np.angle(np.convolve(turns, np.ones(15), "same"))) / (2 * np.pi)
    ticks = np.round(elapsed_s / period_s - phase)
    if (np.diff(ticks) < 1).any():
        return None
    period_s, start_s = np.polyfit(ticks, elapsed_s, 1)
    times_s = start_s + period_s * ticks
    times_s += _wander(times_s, elapsed_s - times_s)
    scatter_s = elapsed_s - times_s
    if np.abs(scatter_s).max() > 0.5 * period_s:
        return None
    rate_error = 4 * scatter_s.std() / (times_s.std() * np.sqrt(len(times_s)))
    return FrameClock(times_s + pts_s[0], float(period_s), drift_limit=ASSUMED_DRIFT + float(rate_error))


def _wander(times_s: Floats, scatter_s: Floats) -> Floats:
    """Over many minutes a host's clock is slewed against the camera's; its stamps show by how much."""
    pieces = int(times_s[-1] / _WANDER_KNOT_S)
    if pieces < 3:
        return np.zeros_like(times_s)
    knots_s = [piece.mean() for piece in np.array_split(times_s, pieces)]
    return np.asarray(np.interp(times_s, knots_s, [piece.mean() for piece in np.array_split(scatter_s, pieces)]))


def without_delays(arrivals_s: Floats) -> Floats:
    """Timestamps for frames that were stamped as they arrived. A frame can be late, but never early.

    Frames that came late and were then caught up are put back on the camera's steady clock, while a delay that
    lasts is a lost frame. If the camera keeps no steady clock, the stamps are given back as they are.
    """
    count = len(arrivals_s)
    if count < _FEWEST_FRAMES:
        return arrivals_s
    reach = min(count // 2, _FEWEST_FRAMES)
    period_s, numbers = float(np.median(arrivals_s[reach:] - arrivals_s[:-reach])) / reach, np.arange(count)
    for _ in range(3):
        delays_s = arrivals_s - period_s * numbers
        ahead = max(1, min(round(_LONGEST_DELAY_S / period_s), count))
        least_s = sliding_window_view(np.pad(delays_s, (0, ahead - 1), "edge"), ahead).min(axis=1)
        ticks = numbers + np.cumsum(np.maximum(0, np.round(np.diff(least_s, prepend=least_s[0]) / period_s)))
        is_prompt = delays_s - least_s <= np.median(delays_s - least_s)
        period_s, start_s = np.polyfit(ticks[is_prompt], arrivals_s[is_prompt], 1)
    steady_s = start_s + period_s * ticks
    slack_s = period_s / 5
    if np.mean(np.abs(arrivals_s - steady_s) < slack_s) < 0.5:
        return arrivals_s
    # Some of the scatter is kept, since it tells how well the clock's rate is known.
    return np.asarray(np.clip(arrivals_s, steady_s - slack_s, steady_s + slack_s))
