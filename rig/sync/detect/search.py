"""Finding the place in the picture, and the lag, at which brightness follows a burst."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rig.arrays import Floats, Ints, Pixels
from rig.sync.detect.film import Film, activity
from rig.sync.flashes import Edges, FlashLog
from rig.sync.timing.frame_clock import FrameClock

PATCH_RADIUS_CELLS = 8
_BUSIEST_SHARE = 1 / 128
_FAINTEST_MATCH = 0.3


@dataclass(frozen=True)
class Patch:
    """The cells around a light, one row per frame."""

    frames: range
    cells: Floats
    luma_cells: int
    ambient: Floats
    position_px: tuple[float, float]

    def sharpened(self, persistence: float) -> Patch:
        """As before a filter that mixed this much of the last picture into each, for every part of the new one."""
        steps = np.diff(self.cells, axis=0, prepend=self.cells[:1])
        return replace(self, cells=self.cells + np.float32(persistence) * steps)


@dataclass(frozen=True)
class Spot:
    row: int
    column: int
    lag_s: float
    score: float


class Pattern:
    """The steps in brightness that a burst would cause from frame to frame, at each of many lags.

    A lag is what must be added to the clip's clock to give the log's.
    """

    def __init__(
        self, log: FlashLog, burst: Edges, clock: FrameClock, frames: range, lags_s: tuple[float, float]
    ) -> None:
        self.lags_s = np.arange(lags_s[0], lags_s[1] + 1e-9, clock.period_s / 3)
        times_s = clock.times_s[frames.start : frames.stop] + self.lags_s[:, None]
        own_s = np.clip(times_s, burst.start_s - clock.period_s, burst.end_s + clock.period_s)
        self.steps = np.diff(log.lit_share(own_s, clock.period_s / 2), axis=1).astype(np.float32)
        energy = (self.steps**2).sum(axis=1, keepdims=True)
        # The floor keeps a burst that is mostly outside the frames from matching on its few edges inside.
        self._unit_steps = self.steps / np.sqrt(np.maximum(energy, 0.4 * len(burst)))

    def correlate(self, cells: Floats) -> Floats:
        """Lags by cells. Rare large steps, such as a passing hand's, are clipped first."""
        steps = np.diff(cells, axis=0)
        limit = 4 * np.abs(steps).mean(axis=0) + 8 / len(steps)
        np.clip(steps, -limit, limit, out=steps)
        steps /= np.sqrt(np.einsum("fc,fc->c", steps, steps) + 0.05 * len(steps))
        return np.asarray(self._unit_steps @ steps)

    def glows(self, cells: Pixels, lags: Ints) -> Floats:
        """By how many grey levels each cell follows the code, at each of these lags. Frames come first in `cells`."""
        steps = self.steps[lags]
        weights = -np.diff(steps, prepend=0, append=0) / np.maximum((steps**2).sum(axis=1, keepdims=True), 1)
        flat = weights.astype(np.float32) @ cells.reshape(len(cells), -1).astype(np.float32)
        return np.asarray(flat.reshape(len(lags), *cells.shape[1:]))

    def centre_of(self, film: Film, spot: Spot) -> tuple[int, int]:
        """The cell that matches best may be in the LED's halo. This is the middle of its glow."""
        reach = 2 * PATCH_RADIUS_CELLS
        top, left = max(0, spot.row - reach), max(0, spot.column - reach)
        around = film.planes[0][:, top : spot.row + reach + 1, left : spot.column + reach + 1]
        glow = self.glows(around, np.abs(self.lags_s - spot.lag_s).argmin(keepdims=True)).ravel()
        weights = np.maximum(glow - 0.6 * glow.max(), 0)
        if glow.max() < 3:
            return spot.row, spot.column
        rows, columns = np.divmod(np.arange(len(glow)), around.shape[2])
        return top + round(np.average(rows, weights=weights)), left + round(np.average(columns, weights=weights))


def spots(film: Film, pattern: Pattern, thorough: bool, cells: int | None = None) -> Iterator[Spot]:
    """The best matches at distinct places, best first. A quick search tries the busiest luma cells only."""
    found = []
    for plane_number, plane in enumerate(film.planes if thorough else film.planes[:1]):
        busyness = (activity(plane) if plane_number else film.luma_activity).ravel()
        count = min(len(busyness), cells or (16_000 if thorough else max(256, int(len(busyness) * _BUSIEST_SHARE))))
        chosen = np.sort(np.argpartition(-busyness, count - 1)[:count])
        scale = 2 if plane_number else 1
        for batch in np.split(chosen, range(2048, count, 2048)):
            scores = pattern.correlate(plane.reshape(len(plane), -1).take(batch, axis=1).astype(np.float32))
            scores = np.abs(scores) if plane_number else scores  # A colour can move chroma either way.
            best = scores.max(axis=0)
            rows, columns = np.divmod(batch, plane.shape[2])
            found.append(np.stack([rows * scale, columns * scale, pattern.lags_s[scores.argmax(axis=0)], best]))
    rows, columns, lags_s, best = np.concatenate(found, axis=1)
    while best.max() >= _FAINTEST_MATCH:
        top = best.argmax()
        yield Spot(int(rows[top]), int(columns[top]), float(lags_s[top]), float(best[top]))
        best[np.hypot(rows - rows[top], columns - columns[top]) < 2 * PATCH_RADIUS_CELLS] = 0


def patch_around(film: Film, row: int, column: int, hidden_half_width: int | None = None) -> Patch:
    """With `hidden_half_width`, the columns that are this near its middle are left out, and it is wider by as much."""
    parts, radius = [], PATCH_RADIUS_CELLS + (hidden_half_width or 0)
    for plane, scale in zip(film.planes, (1, 2, 2), strict=True):
        top, left = (max(0, (middle - radius) // scale) for middle in (row, column))
        bottom, right = ((middle + radius) // scale + 1 for middle in (row, column))
        cells = plane[:, top:bottom, left:right]
        if hidden_half_width is not None:
            distances = np.abs((left + np.arange(cells.shape[2]) + 0.5) * scale - (column + 0.5))
            cells = cells[:, :, distances > hidden_half_width + scale / 2]
        parts.append(cells.reshape(len(plane), -1))
    position_px = ((column + 0.5) * film.cell_px, (row + 0.5) * film.cell_px)
    return Patch(
        film.frames, np.concatenate(parts, axis=1).astype(np.float32), parts[0].shape[1], film.ambient, position_px
    )
