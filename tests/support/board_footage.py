"""A board waved over the simulator's bench, seen through its known lenses."""

from fractions import Fraction

import cv2
import numpy as np

from calibration.cameras import Camera
from rig.media.writer import Encoding, VideoWriter
from rig.sim.optics import camera_view

TEXELS_PER_MM = 4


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


def board_pose(time_s, tilt=0.55):
    """Its axes, as columns, and its middle. It faces up."""
    waves = np.sin(time_s * np.array([0.53, 0.41, 0.23, 0.67, 0.79, 0.37]) + np.arange(6))
    rotation = cv2.Rodrigues(waves[:3] * [tilt, tilt, 0])[0] @ cv2.Rodrigues(np.array([0, 0, 2.5 * waves[2]]))[0]
    return rotation @ np.diag([1, -1, -1]), waves[3:] * [95, 85, 55] + [0, 0, 40]


def board_texture(board):
    across, down = (side + 1 for side in board.corner_grid)
    side = round(board.square_mm * TEXELS_PER_MM)
    if board.dictionary:
        image = board.charuco().generateImage((across * side, down * side))
    else:
        image = (np.indices((down, across)).sum(axis=0) % 2 * 255).astype(np.uint8).repeat(side, 0).repeat(side, 1)
    image = cv2.GaussianBlur(np.pad(image, side // 2, constant_values=255), (0, 0), 2.2)
    return (255 - image if board.is_inverted else image) // 4 * 3 + 30


class BoardCamera:
    def __init__(self, view, board):
        rays = view.rays() @ view.rotation.T.astype(np.float32)
        self.view, self.flat, self.texture = view, rays[..., :2] / rays[..., 2:], board_texture(board)

    def grey(self, pose):
        (axes, middle_mm), view = pose, self.view
        to_camera = view.rotation @ np.column_stack([axes[:, :2] / TEXELS_PER_MM, middle_mm - view.position_mm])
        texels = cv2.perspectiveTransform(self.flat, np.linalg.inv(to_camera))
        texels += (np.array(self.texture.shape[::-1], np.float32) - 1) / 2
        return cv2.remap(self.texture, texels, None, cv2.INTER_LINEAR, borderValue=110)

    def film(self, path, seconds, fps=6, starts_s=0.0):
        with VideoWriter(
            path, *self.view.size, Fraction(fps), Encoding(options={"preset": "ultrafast", "crf": "18"})
        ) as writer:
            for frame in range(seconds * fps):
                grey = self.grey(board_pose(starts_s + frame / fps))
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
