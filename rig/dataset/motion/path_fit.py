"""One continuous path through the rays of all cameras, each at its own instant.

The path is a cubic B-spline with knots finer than the frames, and a penalty on its jerk. Cross-validation sets that
penalty, so that tremor is kept where the data show it. The penalty then eases at sharp turns.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import solveh_banded

from rig.arrays import Floats

_DEGREE = 3
_BANDS = 3 * (_DEGREE + 1)
_JERK = np.array([-1.0, 3, -3, 1])
# Against the weight that the observations give to one knot.
_PENALTIES = 10.0 ** np.arange(-2.5, 6, 0.75)
_FIRST_PENALTY = 3.0
# It only keeps the equations solvable where nothing is seen.
_STILLNESS_PENALTY = 1e-7
_FOLDS = 4
_SHARP_JERK_MEDIANS = 2.0
# A miss counts half at this many times the usual one, and not at all at `_OUTLIER_SCALES` times that.
_SCALE_MEDIANS, _OUTLIER_SCALES, _LEAST_SCALE_PX = 4.0, 4.0, 1.0


@dataclass(frozen=True)
class Rays:
    """An observation is two planes through its ray: with p = (x, y, z, 1), its miss is `planes` @ p / `depths` @ p."""

    times_s: Floats
    # Observations by 2 by 4, scaled by the focal length, so that misses are in pixels.
    planes: Floats
    depths: Floats
    confidences: Floats


@dataclass(frozen=True)
class PathFit:
    spline: BSpline[np.float64]
    # For each observation. NaN for one that was rejected.
    misses_px: Floats


def fit_path(rays: Rays, knot_step_s: float) -> PathFit:
    problem = _Problem(rays, knot_step_s)
    weights = rays.confidences / np.square(rays.planes[:, :, :3]).sum(axis=(1, 2))
    evenly = np.ones(problem.count - _DEGREE)
    for _ in range(5):
        coefficients = problem.solve(problem.normal_equations(weights), _FIRST_PENALTY * evenly)
        misses_px, depths = problem.misses_px(coefficients)
        weights = rays.confidences * _trust(misses_px, rejects=False) / depths**2
    penalty = _cross_validated(problem, weights, _scale_px(misses_px))
    easing = evenly
    for _ in range(5):
        coefficients = problem.solve(problem.normal_equations(weights), penalty * easing)
        misses_px, depths = problem.misses_px(coefficients)
        trust = _trust(misses_px, rejects=True)
        weights = rays.confidences * trust / depths**2
        jerks = np.linalg.norm(np.diff(coefficients, _DEGREE, axis=0), axis=1)
        easing = 1 / (1 + (jerks / (_SHARP_JERK_MEDIANS * np.median(jerks) + 1e-12)) ** 2)
    return PathFit(BSpline(problem.knots_s, coefficients, _DEGREE), np.where(trust > 0, misses_px, np.nan))


def _scale_px(misses_px: Floats) -> float:
    return max(_LEAST_SCALE_PX, _SCALE_MEDIANS * float(np.median(misses_px)))


def _trust(misses_px: Floats, rejects: bool) -> Floats:
    scaled = misses_px / _scale_px(misses_px)
    return np.asarray((1 + scaled**2) ** -1 * ((scaled < _OUTLIER_SCALES) | (not rejects)))


def _cross_validated(problem: _Problem, weights: Floats, scale_px: float) -> float:
    folds = np.random.default_rng(0).permutation(len(weights)) % _FOLDS
    systems = [problem.normal_equations(weights * (folds != fold)) for fold in range(2)]

    def loss(penalty: float) -> float:
        total = 0.0
        for fold, system in enumerate(systems):
            coefficients = problem.solve(system, np.full(problem.count - _DEGREE, penalty))
            total += float(np.log1p((problem.misses_px(coefficients)[0][folds == fold] / scale_px) ** 2).sum())
        return total

    return float(min(_PENALTIES, key=loss))


class _Problem:
    """The unknowns are x, y and z of each coefficient in turn, which makes the normal equations banded."""

    def __init__(self, rays: Rays, knot_step_s: float) -> None:
        first, last = np.floor(np.array([rays.times_s.min(), rays.times_s.max()]) / knot_step_s)
        self.knots_s = np.arange(first - _DEGREE - 1, last + _DEGREE + 3) * knot_step_s
        self._rays, self.count = rays, len(self.knots_s) - _DEGREE - 1
        self._design = BSpline.design_matrix(rays.times_s, self.knots_s, _DEGREE)
        self._firsts, self._basis = self._design.indices[:: _DEGREE + 1], self._design.data.reshape(-1, _DEGREE + 1)
        products = np.einsum("oei,oej->oij", rays.planes, rays.planes)
        self._matrices, self._vectors = products[:, :3, :3], -products[:, :3, 3]

    def normal_equations(self, weights: Floats) -> tuple[Floats, Floats]:
        """The lower bands, and the right-hand side."""
        bands, slots = np.zeros((_BANDS + 2, self.count, 3)), self._firsts[:, None] * 9 + np.arange(9)
        for low in range(_DEGREE + 1):
            for high in range(low, _DEGREE + 1):
                terms = (weights * self._basis[:, low] * self._basis[:, high])[:, None, None] * self._matrices
                blocks = np.bincount(slots.ravel() + 9 * low, terms.ravel(), 9 * self.count).reshape(-1, 3, 3)
                for row, column in np.ndindex(3, 3):
                    if (band := 3 * (high - low) + row - column) >= 0:
                        bands[band, :, column] += blocks[:, row, column]
        right = self._design.T @ (weights[:, None] * self._vectors)
        return bands[:_BANDS].reshape(_BANDS, -1), np.ravel(right)

    def solve(self, system: tuple[Floats, Floats], jerk_penalties: Floats) -> Floats:
        bands, unit = system[0].copy(), float(system[0][0].mean()) + 1e-30
        for stencil, penalties in (
            (_JERK, jerk_penalties),
            (np.array([-1.0, 1]), np.full(self.count - 1, _STILLNESS_PENALTY)),
        ):
            for lag in range(len(stencil)):
                band = np.convolve(penalties, stencil[lag:] * stencil[: len(stencil) - lag])
                bands[3 * lag, : 3 * len(band)] += unit * band.repeat(3)
        bands[0] += unit * _STILLNESS_PENALTY**1.5
        return np.reshape(solveh_banded(bands, system[1], lower=True, overwrite_ab=True, check_finite=False), (-1, 3))

    def misses_px(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each observation's miss, and the path's depth in its camera."""
        points = np.column_stack([self._design @ coefficients, np.ones(len(self._firsts))])
        depths = np.einsum("oi,oi->o", self._rays.depths, points)
        depths = np.maximum(
            depths, abs(np.median(depths)) / 10 + 1e-9
        )  # A path that strays must not gain weight by it.
        return np.hypot(*np.einsum("oei,oi->eo", self._rays.planes, points)) / depths, depths
