"""Lenses and poses around the bench. Millimetres; z is up, and the origin is under the tissue."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from rig.arrays import Floats

BUMP_DEGREES = np.array([0.3, -0.4, 0])


@dataclass(frozen=True)
class Optics:
    """OpenCV's geometry: x_camera = rotation @ x_world + translation."""

    size: tuple[int, int]
    matrix: Floats
    distortion: Floats
    rotation: Floats
    position_mm: Floats
    is_circular: bool = False

    @classmethod
    def looking_at(
        cls, target_mm: Floats, position_mm: Floats, size: tuple[int, int], focal_px: float, k1: float
    ) -> Optics:
        forward = (target_mm - position_mm) / np.linalg.norm(target_mm - position_mm)
        right = np.cross(forward, [0, 0, 1])
        right /= np.linalg.norm(right)
        matrix = np.array([[focal_px, 0, (size[0] - 1) / 2], [0, focal_px, (size[1] - 1) / 2], [0, 0, 1]])
        rotation = np.array([right, np.cross(forward, right), forward])
        return cls(size, matrix, np.array([k1, k1 * k1, 0, 0, 0]), rotation, position_mm)

    def disturbed(self, turn_degrees: Floats, zoom: float = 1.0) -> Optics:
        """Turned about its own three axes."""
        turn = cv2.Rodrigues(np.radians(turn_degrees))[0]
        return replace(self, rotation=turn @ self.rotation, matrix=self.matrix @ np.diag([zoom, zoom, 1]))

    def bumped(self) -> Optics:
        return self.disturbed(BUMP_DEGREES)

    def project(self, points_mm: Floats) -> tuple[Floats, Floats]:
        """Pixels, and how many pixels a millimetre covers at each point."""
        local = (points_mm - self.position_mm) @ self.rotation.T
        depth_mm = np.maximum(local[:, 2:], 20)
        flat = local[:, :2] / depth_mm
        radius2 = np.minimum((flat**2).sum(axis=1, keepdims=True), 1.5)
        bent = flat * (1 + self.distortion[0] * radius2 + self.distortion[1] * radius2**2)
        return bent * self.matrix[0, 0] + self.matrix[:2, 2], self.matrix[0, 0] / depth_mm[:, 0]

    def rays(self) -> Floats:
        """The direction in the world that each pixel looks in."""
        bent = (np.dstack(np.meshgrid(*map(np.arange, self.size))) - self.matrix[:2, 2]) / self.matrix[0, 0]
        radii = np.linspace(0, 1.2, 512)
        bent_radii = radii * (1 + self.distortion[0] * radii**2 + self.distortion[1] * radii**4)
        bent_radius = np.maximum(np.hypot(bent[..., 0], bent[..., 1]), 1e-9)
        flat = bent * (np.interp(bent_radius, bent_radii, radii) / bent_radius)[..., None]
        return np.asarray((np.dstack([flat, np.ones(flat.shape[:2])]) @ self.rotation), np.float32)


def camera_view(number: int, count: int, random: np.random.Generator) -> Optics:
    """On an arc across from the participant, at alternating heights."""
    azimuth = np.radians(np.interp(number, [0, max(1, count - 1)], [-5, 185]) + random.uniform(-4, 4))
    elevation = np.radians((42, 58, 74, 55, 45)[number % 5] + random.uniform(-3, 3))
    direction = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    target_mm = np.array([0, -15, 15]) + random.uniform(-10, 10, 3)
    position_mm = direction * random.uniform(400, 450)
    return Optics.looking_at(target_mm, position_mm, (640, 480), random.uniform(560, 600), random.uniform(-0.1, -0.05))


def endoscope_view() -> Optics:
    view = Optics.looking_at(np.array([10.0, 20, 15]), np.array([-30.0, 170, 170]), (640, 360), 420, -0.22)
    return replace(view, is_circular=True)
