"""Each keypoint's path at a steady rate, fitted a few seconds at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rig.arrays import Flags, Floats, Ints
from rig.dataset.motion.path_fit import Rays, fit_path
from rig.dataset.motion.sources import Tracked
from rig.errors import InputError

_WINDOW_S, _OVERLAP_S = 20.0, 1.0
_KNOTS_PER_FRAME = 2
_FEWEST_OBSERVATIONS = 8
# A camera counts for an instant if it saw the keypoint before and after it, in frames no further apart than this.
_LONGEST_GAP_FRAMES = 2.5


@dataclass(frozen=True)
class Points:
    """Instants by keypoints. Where fewer than two cameras agree on a keypoint, its figures are NaN."""

    times_s: Floats
    positions_mm: Floats
    velocities_mm_s: Floats
    jerks_mm_s3: Floats
    errors_px: Floats
    views: Ints


class Triangulation:
    """Iterating gives `Points` in order, a window at a time."""

    def __init__(self, tracked: Sequence[Tracked], fps: float | None = None, least_confidence: float = 0.3) -> None:
        self._tracked, self._least_confidence = tracked, least_confidence
        names = [name for camera in tracked for name in camera.file.columns]
        self.keypoints = [name for name in dict.fromkeys(names) if names.count(name) > 1]
        if not self.keypoints:
            raise InputError("No keypoint has the same name in two files. Use one pose model for all cameras.")
        times_s = [camera.times_s[np.isfinite(camera.times_s)] for camera in tracked]
        self._periods_s = [float(np.median(np.diff(own_s))) for own_s in times_s]
        self.fps = fps or round(1 / float(np.median(self._periods_s)))
        start_s, end_s = sorted(own_s[0] for own_s in times_s)[1], sorted(own_s[-1] for own_s in times_s)[-2]
        self.ticks = range(math.ceil(start_s * self.fps), math.floor(end_s * self.fps) + 1)
        if not self.ticks:
            raise InputError("No two cameras filmed at the same time. Check that the tables are of one recording.")

    def __iter__(self) -> Iterator[Points]:
        readers = [_Reader(camera, self.keypoints, self._least_confidence) for camera in self._tracked]
        step = math.ceil(_WINDOW_S * self.fps)
        for first in self.ticks[::step]:
            times_s = np.arange(first, min(first + step, self.ticks.stop)) / self.fps
            seen = [reader.between(times_s[0] - _OVERLAP_S, times_s[-1] + _OVERLAP_S) for reader in readers]
            paths = [self._path(times_s, [own[:, keypoint] for own in seen]) for keypoint in range(len(self.keypoints))]
            positions, velocities, jerks, errors, views = (np.stack(part, axis=1) for part in zip(*paths, strict=True))
            yield Points(times_s, positions, velocities, jerks, errors, views.astype(np.int64))
        for reader in readers:
            reader.between(math.inf, math.inf)  # A file that is longer than its video is refused all the same.

    def _path(self, times_s: Floats, seen: list[Floats]) -> tuple[Floats, ...]:
        """`seen` has, for each camera, rows of time, x, y and confidence."""
        seen = [own[np.isfinite(own).all(axis=1)] for own in seen]
        # One camera alone says nothing about depth.
        reach_s = _LONGEST_GAP_FRAMES * max(self._periods_s)
        seen = [own[sum(_is_near(own[:, 0], other[:, 0], reach_s) for other in seen) >= 2] for own in seen]
        views, squares_px2 = np.zeros(len(times_s)), np.zeros(len(times_s))
        if sum(map(len, seen)) < _FEWEST_OBSERVATIONS or sum(bool(len(own)) for own in seen) < 2:
            return *np.full((3, len(times_s), 3), np.nan), np.full(len(times_s), np.nan), views
        fit = fit_path(_rays(self._tracked, seen), min(self._periods_s) / _KNOTS_PER_FRAME)
        misses_px = np.split(fit.misses_px, np.cumsum([len(own) for own in seen])[:-1])
        for own, own_px, period_s in zip(seen, misses_px, self._periods_s, strict=True):
            if (is_kept := np.isfinite(own_px)).any():
                kept_s = own[is_kept, 0]
                nearest = np.searchsorted((kept_s[1:] + kept_s[:-1]) / 2, times_s)
                gaps_s = np.diff(kept_s, prepend=-np.inf, append=np.inf)[np.searchsorted(kept_s, times_s)]
                is_near = gaps_s <= _LONGEST_GAP_FRAMES * period_s
                views, squares_px2 = views + is_near, squares_px2 + is_near * own_px[is_kept][nearest] ** 2
        known = np.where(views >= 2, 1.0, np.nan)
        derivatives = (known[:, None] * fit.spline(times_s, order) for order in (0, 1, 3))
        return *derivatives, known * np.sqrt(squares_px2 / np.maximum(views, 1)), views


def _is_near(times_s: Floats, others_s: Floats, reach_s: float) -> Flags:
    return np.asarray(np.searchsorted(others_s, times_s + reach_s) > np.searchsorted(others_s, times_s - reach_s))


def _rays(tracked: Sequence[Tracked], seen: list[Floats]) -> Rays:
    planes, depths = [], []
    for camera, own in ((one.camera, own) for one, own in zip(tracked, seen, strict=True) if len(own)):
        flat, pose = camera.rays(np.ascontiguousarray(own[:, 1:3])), camera.pose
        planes.append(camera.lens[0] * (pose[:2] - flat[..., None] * pose[2]))
        depths.append(np.tile(pose[2], (len(own), 1)))
    table = np.concatenate(seen)
    return Rays(table[:, 0], np.concatenate(planes), np.concatenate(depths), np.minimum(table[:, 3], 1))


class _Reader:
    def __init__(self, tracked: Tracked, keypoints: list[str], least_confidence: float) -> None:
        self._tracked, self._least_confidence = tracked, least_confidence
        self._blocks = tracked.file.blocks(keypoints)
        self._times_s, self._points = np.empty(0), np.empty((0, len(keypoints), 3))

    def between(self, start_s: float, end_s: float) -> Floats:
        """Frames by keypoints by time, x, y and confidence. Later calls must not begin earlier."""
        tracked = self._tracked
        while not (self._times_s[-1:] > end_s).any() and (block := next(self._blocks, None)):
            frames, points = block
            if frames[-1] >= len(tracked.times_s):
                raise InputError(
                    f"{tracked.file.path} has a frame {frames[-1]}, but its video has {len(tracked.times_s)} frames. "
                    "Check which video the keypoints were found in."
                )
            times_s = np.append(self._times_s, tracked.times_s[frames])
            self._times_s, self._points = (
                times_s[times_s >= start_s],
                np.concatenate([self._points, points])[times_s >= start_s],
            )
        is_wanted = (self._times_s >= start_s) & (self._times_s <= end_s)
        points = np.where(self._points[is_wanted, :, 2:] >= self._least_confidence, self._points[is_wanted], np.nan)
        times_s = self._times_s[is_wanted, None] + tracked.row_s * (points[..., 1] - tracked.row_px)
        return np.dstack([times_s, points])
