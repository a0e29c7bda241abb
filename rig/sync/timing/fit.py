"""Lag and exposure from a trace.

A frame that an edge falls into is partly lit, and its brightness says where in the exposure the edge was.
Frames that are fully lit or dark fence the lag in. Both are weighed on a grid over lag, exposure and the
bend of the camera's response, which zooms in on what is plausible. A grid, unlike a descent, stays honest
when a short exposure catches no edge and the answer is an interval.
"""

from dataclasses import dataclass, replace

import numpy as np

from rig.arrays import Flags, Floats
from rig.sync.detect.trace import Trace
from rig.sync.flashes import FlashLog

Span = tuple[float, float]

_SHORTEST_EXPOSURE_S = 1e-4
# The response is m(1 + k) / (1 + km) for a lit share m, with k = exp(bend) - 1; 0 is linear.
_BEND_SPAN = (-0.4, 4.4)
_PLAUSIBLE_CHI2 = 22.0
# What a codec adds to a frame in which the LED changes, at the least, as a share of the LED's brightness.
_LEAST_CHANGE_NOISE = 0.008
# The most that a codec leaves unmended, in grey levels. It is a large share of a faint LED.
_DEAD_ZONE_LEVELS = 2.5


@dataclass(frozen=True)
class Fit:
    """What is known of one burst. `lag_s` leads to the middle of the exposure."""

    trace: Trace
    lag_s: float
    lag_sd_s: float
    lag_span_s: Span
    exposure_s: float
    exposure_span_s: Span
    longest_exposure_s: float
    bend: float
    bend_span: Span
    residuals: Floats
    noise: Floats

    @property
    def lag_error_s(self) -> float:
        fence_s = max(self.lag_s - self.lag_span_s[0], self.lag_span_s[1] - self.lag_s)
        # A codec that trails fast changes shifts all edges alike, which scatter cannot reveal.
        return fence_s + 1e-4 + (0.01 + 2 * min(self.misfit, 0.03)) * self.exposure_s

    @property
    def trailing_s(self) -> float:
        """How late the LED looks where each frame is predicted from the one before.

        The codec leaves a change unmended while the error is within its dead zone. That same dead zone
        scatters the partly lit frames, so their scatter measures it. The factor is fitted on generated footage.
        """
        partial = self.residuals[_is_partial(self.trace.brightness)]
        widest = max(0.04, _DEAD_ZONE_LEVELS / self.trace.glow_levels)
        return 0.45 * min(widest, float(np.sqrt(np.mean(partial**2)))) * self.exposure_s if len(partial) else 0.0

    @property
    def misfit(self) -> float:
        return float(np.sqrt(np.mean(self.residuals**2)))

    @property
    def is_clean(self) -> bool:
        """Whether the footage agrees with the code in every frame, as it does only on the right clock."""
        size = np.abs(self.residuals)
        grain = min(self.trace.grain, 0.18)
        return bool(
            size.max() < max(0.55, 4.5 * grain)
            and (size > max(0.3, 3.5 * grain)).sum() <= 1 + len(size) // 100
            and self.misfit < max(0.1, 1.5 * grain)
        )


def _is_partial(brightness: Floats) -> Flags:
    return np.asarray(np.abs(brightness - 0.5) < 0.43)


def response(share: Floats, bend: float | Floats) -> Floats:
    steepness = np.expm1(bend)
    return np.asarray(share * (1 + steepness) / (1 + steepness * share))


def fit_burst(trace: Trace, log: FlashLog, period_s: float, frame_error_s: float) -> Fit:
    fit = Fit(
        trace=trace,
        lag_s=trace.rough_lag_s,
        lag_sd_s=period_s,
        lag_span_s=(trace.rough_lag_s - 0.7 * period_s, trace.rough_lag_s + 0.7 * period_s),
        exposure_s=period_s / 2,
        exposure_span_s=(_SHORTEST_EXPOSURE_S, 1.05 * period_s),
        longest_exposure_s=1.05 * period_s,
        bend=1.0,
        bend_span=_BEND_SPAN,
        residuals=np.zeros(len(trace.frames)),
        noise=np.full(len(trace.frames), 0.15),
    )
    for shape in ((56, 8, 4), (24, 12, 6), (24, 12, 8)):
        (fit,) = _zoom([fit], log, frame_error_s, shape)
    return fit


def refine_together(fits: list[Fit], log: FlashLog, frame_error_s: float, drift: float) -> list[Fit]:
    """Lets bursts that agree on exposure and response share them, which matters when few edges were caught."""
    fits = [_with_drift(fit, drift) for fit in fits]
    exposure_span_s = _common_span([fit.exposure_span_s for fit in fits])
    bend_span = _common_span([fit.bend_span for fit in fits])
    shape = (28, 12, 8)
    if exposure_span_s is None or bend_span is None or shutter_changed(fits):
        return [_zoom([fit], log, frame_error_s, shape)[0] for fit in fits]
    shared = [replace(fit, exposure_span_s=exposure_span_s, bend_span=bend_span) for fit in fits]
    shared = _zoom(shared, log, frame_error_s, shape)
    if any(new.misfit > 1.12 * old.misfit + 0.002 for new, old in zip(shared, fits, strict=True)):
        return fits
    return shared


def drift_within(fits: list[Fit], log: FlashLog) -> tuple[float, float]:
    """The drift that the bursts show inside themselves, and its standard error. Whole frames cannot hide it."""
    pull = information = 0.0
    for fit in fits:
        times_s = fit.trace.times_s + fit.lag_s
        later, earlier = (
            response(log.lit_share(times_s + nudge_s, fit.exposure_s), fit.bend) for nudge_s in (2e-4, -2e-4)
        )
        slope = (later - earlier) / 4e-4 / fit.noise * _is_partial(fit.trace.brightness)
        if np.count_nonzero(slope) >= 4:
            lever = slope * (times_s - np.average(times_s, weights=slope**2))
            pull += lever @ (fit.residuals / fit.noise)
            information += lever @ lever
    return (pull / information, information**-0.5) if information else (0.0, np.inf)


def persistence_in(fit: Fit, log: FlashLog, period_s: float) -> float:
    """How much of the picture before stays in each, for every part of the new one, as noise reduction makes it.

    Only frames count in which the LED surely held steady, since in the others a lag would look the same.
    """
    trace = fit.trace
    share = log.lit_share(trace.times_s + fit.lag_s, fit.exposure_s + period_s / 4)
    is_steady = np.abs(share - 0.5) > 0.499
    steps = (trace.previous_brightness - trace.brightness)[is_steady]
    if is_steady.sum() < 8 or np.abs(steps).max() < 0.05:
        return 0.0
    levels = np.column_stack([steps, share[is_steady], 1 - share[is_steady]])
    terms, *_ = np.linalg.lstsq(levels, trace.brightness[is_steady])
    # Noise in a frame enters its step too, and pulls the estimate below 0.
    return float(terms[0])


def shutter_changed(fits: list[Fit]) -> bool:
    """Spans reach nearly five standard deviations. This asks for about three."""
    likely = [[fit.exposure_s + 0.6 * (end_s - fit.exposure_s) for end_s in fit.exposure_span_s] for fit in fits]
    return max(shortest_s for shortest_s, _ in likely) > min(longest_s for _, longest_s in likely)


def _common_span(spans: list[Span]) -> Span | None:
    low, high = max(span[0] for span in spans), min(span[1] for span in spans)
    return (low, high) if low < high else None


def _with_drift(fit: Fit, drift: float) -> Fit:
    times_s = fit.trace.times_s
    return replace(fit, trace=replace(fit.trace, times_s=times_s + drift * (times_s - times_s.mean())))


def _zoom(fits: list[Fit], log: FlashLog, frame_error_s: float, shape: tuple[int, int, int]) -> list[Fit]:
    """One pass over the grid. All `fits` have the same spans of exposure and bend."""
    shortest_s, longest_s = fits[0].exposure_span_s
    exposures_s = np.linspace(shortest_s**0.5, longest_s**0.5, shape[1]) ** 2
    bends = np.linspace(*fits[0].bend_span, shape[2])
    grids = [_Grid(fit, log, frame_error_s, shape[0], exposures_s, bends) for fit in fits]
    # An LED is seldom so bright that it saturates at once.
    prior = (np.maximum(bends - 1.8, 0) / 1.0) ** 2
    evidence = [_soft_minimum(grid.chi2) for grid in grids]
    return [grid.summary(grid.chi2 + (sum(evidence) - own + prior)) for grid, own in zip(grids, evidence, strict=True)]


def _soft_minimum(chi2: Floats) -> Floats:
    least = chi2.min(axis=0)
    return np.asarray(least - 2 * np.log(np.exp((least - chi2) / 2).sum(axis=0)))


class _Grid:
    def __init__(
        self, fit: Fit, log: FlashLog, frame_error_s: float, lag_count: int, exposures_s: Floats, bends: Floats
    ) -> None:
        self._fit, trace = fit, fit.trace
        self._axes = lags_s, _, _ = np.linspace(*fit.lag_span_s, lag_count), exposures_s, bends
        level = np.clip(trace.brightness, 0, 1)
        self._partial = _is_partial(level)
        # The truth lies between the nodes, so a steep part of the response cannot be held to any of them.
        steepness = np.expm1(fit.bend)
        slope = (1 + steepness * (1 - level)) ** 2 / (1 + steepness) / fit.exposure_s
        exposure_step_s = np.interp(fit.exposure_s, exposures_s, np.gradient(exposures_s))
        slack_s = np.linalg.norm([0.3 * (lags_s[1] - lags_s[0]), 0.08 * exposure_step_s, 0.6 * frame_error_s])
        noise = np.hypot(fit.noise, np.minimum(self._partial * slope * slack_s, 0.5))

        nuisance = _nuisance(trace, _expected_steps(fit, log)) / noise[:, None]
        self._absorbed, strengths, _ = np.linalg.svd(nuisance, full_matrices=False)
        self._absorption = strengths**2 / (1 + strengths**2)
        self._noise = noise

        times_s = trace.times_s + lags_s[:, None, None]
        shares = log.lit_share(times_s, exposures_s[:, None]).astype(np.float32)
        expected = response(shares[:, :, None, :], bends[:, None].astype(np.float32))
        self._misses = (trace.brightness.astype(np.float32) - expected) / noise.astype(np.float32)
        flat = self._misses.reshape(-1, len(noise))
        explained = (flat @ (self._absorbed * np.sqrt(self._absorption)).astype(np.float32)) ** 2
        chi2 = np.einsum("gf,gf->g", flat, flat) - explained.sum(axis=1)
        self.chi2 = chi2.astype(float).reshape(self._misses.shape[:3])

    def summary(self, chi2: Floats) -> Fit:
        best = np.unravel_index(chi2.argmin(), chi2.shape)
        misses = self._misses[best]
        whitened = misses - self._absorbed @ (self._absorption * (misses @ self._absorbed))
        residuals = whitened * self._noise
        # Where even the best node misses by more than the noise, the noise was underrated.
        excess = (chi2 - chi2.min()) / max(1.0, float(np.mean(whitened**2)))
        weights = np.exp(-excess / 2)
        weights /= weights.sum()
        means, spans = [], []
        for axis, values in enumerate(self._axes):
            others = tuple(other for other in range(3) if other != axis)
            means.append(float(weights.sum(axis=others) @ values))
            plausible = np.flatnonzero(excess.min(axis=others) < _PLAUSIBLE_CHI2)
            padded = np.concatenate([[2 * values[0] - values[1]], values, [2 * values[-1] - values[-2]]])
            spans.append((float(padded[plausible[0]]), float(padded[plausible[-1] + 2])))
        lags_s = self._axes[0]
        variance = weights.sum(axis=(1, 2)) @ (lags_s - means[0]) ** 2 + (lags_s[1] - lags_s[0]) ** 2 / 12
        return replace(
            self._fit,
            lag_s=means[0],
            lag_sd_s=float(np.sqrt(variance)),
            lag_span_s=spans[0],
            exposure_s=means[1],
            exposure_span_s=(max(spans[1][0], _SHORTEST_EXPOSURE_S), min(spans[1][1], self._fit.longest_exposure_s)),
            bend=means[2],
            bend_span=(max(spans[2][0], _BEND_SPAN[0]), min(spans[2][1], _BEND_SPAN[1])),
            residuals=residuals,
            noise=self._noise_from(residuals),
        )

    def _noise_from(self, residuals: Floats) -> Floats:
        size = np.abs(residuals)
        steady = max(0.004, 1.1 * float(np.percentile(size[~self._partial], 68))) if (~self._partial).any() else 0.1
        assumed = max(1.5 * steady, 2 * _LEAST_CHANGE_NOISE)
        # A few partly lit frames can be fitted exactly, so they only count beside an assumed noise.
        partial = np.minimum(size[self._partial], 4 * max(assumed, float(np.median(size))))
        changing = np.sqrt((partial @ partial + 4 * assumed**2) / max(len(partial) + 1, 4))
        noise = np.where(self._partial, max(changing, steady, _LEAST_CHANGE_NOISE), steady)
        return np.asarray(np.maximum(noise, size / 2.5))


def _expected_steps(fit: Fit, log: FlashLog) -> Floats:
    """From each frame back to the one before it, by the fit so far. Unlike the measured steps, these have no noise."""
    times_s = fit.trace.times_s + fit.lag_s
    period_s = float(np.median(np.diff(times_s)))
    now, before = (response(log.lit_share(at_s, fit.exposure_s), fit.bend) for at_s in (times_s, times_s - period_s))
    return (before - now) * (fit.lag_sd_s < period_s / 4)


def _nuisance(trace: Trace, expected_steps: Floats) -> Floats:
    """Ways in which brightness departs from the plain response, each scaled to its likely size."""
    level = np.clip(trace.brightness, 0, 1)
    hump, centred = 4 * level * (1 - level), 2 * level - 1
    step = np.clip(trace.previous_brightness, 0, 1) - level
    progress = (trace.times_s - trace.times_s[0]) / np.ptp(trace.times_s)
    slow = np.cos(np.pi * progress[:, None] * np.arange(7)) * (0.04 / (1 + np.arange(7)))
    return np.column_stack(
        [
            0.02 * hump,
            0.03 * hump * centred,
            0.02 * hump * centred**2,
            0.015 * step,  # Predicted frames trail a change, in proportion and by a dead zone.
            0.01 * np.tanh(10 * step),
            # Noise reduction holds small changes back, and lets large ones pass as motion.
            *(0.15 * expected_steps * np.exp(-((expected_steps / size) ** 2)) for size in (0.3, 0.7)),
            trace.ambient * (1 - level),
            trace.ambient * level,
            slow * (1 - level)[:, None],
            slow * level[:, None],
        ]
    )
