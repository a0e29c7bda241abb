"""Calibrated cameras: projecting points into them, and triangulating from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from calibration import Array, seen

_UNDISTORTION = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 100, 1e-9)


@dataclass(frozen=True)
class Camera:
    """`lens` is fx, fy, cx, cy, k1, k2, p1, p2, k3.

    A wide lens is OpenCV's fisheye: those terms bend the angle from the axis, not its tangent, and p1 = p2 = 0.
    """

    name: str
    size: tuple[int, int]
    lens: Array
    rotation: Array
    translation_mm: Array
    is_wide: bool = False
    # An endoscope's round picture: the x and y of its middle, and its radius.
    field_px: tuple[float, float, float] | None = None

    @property
    def matrix(self) -> Array:
        fx, fy, cx, cy = self.lens[:4]
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @property
    def distortion(self) -> Array:
        """In OpenCV's order for its kind of lens."""
        return np.concatenate([self.lens[[4, 5, 8]], [0.0]]) if self.is_wide else self.lens[4:]

    @property
    def pose(self) -> Array:
        """From the world to the camera, as a 4x4 matrix."""
        return np.vstack([np.column_stack([self.rotation, self.translation_mm]), [0, 0, 0, 1]])

    def with_pose(self, pose: Array) -> Camera:
        return replace(self, rotation=pose[:3, :3], translation_mm=pose[:3, 3])

    def cropped(self, box: tuple[int, int, int, int], size: tuple[int, int] | None = None) -> Camera:
        """For the pictures cut to left, top, width and height, and then scaled to `size`."""
        size, corner = size or box[2:], np.array(box[:2])
        scale = np.divide(size, box[2:])

        def moved(point: Array) -> Array:
            return np.asarray((point - corner + 0.5) * scale - 0.5)

        field_px = None
        if self.field_px:
            x, y = moved(np.array(self.field_px[:2])).tolist()
            field_px = (x, y, self.field_px[2] * float(scale[0]))
        lens = np.concatenate([self.lens[:2] * scale, moved(self.lens[2:4]), self.lens[4:]])
        return replace(self, size=size, lens=lens, field_px=field_px)

    def rays(self, pixels: Array) -> Array:
        """Where the ray through each pixel meets the plane z = 1."""
        # OpenCV's few default steps fall short on a strong lens, and version 5 renamed this.
        iterate = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        flat = iterate(pixels[:, None], self.matrix, self.lens[4:], R=None, P=None, criteria=_UNDISTORTION)
        flat = np.reshape(flat, (-1, 2))
        angles = np.clip(np.linalg.norm(flat, axis=1, keepdims=True), 1e-9, 1.55)
        return np.asarray(flat * np.tan(angles) / angles if self.is_wide else flat)

    @property
    def position_mm(self) -> Array:
        return np.asarray(-self.rotation.T @ self.translation_mm)

    @property
    def rotation_vector(self) -> Array:
        return np.ravel(cv2.Rodrigues(self.rotation)[0])


def project(cameras: Sequence[Camera], points_mm: Array) -> Array:
    """From (..., 3) to (cameras, ..., 2)."""
    return np.array(
        [
            to_pixels(one.lens, np.asarray(points_mm) @ one.rotation.T + one.translation_mm, one.is_wide)
            for one in cameras
        ]
    )


def triangulate(cameras: Sequence[Camera], pixels: Array) -> Array:
    """From (cameras, ..., 2) to (..., 3). A point that fewer than two cameras see is NaN."""
    pixels = np.asarray(pixels, float)
    flat = pixels.reshape(len(cameras), -1, 2)
    rows = np.zeros((flat.shape[1], len(cameras), 2, 4))
    for number, (camera, points) in enumerate(zip(cameras, flat, strict=True)):
        if seen(points).any():
            rays, pose = camera.rays(points[seen(points)]), camera.pose
            rows[seen(points), number] = rays[..., None] * pose[2] - pose[:2]
    enough = seen(flat).sum(axis=0) >= 2
    equations = rows[enough].reshape(-1, 2 * len(cameras), 4)
    points_mm = np.full((flat.shape[1], 3), np.nan)
    points_mm[enough] = -(np.linalg.pinv(equations[..., :3]) @ equations[..., 3:])[..., 0]
    return points_mm.reshape(*pixels.shape[1:-1], 3)


def to_pixels(lens: Array, local_mm: Array, is_wide: bool = False) -> Array:
    if is_wide:
        return to_pixels(lens, _by_angle(local_mm)[0])
    fx, fy, cx, cy, k1, k2, p1, p2, k3 = np.moveaxis(lens, -1, 0)
    x, y = local_mm[..., 0] / local_mm[..., 2], local_mm[..., 1] / local_mm[..., 2]
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    v = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    return np.stack([fx * u + cx, fy * v + cy], axis=-1)


def pixel_derivatives(lens: Array, local_mm: Array, is_wide: bool = False) -> tuple[Array, Array]:
    """Of `to_pixels`: by the lens (..., 2, 9) and by the point (..., 2, 3)."""
    if is_wide:
        bent, by_local = _by_angle(local_mm)
        by_lens, by_bent = pixel_derivatives(lens, bent)
        return by_lens, by_bent[..., :2] @ by_local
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


def _by_angle(local_mm: Array) -> tuple[Array, Array]:
    """The point at z = 1 that is as far from the axis as this one's angle, and its derivative (..., 2, 3)."""
    across, depth = local_mm[..., :2], local_mm[..., 2:]
    radius = np.maximum(np.linalg.norm(across, axis=-1, keepdims=True), 1e-6)
    scale, inverse = np.arctan2(radius, depth) / radius, 1 / (radius**2 + depth**2)
    scale_by_local = np.concatenate([across * (depth * inverse - scale) / radius**2, -inverse], axis=-1)
    derivative = across[..., None] * scale_by_local[..., None, :] + scale[..., None] * np.eye(2, 3)
    return np.concatenate([across * scale, np.ones_like(depth)], axis=-1), derivative
