"""A board waved over the simulator's bench, seen through its known lenses."""

from fractions import Fraction

import cv2
import numpy as np

from calibration.cameras import Camera
from rig.media.writer import Encoding, VideoWriter
from rig.sim.board import BoardPainter, waved_pose
from rig.sim.optics import camera_view


def true_views(count=5):
    return [camera_view(number, 5, np.random.default_rng([0, 1, number])) for number in range(count)]


def as_cameras(views):
    """In the first one's frame."""
    first = views[0]
    return [
        Camera(
            f"C{number + 1}",
            view.size,
            np.array([*view.matrix.diagonal()[:2], *view.matrix[:2, 2], *view.distortion]),
            view.rotation @ first.rotation.T,
            view.rotation @ (first.position_mm - view.position_mm),
        )
        for number, view in enumerate(views)
    ]


class BoardCamera(BoardPainter):
    def film(self, path, seconds, fps=6, starts_s=0.0, rotation_degrees=0):
        encoding = Encoding(options={"preset": "ultrafast", "crf": "18"}, rotation_degrees=rotation_degrees)
        with VideoWriter(path, *self._view.size, Fraction(fps), encoding) as writer:
            for frame in range(seconds * fps):
                grey = self.grey(waved_pose(starts_s + frame / fps))
                writer.write(np.vstack([grey, np.full_like(grey[::2], 128)]))
        return path

    def photograph(self, folder, poses):
        """`poses` by the number that each picture gets."""
        folder.mkdir()
        for number, pose in poses.items():
            cv2.imencode(".png", self.grey(pose))[1].tofile(folder / f"shot {number}.png")
        return folder


def pose_errors(cameras, views):
    """The worst position in mm and direction in degrees, once both rigs are laid over each other."""
    ours, true = (np.array([camera.position_mm for camera in group]) for group in (cameras, as_cameras(views)))
    turns = [truth.rotation.T @ camera.rotation for camera, truth in zip(cameras, as_cameras(views), strict=True)]
    left, _, right = np.linalg.svd(np.sum(turns, axis=0))
    misses_mm = ours @ (left @ right).T - true
    angles = [np.linalg.norm(cv2.Rodrigues(turn @ (left @ right).T)[0]) for turn in turns]
    return np.linalg.norm(misses_mm - misses_mm.mean(axis=0), axis=1).max(), np.degrees(max(angles))
