"""A calibration board over the bench, as a view sees it."""

from functools import cache

import cv2
import numpy as np

from calibration.boards import Board
from rig.arrays import Floats, Pixels
from rig.sim.optics import Optics

# Its axes, as columns, and its middle in millimetres.
Pose = tuple[Floats, Floats]

_FACE_UP = np.diag([1.0, -1, -1])
LAID: Pose = (_FACE_UP, np.array([0.0, 0, 15]))
_TEXELS_PER_MM = 4


def waved_pose(time_s: float, tilt: float = 0.55) -> Pose:
    waves = np.sin(time_s * np.array([0.53, 0.41, 0.23, 0.67, 0.79, 0.37]) + np.arange(6))
    rotation = cv2.Rodrigues(waves[:3] * [tilt, tilt, 0])[0] @ cv2.Rodrigues(np.array([0, 0, 2.5 * waves[2]]))[0]
    return rotation @ _FACE_UP, waves[3:] * [95, 85, 55] + [0, 0, 40]


@cache
def _texture(board: Board) -> Pixels:
    across, down = (side + 1 for side in board.corner_grid)
    side = round(board.square_mm * _TEXELS_PER_MM)
    if board.dictionary:
        image = board.charuco().generateImage((across * side, down * side))
    else:
        image = (np.indices((down, across)).sum(axis=0) % 2 * 255).astype(np.uint8).repeat(side, 0).repeat(side, 1)
    blurred = np.asarray(cv2.GaussianBlur(np.pad(image, side // 2, constant_values=255), (0, 0), 2.2), np.uint8)
    return np.asarray((255 - blurred if board.is_inverted else blurred) // 4 * 3 + 30, np.uint8)


class BoardPainter:
    def __init__(self, view: Optics, board: Board) -> None:
        rays = view.rays() @ view.rotation.T.astype(np.float32)
        self._view, self._flat, self._texture = view, rays[..., :2] / rays[..., 2:], _texture(board)

    def grey(self, pose: Pose) -> Pixels:
        """Against a plain background."""
        return self._painted(pose, 110)

    def paint(self, rgb: Pixels, pose: Pose) -> None:
        grey = self._painted(pose, 0)
        cv2.copyTo(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), grey, rgb)

    def _painted(self, pose: Pose, background: int) -> Pixels:
        (axes, middle_mm), view = pose, self._view
        to_camera = view.rotation @ np.column_stack([axes[:, :2] / _TEXELS_PER_MM, middle_mm - view.position_mm])
        middle_texel = (np.array(self._texture.shape[::-1]) - 1) / 2
        to_texture = np.array([[1, 0, middle_texel[0]], [0, 1, middle_texel[1]], [0, 0, 1]]) @ np.linalg.inv(to_camera)
        texels = cv2.perspectiveTransform(self._flat, to_texture)
        grey = cv2.remap(self._texture, texels[..., 0], texels[..., 1], cv2.INTER_LINEAR, borderValue=(background,))
        return np.asarray(grey, np.uint8)
