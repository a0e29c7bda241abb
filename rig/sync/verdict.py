"""From evidence to frame times, a bound on their error, and a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from rig.arrays import Flags, Floats
from rig.sync.cameras import KnownCameras
from rig.sync.evidence import (
    ONE_PLACE_ONLY,
    Anchor,
    AnchorPair,
    Doubt,
    Evidence,
    Glimpse,
    anchor_pairs,
    count_of_frames,
)
from rig.sync.timing.frame_clock import FrameClock
from rig.sync.timing.rates import WANDER_PPM, Rate, expected_rates
from rig.sync.timing.shutter import Readout

Verdict = Literal["pass", "coarse", "fail"]

# How far a warming crystal bends away from the straight line between two bursts.
_CURVATURE = 0.3e-6
# A slip well under a frame is no lost frame, so a clock somewhat worse than assumed may still pass.
_WORST_CRYSTAL = 250e-6
_ROUGH_LOG = "The log's times are too rough for this frame rate: they are only good to {:.1f} ms."
_TOO_VAGUE = "The light was too faint, or changed too seldom, to be timed finely. Bring it closer, and flash more."


@dataclass(frozen=True)
class ClipSync:
    """`time_s` is the middle of each stored frame's exposure. What was not measured is None."""

    path: Path
    verdict: Verdict
    reason: str | None
    pts_s: Floats
    time_s: Floats | None = None
    repeats: Flags | None = None
    error_bound_s: float | None = None
    rate: Rate | None = None
    glimpses: tuple[Glimpse, ...] = ()
    # The picture row that `time_s` holds for.
    row_px: float | None = None
    readout: Readout | None = None
    # Frames exposed in a second of the shared clock.
    rate_hz: float | None = None
    # What the timestamps say, if that proved wrong.
    stated_rate_hz: float | None = None

    @property
    def readout_s(self) -> float | None:
        """From the top row's exposure to the bottom row's; 0 for a global shutter."""
        return self.readout.duration_s if self.readout else None

    @property
    def offset_s(self) -> float | None:
        """Time minus timestamp, at the first frame."""
        return None if self.time_s is None else float(self.time_s[0] - self.pts_s[0])

    @property
    def drift_ppm(self) -> float | None:
        """Positive where the clip's clock runs slow."""
        return self.rate.drift_ppm if self.rate else None


def worst(verdicts: list[Verdict]) -> Verdict:
    return max(verdicts, key=["pass", "coarse", "fail"].index)


def judge(evidence: Mapping[str, Evidence], known: KnownCameras) -> dict[str, ClipSync]:
    """All clips of one take, by the camera names that `known` uses."""
    measured = {
        name: _rate(clip.anchors[0], clip.anchors[-1], clip.clock)
        for name, clip in evidence.items()
        if clip.clock and len(clip.anchors) > 1
    }
    expected = expected_rates(known.rates, measured)
    return {name: _judge_clip(clip, expected.get(name), known.readouts.get(name)) for name, clip in evidence.items()}


def shown_by(results: Mapping[str, ClipSync]) -> KnownCameras:
    """What the clips that passed say about their cameras."""
    passed = {name: clip for name, clip in results.items() if clip.verdict == "pass"}
    return KnownCameras(
        {name: clip.rate for name, clip in passed.items() if clip.rate},
        {name: clip.readout for name, clip in passed.items() if clip.readout},
    )


def _rate(first: Anchor, last: Anchor, clock: FrameClock) -> Rate:
    span_s = last.clip_time_s - first.clip_time_s
    error_s = 3 * float(np.hypot(first.sd_s, last.sd_s)) + 1e-4
    ratio = clock.scale * (1 + (last.lag_s - first.lag_s) / span_s)
    return Rate((ratio - 1) * 1e6, clock.scale * error_s / span_s * 1e6)


def _rates_of_whole_stretches(anchors: list[Anchor], clock: FrameClock) -> list[Rate]:
    """The rate over each run of bursts that are so close that no frame can be missing between them."""
    rates, first = [], anchors[0]
    for last, step in zip(anchors[1:], anchor_pairs(anchors), strict=True):
        if step.lost_frame_counts(clock.period_s, 0.0, clock.drift_limit) == range(1):
            rate = _rate(first, last, clock)
            rates.append(Rate(rate.drift_ppm, rate.error_ppm + WANDER_PPM))
        else:
            first = last
    return rates


def _judge_clip(evidence: Evidence, expected: Rate | None, known_readout: Readout | None) -> ClipSync:
    clock, anchors = evidence.clock, evidence.anchors
    if clock is None or not anchors:
        return ClipSync(evidence.path, "fail", evidence.failure, evidence.pts_s)
    steps = anchor_pairs(anchors)
    rates = _rates_of_whole_stretches(anchors, clock) + ([expected] if expected else [])
    best_rate = min(rates, key=lambda rate: rate.error_ppm, default=None)
    slips = [doubt for step in steps if (doubt := _slip_doubt(step, clock, best_rate))]
    own_doubts = evidence.doubts or ([] if steps else [Doubt(ONE_PLACE_ONLY, clock.period_s)])
    doubts = own_doubts + sorted(slips, key=lambda doubt: -doubt.error_s)

    lags_s, bound_s = _lags(clock, anchors, trust_slope=bool(steps) and not slips)
    bound_s += sum(doubt.error_s for doubt in own_doubts) + max((doubt.error_s for doubt in slips), default=0.0)
    row_px, readout = evidence.led_row_px, evidence.readout
    if readout is None and known_readout and known_readout.holds_for(evidence.height_px, clock.period_s):
        readout = known_readout
    if readout and row_px is not None:
        shift_s, shift_error_s = readout.to_middle_row(row_px)
        lags_s, bound_s, row_px = lags_s + shift_s, bound_s + shift_error_s, evidence.height_px / 2
    if not doubts and bound_s + evidence.log_error_s >= clock.period_s / 4:
        is_the_logs_fault = bound_s < clock.period_s / 4
        doubts = [Doubt(_ROUGH_LOG.format(evidence.log_error_s * 1e3) if is_the_logs_fault else _TOO_VAGUE, 0.0)]
    rate = _rate(anchors[0], anchors[-1], clock) if steps and not slips else None
    return ClipSync(
        path=evidence.path,
        verdict="coarse" if doubts else "pass",
        reason=doubts[0].reason if doubts else None,
        pts_s=evidence.pts_s,
        time_s=clock.times_s + lags_s,
        repeats=clock.repeats,
        error_bound_s=bound_s + evidence.log_error_s,
        rate=rate,
        glimpses=tuple(evidence.glimpses),
        row_px=row_px,
        readout=readout,
        rate_hz=(clock.scale / (1 + rate.drift_ppm * 1e-6) if rate else 1) / clock.period_s,
        stated_rate_hz=None if abs(clock.scale - 1) < _WORST_CRYSTAL else clock.scale / clock.period_s,
    )


def _slip_doubt(step: AnchorPair, clock: FrameClock, expected: Rate | None) -> Doubt | None:
    period_s = clock.period_s
    counts = step.lost_frame_counts(period_s, 0.0, clock.drift_limit)
    if expected:
        drift = (1 + expected.drift_ppm * 1e-6) / clock.scale - 1
        narrowed = step.lost_frame_counts(period_s, drift, expected.error_ppm * 1e-6 / clock.scale)
        counts = range(max(counts.start, narrowed.start), min(counts.stop, narrowed.stop)) or counts
    if counts == range(1):
        return None
    if not counts:
        if abs(step.slip_s) < min(period_s / 3, _WORST_CRYSTAL * step.span_s + step.error_s):
            return None
        reason = f"The bursts disagree by {step.slip_s * 1e3:.0f} ms: frames were lost or added. Check the recorder."
        return Doubt(reason, abs(step.slip_s) + period_s)
    fewest, most = sorted([abs(counts[0]), abs(counts[-1])])
    if 0 in counts and step.error_s > period_s / 2:
        return Doubt(_TOO_VAGUE, period_s)  # As for a burst that was not seen.
    if 0 in counts:
        reason = (
            f"A lost frame cannot be ruled out over {step.span_s:.0f} s. "
            "Known camera rates or bursts in mid-take would settle it."
        )
    else:
        count = count_of_frames(most) if fewest == most else f"{fewest} to {most} frames"
        reason = f"{count} {'lost' if counts[0] > 0 else 'added'} between bursts. Check the card or recorder."
    return Doubt(reason, most * period_s)


def _lags(clock: FrameClock, anchors: list[Anchor], trust_slope: bool) -> tuple[Floats, float]:
    """Each frame's lag, and the most by which any can be wrong if no frame is missing."""
    at_s = np.array([anchor.clip_time_s for anchor in anchors])
    lags_s = np.array([anchor.lag_s for anchor in anchors])
    errors_s = np.array([anchor.error_s for anchor in anchors])
    drift_limit = clock.drift_limit
    slope, slope_error = 0.0, drift_limit
    if trust_slope:
        span_s, variances = at_s[-1] - at_s[0], np.array([anchors[0].sd_s, anchors[-1].sd_s]) ** 2
        if len(anchors) == 2:
            # Two vague anchors improve each other, since a crystal cannot drift far between them.
            pull_s = (lags_s[1] - lags_s[0]) * variances / (variances.sum() + (drift_limit / 2 * span_s) ** 2)
            lags_s, errors_s = lags_s + pull_s * [1, -1], errors_s + np.abs(pull_s)
        slope = (lags_s[-1] - lags_s[0]) / span_s
        slope_error = min((errors_s[0] + errors_s[-1]) / span_s, abs(slope) + 2.5 * drift_limit)
    beyond_s = clock.times_s - np.clip(clock.times_s, at_s[0], at_s[-1])
    frame_errors_s = np.interp(clock.times_s, at_s, errors_s) + slope_error * np.abs(beyond_s)
    bound_s = frame_errors_s.max() + clock.frame_error_s + _CURVATURE * np.diff(at_s).max(initial=0)
    return np.interp(clock.times_s, at_s, lags_s) + slope * beyond_s, float(bound_s)
