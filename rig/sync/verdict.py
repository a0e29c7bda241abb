"""From evidence to frame times, a bound on their error, and a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from rig.arrays import Flags, Floats
from rig.sync.evidence import Anchor, AnchorPair, Doubt, Evidence, Glimpse, anchor_pairs, count_of_frames
from rig.sync.frame_clock import FrameClock
from rig.sync.rates import Rate, Rates, expected_rates

Verdict = Literal["pass", "coarse", "fail"]

# How far a warming crystal bends away from the straight line between two bursts.
_CURVATURE = 0.3e-6
# A slip well under a frame is no lost frame, so a clock somewhat worse than assumed may still pass.
_WORST_CRYSTAL = 250e-6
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
    # From the top row's exposure to the bottom row's; 0 for a global shutter.
    readout_s: float | None = None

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


def judge(evidence: Mapping[str, Evidence], known_rates: Rates) -> dict[str, ClipSync]:
    """All clips of one take, by the camera names that `known_rates` uses."""
    measured = {name: _rate(one.anchors) for name, one in evidence.items() if len(one.anchors) > 1}
    expected = expected_rates(known_rates, measured)
    return {name: _judge_clip(one, expected.get(name)) for name, one in evidence.items()}


def passed_rates(results: Mapping[str, ClipSync]) -> Rates:
    return {name: clip.rate for name, clip in results.items() if clip.rate and clip.verdict == "pass"}


def _rate(anchors: list[Anchor]) -> Rate:
    first, last = anchors[0], anchors[-1]
    span_s = last.clip_time_s - first.clip_time_s
    error_s = 3 * float(np.hypot(first.sd_s, last.sd_s)) + 1e-4
    return Rate((last.lag_s - first.lag_s) / span_s * 1e6, error_s / span_s * 1e6)


def _judge_clip(evidence: Evidence, expected: Rate | None) -> ClipSync:
    clock, anchors = evidence.clock, evidence.anchors
    if clock is None or not anchors:
        return ClipSync(evidence.path, "fail", evidence.failure, evidence.pts_s)
    drift_limit = evidence.assumed_drift + clock.rate_error
    steps = anchor_pairs(anchors)
    slips = [doubt for step in steps if (doubt := _slip_doubt(step, clock, drift_limit, expected))]
    doubts = evidence.doubts + sorted(slips, key=lambda doubt: -doubt.error_s)
    if not steps and not doubts:
        reason = "The light changed at one moment only, so drift and lost frames are unknown. Flash at both ends."
        doubts = [Doubt(reason, clock.period_s)]

    lags_s, bound_s = _lags(clock, anchors, drift_limit, trust_slope=bool(steps) and not slips)
    bound_s += sum(doubt.error_s for doubt in evidence.doubts or doubts[: not slips])
    bound_s += max((doubt.error_s for doubt in slips), default=0.0)
    if not doubts and bound_s >= clock.period_s / 4:
        doubts = [Doubt(_TOO_VAGUE, 0.0)]
    return ClipSync(
        path=evidence.path,
        verdict="coarse" if doubts else "pass",
        reason=doubts[0].reason if doubts else None,
        pts_s=evidence.pts_s,
        time_s=clock.times_s + lags_s,
        repeats=clock.repeats,
        error_bound_s=bound_s,
        rate=_rate(anchors) if steps and not slips else None,
        glimpses=tuple(evidence.glimpses),
        row_px=evidence.row_px,
        readout_s=evidence.readout_s,
    )


def _slip_doubt(step: AnchorPair, clock: FrameClock, drift_limit: float, expected: Rate | None) -> Doubt | None:
    period_s = clock.period_s
    counts = step.lost_frame_counts(period_s, 0.0, drift_limit)
    if expected:
        narrowed = step.lost_frame_counts(period_s, expected.drift_ppm * 1e-6, expected.error_ppm * 1e-6)
        counts = narrowed or counts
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


def _lags(clock: FrameClock, anchors: list[Anchor], drift_limit: float, trust_slope: bool) -> tuple[Floats, float]:
    """Each frame's lag, and the most by which any can be wrong if no frame is missing."""
    at_s = np.array([anchor.clip_time_s for anchor in anchors])
    lags_s = np.array([anchor.lag_s for anchor in anchors])
    errors_s = np.array([anchor.error_s for anchor in anchors])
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
