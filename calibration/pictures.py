"""One picture of a calibration: where the cameras are, and each one's coverage and residuals."""

import cv2
import numpy as np

from calibration import Array
from calibration.solve import Calibration

_TILE_PX, _ACROSS, _TITLE_PX = (420, 330), 3, 26
_INK, _FAINT, _BLUE, _RED = (30, 30, 30), (200, 200, 200), (200, 100, 0), (40, 40, 210)
_MAGNIFICATION = 10


def draw_calibration(calibration: Calibration) -> bytes:
    """A PNG."""
    tiles = [_poses(calibration), *(_residuals(calibration, number) for number in range(len(calibration.cameras)))]
    tiles += [_tile("")] * (-len(tiles) % _ACROSS)
    page = np.vstack([np.hstack(tiles[first : first + _ACROSS]) for first in range(0, len(tiles), _ACROSS)])
    return cv2.imencode(".png", page)[1].tobytes()


def _tile(title: str) -> Array:
    tile = np.full((_TILE_PX[1], _TILE_PX[0], 3), 255, np.uint8)
    _write(tile, title, (10, 18))
    return tile


def _write(tile: Array, text: str, at: tuple[int, int]) -> None:
    cv2.putText(tile, text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.45, _INK, 1, cv2.LINE_AA)


def _poses(calibration: Calibration) -> Array:
    """Flattened onto the plane in which cameras and board spread most."""
    board_mm = calibration.board_points_mm.reshape(-1, 3)
    anchors_mm = np.array([*(camera.position_mm for camera in calibration.cameras), board_mm.mean(axis=0)])
    axes = np.linalg.svd(anchors_mm - anchors_mm.mean(axis=0))[2][:2]
    flat_mm = np.vstack([anchors_mm, board_mm]) @ axes.T
    px_per_mm = float((np.subtract(_TILE_PX, (120, 100)) / np.maximum(np.ptp(flat_mm, axis=0), 1)).min())
    middle_mm = (flat_mm.min(axis=0) + flat_mm.max(axis=0)) / 2

    def on_tile(points_mm: Array) -> Array:
        return np.asarray((points_mm @ axes.T - middle_mm) * px_per_mm + np.divide(_TILE_PX, 2) + (0, 10), np.int32)

    tile = _tile(f"Cameras and board, {_TILE_PX[0] / px_per_mm:.0f} mm across")
    for point in on_tile(board_mm[:: len(board_mm) // 2000 + 1]).tolist():
        cv2.circle(tile, point, 1, _FAINT, -1)
    for camera in calibration.cameras:
        (x, y), ahead = on_tile(
            np.array([camera.position_mm, camera.position_mm + camera.rotation[2] * 40 / px_per_mm])
        ).tolist()
        cv2.arrowedLine(tile, (x, y), ahead, _BLUE, 2, cv2.LINE_AA, tipLength=0.25)
        cv2.circle(tile, (x, y), 4, _BLUE, -1, cv2.LINE_AA)
        _write(tile, camera.name, (x - 20, y + (20 if ahead[1] < y else -10)))
    return tile


def _residuals(calibration: Calibration, number: int) -> Array:
    camera, report = calibration.cameras[number], calibration.reports[number]
    tile = _tile(f"{camera.name}: covers {report.coverage:.0%}, {report.rms_px:.2f} px; misses drawn x{_MAGNIFICATION}")
    scale, origin = float((np.subtract(_TILE_PX, (20, _TITLE_PX + 10)) / camera.size).min()), np.array([10, _TITLE_PX])
    cv2.rectangle(tile, origin.tolist(), (origin + np.multiply(camera.size, scale)).astype(int).tolist(), _INK)
    if camera.field_px:
        frame = tile[
            origin[1] : origin[1] + int(camera.size[1] * scale), origin[0] : origin[0] + int(camera.size[0] * scale)
        ]
        x, y, radius = (round(part * scale) for part in camera.field_px)
        cv2.circle(frame, (x, y), radius, _INK, 1, cv2.LINE_AA)
    every = slice(None, None, len(calibration.corners_px[number]) // 1000 + 1)
    starts = origin + calibration.corners_px[number][every] * scale
    ends = starts + np.clip(calibration.residuals_px[number][every] * scale * _MAGNIFICATION, -60, 60)
    for start, end in zip(starts.astype(int).tolist(), ends.astype(int).tolist(), strict=True):
        cv2.line(tile, start, end, _RED, 1, cv2.LINE_AA)
        cv2.circle(tile, start, 1, _BLUE, -1)
    return tile
