"""Following an LED that moves through the picture during a burst, as it does for a hand-held scope."""

import cv2
import numpy as np

from rig.arrays import Floats, Ints
from rig.sync.detect.film import Film
from rig.sync.detect.search import PATCH_RADIUS_CELLS, Patch

_REACH_CELLS = 14


def tracked_patch(film: Film, lit: Floats, period_s: float, passes_px: tuple[float, float] | None) -> Patch | None:
    """The cells around the LED wherever it is, given the share of each frame for which it should be lit.

    `passes_px` is a place where it was seen for a moment, if there is one.
    """
    bright, dark = np.flatnonzero(lit > 0.7), np.flatnonzero(lit < 0.05)
    if len(bright) < 6 or len(dark) < 6:
        return None
    rows, columns = film.planes[0].shape[1:]
    # The strongest glow over a few neighbouring flashes is the LED: a glint does not keep time with the code.
    where = np.full((rows, columns), passes_px is None, np.uint8)
    if passes_px:
        cv2.circle(where, [int(part / film.cell_px) for part in passes_px], _REACH_CELLS, (1,), -1)
    seed_evidence, seed, seed_at = 0.0, np.zeros(2), 0
    for start in range(0, len(bright) - 5, 4):
        glows = [cv2.blur(_glow(film, frame, dark), (5, 5)) for frame in bright[start : start + 6].tolist()]
        _, peak, _, place = cv2.minMaxLoc(np.sqrt(glows).sum(axis=0), where)
        if peak > seed_evidence:
            seed_evidence, seed, seed_at = peak, np.array(place, float), start + 3
    places, strengths = np.zeros((len(bright), 2)), np.zeros(len(bright))
    for order in (range(seed_at, len(bright)), range(seed_at, -1, -1)):
        near = seed
        for index in order:
            places[index], strengths[index] = _centre(_glow(film, int(bright[index]), dark), near)
            if strengths[index] > 0.4 * strengths[seed_at]:
                near = places[index]
    seen = strengths > 0.5 * np.percentile(strengths, 75)
    if seen.sum() < 6:
        return None
    path = _smooth_path(bright[seen], places[seen], len(lit), width_frames=0.1 / period_s)
    path = np.clip(path, 0, [columns - 1, rows - 1])
    parts = []
    for plane, scale in zip(film.planes, (1, 2, 2), strict=True):
        side = 2 * (PATCH_RADIUS_CELLS // scale) + 1
        centres = np.maximum((path + 0.5) / scale - 0.5, 0)
        crops = [
            cv2.getRectSubPix(image, (side, side), (float(x), float(y)), patchType=cv2.CV_32F)
            for image, (x, y) in zip(plane, centres, strict=True)
        ]
        parts.append(np.array(crops, np.float32).reshape(len(plane), -1))
    x_px, y_px = (np.median(places[seen], axis=0) + 0.5) * film.cell_px
    return Patch(
        film.frames, np.concatenate(parts, axis=1), parts[0].shape[1], film.ambient, (float(x_px), float(y_px))
    )


def _glow(film: Film, frame: int, dark: Ints) -> Floats:
    """What is brighter in this frame than in the dark frames on both sides, which moving texture is not."""
    after = min(int(np.searchsorted(dark, frame)), len(dark) - 1)
    luma = film.planes[0]
    background = cv2.max(luma[dark[max(after - 1, 0)]], luma[dark[after]])
    return np.asarray(cv2.subtract(luma[frame], background), np.float32)


def _centre(glow: Floats, near: Floats) -> tuple[Floats, float]:
    left, top = np.maximum(near.astype(int) - _REACH_CELLS, 0)
    window = glow[top : top + 2 * _REACH_CELLS + 1, left : left + 2 * _REACH_CELLS + 1]
    blurred = np.asarray(cv2.GaussianBlur(window, (0, 0), 1.5), np.float32)
    _, peak, _, (x, y) = cv2.minMaxLoc(blurred)
    rows, columns = np.indices(blurred.shape)
    weights = np.maximum(blurred - 0.4 * peak, 0) * (np.hypot(columns - x, rows - y) < 7) + 1e-9
    return np.array([left + np.average(columns, weights=weights), top + np.average(rows, weights=weights)]), peak


def _smooth_path(frames: Ints, places: Floats, count: int, width_frames: float) -> Floats:
    """A local straight-line fit at every frame, lit or not, fitted again without the points that stray."""
    distance = np.clip(np.arange(count), frames[0] - 2, frames[-1] + 2)[:, None] - frames
    trust = np.ones(len(frames))
    for _ in range(3):
        weights = trust / (1 + (distance / width_frames) ** 2) ** 3
        weights /= weights.sum(axis=1, keepdims=True)
        mean = (weights * distance).sum(axis=1, keepdims=True)
        spread = (weights * (distance - mean) ** 2).sum(axis=1, keepdims=True) + 0.1
        path = (weights * (1 - mean * (distance - mean) / spread)) @ places
        trust = 1 / (1 + np.linalg.norm(path[frames] - places, axis=1) ** 4)
    return np.asarray(path)
