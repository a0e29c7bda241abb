"""Capture cards that repeat or skip pictures, because their clock is not the source's.

The timestamps of such a clip look perfect. These are guesses at the source's clock; the flashes decide.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rig.arrays import Flags, Floats, Ints
from rig.sync.timing.frame_clock import FrameClock
from rig.sync.timing.steady_cadence import steady_cadences

_SOURCE_RATES_HZ = np.array([15, 20, 24000 / 1001, 24, 25, 30000 / 1001, 30, 48, 50, 60000 / 1001, 60])
# 60 against 59.94 fps slips once in 1000 frames; two crystals move that by up to a fifth.
_SLIP_FRAMES = (800, 1260)
# Less change than this, in grey levels per cell, is no motion to judge by.
_LEAST_MOTION = 0.005
# More repeats than this are a cadence, which vouches for each of them.
_STEADY_SHARE = 0.02
# Stillness is the logarithm of how much less a frame changes than its neighbours do.
_MOST_STILLNESS, _CERTAIN_STILLNESS = 3.0, 30.0


@dataclass(frozen=True)
class Cadence:
    source: FrameClock
    # Repeats count 1 and skips -1.
    slips: int
    has_unplaced_repeat: bool = False

    def explains(self, card: FrameClock, drift: float) -> bool:
        """Whether two free-running clocks would slip this often. If not, something added or lost the frames."""
        expected = len(card.times_s) * (1 - card.period_s / (self.source.period_s * (1 + drift)))
        if self.slips == 0:
            return abs(expected) < 0.85
        return 0.3 <= expected / self.slips <= 1.15 + 1.2 / abs(self.slips)

    def is_doubtful(self, card: FrameClock, vouched: range, jumps: Callable[[], Floats]) -> bool:
        """The flashes vouch for how many slips lie between them, but not for where, nor for any further out."""
        excess = self.source.period_s / card.period_s - 1
        steps = np.diff(self.source.times_s) / self.source.period_s - np.diff(card.times_s) / card.period_s
        known, frames = np.flatnonzero(np.abs(steps) > 0.5) + 1, np.arange(len(card.times_s))
        if abs(excess) > 0.002 or len(known) > 1:
            return self.has_unplaced_repeat  # Several vouch for each other, by their rhythm.
        likeness = -np.sign(excess) * jumps()
        is_due = (frames < vouched.start) | (frames >= vouched.stop)
        for frame in known:
            is_due &= np.abs(frames - frame) >= _SLIP_FRAMES[0]
            has_rival = (np.abs(np.delete(likeness, frame) - 1) < 0.28).any()
            if likeness[frame] < 0.3 or (has_rival and not likeness[frame] > 0.7):
                return True
        return bool((likeness[is_due] > 0.55).any() or np.isnan(likeness[is_due]).sum() > 8 + 0.2 * is_due.sum())


def has_neighbouring_rate(clock: FrameClock) -> bool:
    """Whether the source could be 0.1 % faster or slower than the stamps say, as 59.94 is to 60."""
    return bool((np.abs(np.abs(_SOURCE_RATES_HZ * clock.period_s - 1) - 0.001) < 0.0004).any())


def from_repeats(card: FrameClock, repeats: Flags) -> Iterator[Cadence]:
    if repeats.mean() <= _STEADY_SHARE:
        yield from _cadences(card, repeats.astype(int))
    else:
        yield from (one for one in _steady(card, _CERTAIN_STILLNESS * repeats) if one.source.repeats[repeats].all())


def from_changes(card: FrameClock, changes: Floats) -> Iterator[Cadence]:
    """`changes` has a row per frame and a column per region of the picture. Likeliest guess first."""
    pace, novelty = _pace(changes), changes.mean(axis=1)
    level = np.log(novelty + 1e-4)
    yield from _steady(card, np.clip(_neighbours(level, 6).mean(axis=1) - level, -_MOST_STILLNESS, _MOST_STILLNESS))

    around = _neighbours(novelty, 3)
    # Hands slow down and speed up too, but not within a single frame. A light that blinks changes far more.
    is_abrupt = (np.abs(_neighbours(pace, 2) - 1) < 0.42).all(axis=1)
    quietest = around[:, 1:5].min(axis=1)
    is_lone_repeat = (np.abs(_neighbours(pace, 1) - 1) < 0.42).all(axis=1) & (pace < 0.16)
    is_dead_still = (novelty < 0.03 * quietest) & (quietest > 2 * _LEAST_MOTION)
    is_jump = is_abrupt & (pace > 1.9) & (novelty < 3 * np.median(around, axis=1))
    guesses: list[Flags | Ints] = [
        (novelty == 0) & (quietest > 0),
        is_lone_repeat,
        is_lone_repeat | is_dead_still,
        _in_rhythm(is_lone_repeat | is_dead_still, -np.log(novelty + 1e-6), np.log(2.5)),
        -_in_rhythm(is_jump, np.log(novelty + 1e-6), np.log(1.35)).astype(int),
        -(is_jump & (is_jump.sum() == 1)).astype(int),
        np.zeros(len(pace), int),
    ]
    tried: list[Ints] = []
    for guess in guesses:
        slips = np.concatenate([[0], guess[1:]]).astype(int)
        if np.abs(slips).mean() <= _STEADY_SHARE and not any(np.array_equal(slips, earlier) for earlier in tried):
            tried.append(slips)
            yield from _cadences(card, slips)


def from_lurches(card: FrameClock, jumps: Floats, changes: Floats) -> Iterator[Cadence]:
    """`jumps` is as `rig.sync.timing.lurches` measures them."""
    pace, novelty = _pace(changes), changes.mean(axis=1)
    beside = _neighbours(novelty, 1)
    is_dip = (novelty < 0.15 * beside.min(axis=1)) & (beside.min(axis=1) > _LEAST_MOTION)
    for sign, is_alike, is_suspect in (
        (1, novelty < 0.5 * beside.mean(axis=1), pace < 0.16),
        (-1, novelty > 1.3 * beside.mean(axis=1), pace > 1.9),
    ):
        likeness = np.nan_to_num(-sign * jumps)
        is_evident = is_alike & (np.abs(likeness - 1) < 0.28)
        # With no rhythm to vouch for it, a slip must have no rival, not even where jumps could not be measured.
        has_no_rival = not (is_suspect & np.isnan(jumps)).any()
        is_alone = is_evident & (likeness > np.sort(likeness)[-2] + 0.3) & has_no_rival
        is_sure = is_dip & (likeness > 0.3) & (sign > 0) & has_no_rival
        for slips in (_in_rhythm(is_evident, likeness, 0.35), is_alone, is_sure & (is_sure.sum() == 1)):
            if slips.any():
                yield from _cadences(card, sign * slips.astype(int))


def _steady(card: FrameClock, stillness: Floats) -> Iterator[Cadence]:
    ticks, ratios = _ticks(card), _SOURCE_RATES_HZ * card.period_s
    for pictures in steady_cadences(ticks, stillness, ratios[(ratios > 0.2) & (ratios < 1 - _STEADY_SHARE)]):
        period_s = card.period_s / pictures.ratio
        source = FrameClock(card.times_s[0] + pictures.numbers * period_s, period_s)
        yield Cadence(source, round(ticks[-1] - pictures.numbers[-1]), pictures.is_doubtful)


def _ticks(card: FrameClock) -> Floats:
    return np.asarray(np.round((card.times_s - card.times_s[0]) / card.period_s))


def _neighbours(values: Floats, reach: int) -> Floats:
    return np.delete(sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1), reach, axis=1)


def _pace(changes: Floats) -> Floats:
    """Motion in each frame against its neighbours': 0 for a repeat, 2 after a skip, NaN where nothing moves.

    Regions count by how steadily they change, which leaves blinking lights out.
    """
    total, weights = np.zeros((2, len(changes)))
    for region in changes.T:
        around = np.sort(_neighbours(region, 3), axis=1)
        usual = (around[:, 2] + around[:, 3]) / 2 + 1e-9
        weight = around[:, 1] * (around[:, 1] / (around[:, 4] + 1e-9)) ** 2
        total += weight * np.minimum(region / usual, 2.6)
        weights += weight
    return np.asarray(total / np.where(weights > _LEAST_MOTION * changes.shape[1], weights, np.nan))


def _cadences(card: FrameClock, slips: Ints) -> Iterator[Cadence]:
    """For a source whose rate is so near the card's that it slips only now and then."""
    ticks = _ticks(card)
    pictures = ticks - np.cumsum(slips)
    slope, intercept = np.polyfit(ticks, pictures, 1)
    stray = pictures - slope * ticks - intercept
    if np.ptp(stray) > 1.1 + 2 / max(1, int(np.abs(slips).sum())):
        return  # Two steady clocks never stray further than a picture.
    rate_hz = slope / card.period_s
    mismatch = np.abs(_SOURCE_RATES_HZ / rate_hz - 1)
    for index in np.argsort(mismatch):
        is_the_card = not slips.any() and mismatch[index] < 0.0004
        if mismatch[index] < 0.0013 + 1.5 / pictures[-1] and not is_the_card:
            period_s = float(1 / _SOURCE_RATES_HZ[index])
            yield Cadence(FrameClock(card.times_s[0] + pictures * period_s, period_s), int(slips.sum()))


def _in_rhythm(is_evident: Flags, prominence: Floats, least_lead: float) -> Flags:
    """Slips come evenly, so two evident ones say where to look for the rest. Empty unless each is found there."""
    evident, slips = np.flatnonzero(is_evident), np.zeros(len(is_evident), bool)
    best: Floats = np.empty(0)
    best_support = 1
    for first, second in combinations(evident[:: len(evident) // 40 + 1], 2):
        for cycles in range(-(-(second - first) // _SLIP_FRAMES[1]), (second - first) // _SLIP_FRAMES[0] + 1):
            spacing = (second - first) / cycles
            due = np.arange(first % spacing, len(slips) - 1, spacing)
            support = sum(np.abs(evident - frame).min() < 1.5 for frame in due)
            if support > best_support:
                best, best_support = due, support
    for frame in np.round(best).astype(int):
        near = np.arange(max(1, frame - 2), min(len(slips), frame + 3))
        runner_up, top = near[np.argsort(prominence[near])[-2:]]
        if is_evident[near].any():
            slips[near[is_evident[near].argmax()]] = True
        elif abs(top - frame) <= 1 and prominence[top] - prominence[runner_up] > least_lead:
            slips[top] = True
        else:
            return np.zeros_like(slips)
    return slips
