"""Calibrated cameras: projecting points into them, and triangulating from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from calibration import Array, seen

_UNDISTORTION = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 100, 1e-9)


@dataclass(frozen=True)
class Camera:
    """`lens` is fx, fy, cx, cy, k1, k2, p1, p2, k3."""

    name: str
    size: tuple[int, int]
    lens: Array
    rotation: Array
    translation_mm: Array

    @property
    def matrix(self) -> Array:
        fx, fy, cx, cy = self.lens[:4]
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @property
    def distortion(self) -> Array:
        return self.lens[4:]

    @property
    def position_mm(self) -> Array:
        return np.asarray(-self.rotation.T @ self.translation_mm)

    @property
    def rotation_vector(self) -> Array:
        return np.ravel(cv2.Rodrigues(self.rotation)[0])


def project(cameras: Sequence[Camera], points_mm: Array) -> Array:
    """From (..., 3) to (cameras, ..., 2)."""
    return np.array(
        [to_pixels(one.lens, np.asarray(points_mm) @ one.rotation.T + one.translation_mm) for one in cameras]
    )


def triangulate(cameras: Sequence[Camera], pixels: Array) -> Array:
    """From (cameras, ..., 2) to (..., 3). A point that fewer than two cameras see is NaN."""
    pixels = np.asarray(pixels, float)
    flat = pixels.reshape(len(cameras), -1, 2)
    rows = np.zeros((flat.shape[1], len(cameras), 2, 4))
    for number, (camera, points) in enumerate(zip(cameras, flat, strict=True)):
        if seen(points).any():
            rays = _undistorted(camera, points[seen(points)])
            pose = np.column_stack([camera.rotation, camera.translation_mm])
            rows[seen(points), number] = rays[..., None] * pose[2] - pose[:2]
    enough = seen(flat).sum(axis=0) >= 2
    rows = rows[enough].reshape(-1, 2 * len(cameras), 4)
    points_mm = np.full((flat.shape[1], 3), np.nan)
    points_mm[enough] = -(np.linalg.pinv(rows[..., :3]) @ rows[..., 3:])[..., 0]
    return points_mm.reshape(*pixels.shape[1:-1], 3)


def _undistorted(camera: Camera, points: Array) -> Array:
    """OpenCV's few default steps fall short on a strong lens."""
    iterate = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # Renamed in OpenCV 5.
    rays = iterate(points[:, None], camera.matrix, camera.distortion, R=None, P=None, criteria=_UNDISTORTION)
    return np.reshape(rays, (-1, 2))


def to_pixels(lens: Array, local_mm: Array) -> Array:
    fx, fy, cx, cy, k1, k2, p1, p2, k3 = np.moveaxis(lens, -1, 0)
    x, y = local_mm[..., 0] / local_mm[..., 2], local_mm[..., 1] / local_mm[..., 2]
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    v = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    return np.stack([fx * u + cx, fy * v + cy], axis=-1)


def pixel_derivatives(lens: Array, local_mm: Array) -> tuple[Array, Array]:
    """Of `to_pixels`: by the lens (..., 2, 9) and by the point (..., 2, 3)."""
    fx, fy, cx, cy, k1, k2, p1, p2, k3 = np.moveaxis(lens, -1, 0)
    depth = local_mm[..., 2]
    x, y = local_mm[..., 0] / depth, local_mm[..., 1] / depth
    r2, pixels = x * x + y * y, to_pixels(lens, local_mm)
    radial, slope = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), k1 + r2 * (2 * k2 + 3 * k3 * r2)
    by_lens = np.zeros((*x.shape, 2, 9))
    by_lens[..., 0, 0], by_lens[..., 1, 1] = (pixels[..., 0] - cx) / fx, (pixels[..., 1] - cy) / fy
    by_lens[..., 0, 2] = by_lens[..., 1, 3] = 1
    for column, power in ((4, r2), (5, r2 * r2), (8, r2 * r2 * r2)):
        by_lens[..., 0, column], by_lens[..., 1, column] = fx * x * power, fy * y * power
    by_lens[..., 0, 6], by_lens[..., 1, 6] = 2 * fx * x * y, fy * (r2 + 2 * y * y)
    by_lens[..., 0, 7], by_lens[..., 1, 7] = fx * (r2 + 2 * x * x), 2 * fy * x * y
    cross = 2 * (x * y * slope + p1 * x + p2 * y)
    by_point = np.empty((*x.shape, 2, 3))
    by_point[..., 0, 0], by_point[..., 0, 1] = fx * (radial + 2 * x * x * slope + 2 * p1 * y + 6 * p2 * x), fx * cross
    by_point[..., 1, 0], by_point[..., 1, 1] = fy * cross, fy * (radial + 2 * y * y * slope + 6 * p1 * y + 2 * p2 * x)
    by_point[..., 2] = -(by_point[..., 0] * x[..., None] + by_point[..., 1] * y[..., None])
    return by_lens, by_point / depth[..., None, None]
