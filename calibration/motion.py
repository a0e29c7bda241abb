"""Whether a camera has turned or zoomed, from two pictures of a bench on which other things have moved too.

Each part of the reference is followed into the new picture and has one vote. A turn or a zoom moves all parts in
step. Hands and tissue move only their own, and comparing local contrast leaves the lighting out.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from calibration import Array

_WIDEST_PX = 640
_GRID = (24, 18)
_WINDOW_PX = 21
_AGREEMENT_PX = 0.4
_LEAST_LIKENESS = 0.7
# Shares of the reference's parts: that must agree, and that prove by staying put that the camera did too.
_LEAST_AGREEING, _LEAST_STAYING = 0.12, 0.08
_PROPOSALS = 400


@dataclass(frozen=True)
class Motion:
    turn_degrees: float
    # 0.01 is 1 % closer.
    zoom: float


def motion_between(reference: Array, picture: Array, focal_share: float) -> Motion | None:
    """Of grey pictures; `focal_share` is the focal length in widths. None if they have too little in common."""
    width = min(reference.shape[1], _WIDEST_PX)
    size = (width, round(width * reference.shape[0] / reference.shape[1]))
    if min(np.subtract(size, _GRID)) < _WINDOW_PX:
        return None
    before, after = (_contrast(cv2.resize(one, size, interpolation=cv2.INTER_AREA)) for one in (reference, picture))
    parts = _distinct_points(before)
    starts, ends = _followed(before, after, parts)
    if len(starts) < max(10, _LEAST_AGREEING * len(parts)):
        return None
    focal_px, flow_px = focal_share * width, ends - starts
    x, y = ((starts - (np.array(size) - 1) / 2) / focal_px).T
    # How a small turn about each axis, and a zoom, move each point.
    effects = focal_px * np.array([[x * y, -1 - x * x, y, x], [1 + y * y, -x * y, -x, y]]).transpose(2, 0, 1)
    # A large move also shifts the lens, and with it near things against far ones.
    slack_px = _AGREEMENT_PX + 0.08 * np.linalg.norm(flow_px, axis=1)

    def agree(motions: Array) -> Array:
        return np.asarray(np.linalg.norm(np.einsum("pak,...k->...pa", effects, motions) - flow_px, axis=-1) < slack_px)

    pairs = np.random.default_rng(0).integers(len(starts), size=(_PROPOSALS, 2))
    proposals = (np.linalg.pinv(effects[pairs].reshape(-1, 4, 4)) @ flow_px[pairs].reshape(-1, 4, 1))[..., 0]
    agreeing, staying = max(agree(proposals), key=np.count_nonzero), agree(np.zeros(4))
    if (staying & ~agreeing).sum() >= _LEAST_STAYING * len(parts):
        agreeing = staying
    for _ in range(3):
        motion = np.linalg.lstsq(effects[agreeing].reshape(-1, 4), flow_px[agreeing].ravel())[0]
        agreeing = agree(motion)
    if agreeing.sum() < max(10, _LEAST_AGREEING * len(parts)):
        return None
    return Motion(float(np.degrees(np.linalg.norm(motion[:3]))), float(motion[3]))


def _contrast(grey: Array) -> Array:
    smooth = np.asarray(cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.9), np.float32)
    detail = smooth - cv2.GaussianBlur(smooth, (0, 0), 4)
    strength = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 6) + 0.5)
    return np.asarray(np.clip(128 + 45 * detail / strength, 0, 255), np.uint8)


def _distinct_points(image: Array) -> Array:
    """The best in each cell of a grid, so that no one object has many votes."""
    margin = _WINDOW_PX // 2
    quality = cv2.cornerMinEigenVal(image, 11)[margin:-margin, margin:-margin]
    high, wide = quality.shape[0] // _GRID[1], quality.shape[1] // _GRID[0]
    cells = quality[: high * _GRID[1], : wide * _GRID[0]].reshape(_GRID[1], high, _GRID[0], wide).swapaxes(1, 2)
    y, x = np.divmod(cells.reshape(_GRID[1], _GRID[0], -1).argmax(axis=2), wide)
    rows, columns = np.indices(y.shape)
    points = np.dstack([columns * wide + x, rows * high + y]) + margin
    best = cells.max(axis=(2, 3))
    return np.asarray(points[best > 0.05 * np.percentile(best, 90)], np.float32)


def _followed(before: Array, after: Array, points: Array) -> tuple[Array, Array]:
    """Those points that are found again, and where."""
    if not len(points):
        return points, points
    window, found = (_WINDOW_PX, _WINDOW_PX), []
    shift = np.array(cv2.phaseCorrelate(before.astype(np.float32), after.astype(np.float32))[0], np.float32)
    # From rest, as the coarse levels would follow a hand; with those levels; and from a large shift.
    for start, levels in ((points, 0), (points, 3), (points + shift, 1)):
        ends = cv2.calcOpticalFlowPyrLK(
            before, after, points, start.copy(), winSize=window, maxLevel=levels, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )[0]
        found.append(np.reshape(ends, (-1, 2)))
    originals = _patches(before, points)
    likeness = np.array([(originals * _patches(after, ends)).sum(axis=1) for ends in found])
    ends = np.array(found)[likeness.argmax(axis=0), range(len(points))]
    is_found = likeness.max(axis=0) > _LEAST_LIKENESS
    return points[is_found], ends[is_found]


def _patches(image: Array, points: Array) -> Array:
    steps = np.arange(_WINDOW_PX, dtype=np.float32) - _WINDOW_PX // 2
    x, y = (points[:, axis, None] + offsets.ravel() for axis, offsets in enumerate(np.meshgrid(steps, steps)))
    patches = np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR), np.float32)
    patches -= patches.mean(axis=1, keepdims=True)
    return np.asarray(patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6))
