"""One brightness per frame from the cells around the LED, and which frames show it unobstructed."""

from dataclasses import dataclass

import numpy as np

from rig.arrays import Flags, Floats, Ints
from rig.sync.detect.search import Patch, Pattern
from rig.sync.flashes import Edges, FlashLog
from rig.sync.timing.frame_clock import FrameClock


@dataclass(frozen=True)
class Trace:
    """The frames of one burst in which the LED is in plain view."""

    frames: Ints
    times_s: Floats
    # About 0 for off and 1 for on.
    brightness: Floats
    previous_brightness: Floats
    # The surroundings' brightness on the same scale, which shows flicker and changes of gain.
    ambient: Floats
    rough_lag_s: float
    score: float
    # The LED's strength in grey levels, and the scatter of `brightness` while it holds steady.
    glow_levels: float
    grain: float


def trace_of(patch: Patch, log: FlashLog, burst: Edges, clock: FrameClock, near_lag_s: float) -> Trace | None:
    reach_s = 4 * clock.period_s
    pattern = Pattern(log, burst, clock, patch.frames, (near_lag_s - reach_s, near_lag_s + reach_s))
    scores = pattern.correlate(patch.cells)
    best_lag = int((np.maximum(scores[:, : patch.luma_cells], 0) ** 4).sum(axis=1).argmax())
    if np.abs(scores).max() > 1.3 * scores[best_lag, : patch.luma_cells].max():
        best_lag = int(np.abs(scores).max(axis=1).argmax())  # Only its colour shows.
    lag_s = float(pattern.lags_s[best_lag])
    match = scores[best_lag]
    rough = patch.cells @ (np.sign(match) * (np.abs(match) >= 0.8 * np.abs(match).max()))
    score = float(pattern.correlate(rough[:, None].astype(np.float32))[best_lag, 0])

    frames = np.array(patch.frames)
    times_s = clock.times_s[frames]
    lit = log.lit_share(times_s + lag_s, clock.period_s)
    margin_s = 3 * clock.period_s
    within = (times_s + lag_s > burst.start_s - margin_s) & (times_s + lag_s < burst.end_s + margin_s)
    state_frames = float(np.median(np.diff(burst.times_s))) / float(np.diff(times_s).mean())
    following = within & _follows(rough, pattern.steps[best_lag], max(4, round(2 * state_frames)))
    on, off = following & (lit > 0.85), following & (lit < 0.1)
    if min(on.sum(), off.sum()) < 3:
        return None

    dark = np.median(patch.cells[off], axis=0)
    glow = np.median(patch.cells[on], axis=0) - dark
    cells = patch.cells - dark
    unsteadiness = np.median(np.abs(np.concatenate([cells[off], cells[on] - glow])), axis=0) + 0.7
    lit_cells = (np.abs(match) >= 0.5 * np.abs(match).max()) & (np.abs(glow) >= 0.1 * np.abs(glow).max())
    # Codecs let small changes and colour trail behind, so strong luma cells count most.
    weights = glow * np.abs(glow) ** 1.5 * lit_cells / np.sqrt(unsteadiness)
    weights[patch.luma_cells :] *= 0.2
    if weights @ glow <= 0:
        return None
    weights /= weights @ glow
    brightness = cells @ weights
    ambient = (patch.ambient - patch.ambient[off].mean()) * np.abs(weights[: patch.luma_cells]).sum()
    if ambient[on].mean() > 0.25:
        ambient = np.zeros(len(ambient))  # The light fills the room, so nothing unlit is left to compare with.

    usable = within & ~clock.repeats[frames]
    usable &= ~_obstructed(cells, brightness, ambient, np.abs(weights), glow, following)
    usable &= ~_missed_flashes(brightness, times_s + lag_s, burst, clock.period_s)
    if usable.sum() < 8:
        return None
    previous = np.concatenate([brightness[:1], brightness[:-1]])
    grain = 1.48 * float(np.median(np.abs(np.concatenate([brightness[off], brightness[on] - 1]))))
    return Trace(
        frames=frames[usable],
        times_s=times_s[usable],
        brightness=brightness[usable],
        previous_brightness=previous[usable],
        ambient=ambient[usable],
        rough_lag_s=lag_s,
        score=score,
        glow_levels=float(np.abs(glow).max()),
        grain=grain,
    )


def _follows(brightness: Floats, expected_steps: Floats, half_window: int) -> Flags:
    """Frames around which the brightness steps with the code."""
    steps = np.diff(brightness)

    def around(values: Floats) -> Floats:
        return np.convolve(values, np.ones(2 * half_window))[half_window - 1 :][: len(brightness)]

    agreement = around(steps * expected_steps) / np.sqrt(around(steps**2) * around(expected_steps**2) + 1e-9)
    return np.asarray(agreement > 0.55)


def _obstructed(
    cells: Floats, brightness: Floats, ambient: Floats, weights: Floats, glow: Floats, following: Flags
) -> Flags:
    """Frames that look like no mixture of lit and dark: something passes in front of the LED."""
    level = np.clip(brightness, 0, 1)
    looks = np.stack([np.ones_like(level), level, level**2, level**3, ambient], axis=1)
    counted = weights > 0
    emphasis = np.sqrt(weights[counted]) / np.sqrt(weights[counted]).sum()
    # An LED is half lit for a frame or two. What stays half bright for longer is a hand.
    idle = (np.abs(level[1:] - 0.5) < 0.35) & (np.abs(np.diff(level)) < 0.05)
    stuck = np.convolve(idle[1:] & idle[:-1], np.ones(3)) > 0
    trusted = following & ~stuck
    for _ in range(2):
        gram = looks[trusted].T @ looks[trusted] + 1e-4 * np.eye(looks.shape[1])
        usual = looks @ np.linalg.solve(gram, looks[trusted].T @ cells[trusted][:, counted])
        strangeness = np.sqrt((cells[:, counted] - usual) ** 2 @ emphasis)
        limit = 3 * np.median(strangeness[following]) + 0.05 * np.abs(glow[counted]) @ emphasis
        strange = stuck | (strangeness > limit) | (np.abs(brightness - 0.5) > 0.9)
        trusted = following & ~strange
    return np.convolve(strange, np.ones(3), "same") > 0


def _missed_flashes(brightness: Floats, times_s: Floats, burst: Edges, period_s: float) -> Flags:
    """Frames around flashes that do not show at all. Their neighbours may be half hidden, so they go too."""
    hidden = np.zeros(len(times_s), bool)
    edges_s = np.concatenate([[-np.inf] * 2, burst.times_s, [np.inf] * 3])
    for edge in np.flatnonzero(burst.rising[:-1]) + 2:
        start_s, end_s = edges_s[edge], edges_s[edge + 1]
        first, stop = np.searchsorted(times_s, [start_s - period_s / 2, end_s + period_s / 2])
        surely_filmed = ((times_s[first:stop] > start_s) & (times_s[first:stop] < end_s)).any()
        if surely_filmed and end_s - start_s > period_s and brightness[first:stop].max() < 0.4:
            hidden |= (times_s > edges_s[edge - 2] - period_s) & (times_s < edges_s[edge + 3] + period_s)
    return hidden
