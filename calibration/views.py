"""What the cameras saw, and the same arranged by instants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibration import Array, seen
from calibration.boards import Board
from calibration.detection import FEWEST_CORNERS


@dataclass(frozen=True)
class Track:
    """One camera's corners, (pictures, corners, 2). For stills, equal `times_s` only say which belong together."""

    name: str
    size: tuple[int, int]
    times_s: Array
    corners: Array
    is_video: bool
    # Whether the times are already on a clock that all cameras share.
    is_synchronised: bool = False
    is_wide: bool = False
    field_px: tuple[float, float, float] | None = None

    @property
    def centre_px(self) -> Array:
        return np.array(self.field_px[:2]) if self.field_px else (np.array(self.size) - 1) / 2

    def followed_by(self, later: Track) -> Track:
        """An empty picture between the two keeps their motions apart."""
        times_s = np.concatenate([self.times_s, [self.times_s[-1] + self.step_s], later.times_s])
        corners = np.concatenate([self.corners, self.corners[:1] * np.nan, later.corners])
        return replace(later, times_s=times_s, corners=corners)

    @property
    def step_s(self) -> float:
        return float(np.median(np.diff(self.times_s))) if len(self.times_s) > 1 else 1.0

    def without_degenerate_views(self, board: Board) -> Track:
        """Too few corners, or corners nearly all in one line, say nothing of a pose."""
        corners = self.corners.copy()
        if self.field_px:  # The rim of the field cuts into a corner's window.
            corners[np.linalg.norm(corners - self.centre_px, axis=-1) > 0.97 * self.field_px[2]] = np.nan
        for view in corners:
            plane = board.corners_mm[seen(view), :2]
            in_line = max(
                (np.unique(plane[:, axis], return_counts=True)[1].max(initial=0) for axis in (0, 1)), default=0
            )
            if len(plane) < FEWEST_CORNERS or len(plane) - in_line < 2 or np.linalg.matrix_rank(plane - plane[0]) < 2:
                view[:] = np.nan
        return replace(self, corners=corners)

    def nearest(self, times_s: Array) -> Array:
        """The picture nearest each time, or -1 where none is near."""
        after = np.clip(np.searchsorted(self.times_s, times_s), 0, len(self.times_s) - 1)
        before = np.maximum(after - 1, 0)
        picture = np.where(
            np.abs(self.times_s[after] - times_s) < np.abs(self.times_s[before] - times_s), after, before
        )
        return np.where(
            np.abs(self.times_s[picture] - times_s) <= (0.51 * self.step_s if self.is_video else 0), picture, -1
        )

    def velocities(self) -> Array:
        """Pixels a second, from the pictures on either side. NaN where neither shows the corner."""
        if not self.is_video:
            return np.zeros_like(self.corners)
        steps = np.diff(self.corners, axis=0) / np.maximum(np.diff(self.times_s), 1e-6)[:, None, None]
        padded = np.pad(steps, ((1, 1), (0, 0), (0, 0)), constant_values=np.nan)
        before, after = padded[:-1], padded[1:]
        return np.where(np.isnan(before), after, np.where(np.isnan(after), before, (before + after) / 2))


@dataclass(frozen=True)
class Views:
    """A row per camera and instant at which that camera saw the board."""

    camera: Array
    instant: Array
    corners: Array
    velocities: Array
    # By how much the picture was taken before its instant, as far as is known before the fit.
    early_s: Array

    def __getitem__(self, which: Array) -> Views:
        return Views(
            self.camera[which], self.instant[which], self.corners[which], self.velocities[which], self.early_s[which]
        )

    def corners_at_instants(self, offsets_s: Array) -> Array:
        """`offsets_s` is what must be added to each camera's times."""
        lag_s = self.early_s - offsets_s[self.camera]
        return np.asarray(self.corners + np.nan_to_num(self.velocities) * lag_s[:, None, None])


def arrange(tracks: Sequence[Track], instants_s: Array) -> tuple[Views, Array]:
    """Also gives the picture in its track that each view came from."""
    parts = []
    for number, track in enumerate(tracks):
        pictures = track.nearest(instants_s)
        instants = np.flatnonzero((pictures >= 0) & seen(track.corners[pictures]).any(axis=1))
        pictures = pictures[instants]
        early_s = instants_s[instants] - track.times_s[pictures]
        parts.append(
            (
                np.full(len(instants), number),
                instants,
                track.corners[pictures],
                track.velocities()[pictures],
                early_s,
                pictures,
            )
        )
    *columns, sources = map(np.concatenate, zip(*parts, strict=True))
    return Views(*columns), sources
