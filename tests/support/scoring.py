"""Scores a calibration on held-out pictures, with OpenCV's own detectors and none of ours."""

from dataclasses import replace

import cv2
import numpy as np

from calibration.boards import Board
from calibration.cameras import triangulate
from calibration.solve import calibrate
from rig.calibration_workflow.from_files import tracks_of
from rig.calibration_workflow.inputs import open_inputs

DESK_BOARD = Board.parse("charuco:4x5:54:40.5:DICT_4X4_1000")


def board_errors_mm(cameras, pixels, board):
    """Between all pairs of triangulated corners."""
    points_mm, (first, second) = triangulate(cameras, pixels), np.triu_indices(len(board.corners_mm), 1)
    printed_mm = np.linalg.norm(board.corners_mm[first] - board.corners_mm[second], axis=-1)
    return np.linalg.norm(points_mm[..., first, :] - points_mm[..., second, :], axis=-1) - printed_mm


def without(tracks, is_held):
    for track in tracks:
        corners = track.corners.copy()
        corners[is_held] = np.nan
        yield replace(track, corners=corners)


def desk_score_mm(folder, as_stills=False, with_offsets=False):
    """Frames 4 to 7 of every twelve are held out. `with_offsets` moves their corners by the fitted times."""
    paths, is_held = sorted(folder.glob("cam_*.mp4")), np.arange(57) // 4 % 3 == 1
    tracks, board = tracks_of(paths, DESK_BOARD)
    tracks = [replace(track, is_video=not as_stills) for track in without(tracks, is_held)]
    pixels, detector = np.full((4, 57, 12, 2), np.nan), cv2.aruco.CharucoDetector(DESK_BOARD.charuco())
    for number, source in enumerate(open_inputs(paths)):
        for frame, picture in source.clip.pictures():
            corners, ids, _, _ = detector.detectBoard(255 - cv2.cvtColor(picture.rgb(), cv2.COLOR_RGB2GRAY))
            if ids is not None:
                pixels[number, frame, np.ravel(ids)] = np.reshape(corners, (-1, 2))
    result = calibrate(tracks, board)
    for own, track, report in zip(pixels, tracks, result.reports, strict=True):
        speeds = np.nan_to_num(replace(track, corners=own).velocities())
        own -= with_offsets * speeds * (report.time_offset_s or 0)
    return np.sqrt(np.nanmean(board_errors_mm(result.cameras, pixels[:, is_held], board) ** 2))


def stereo_scores(folders):
    """RMS in pixels on all pairs, and in millimetres leaving out one pair at a time."""
    tracks, board = tracks_of(folders, Board.parse("chess:9x6:25"))
    errors_mm = [
        board_errors_mm(
            calibrate(list(without(tracks, pair)), board).cameras, [track.corners[pair] for track in tracks], board
        )
        for pair in range(len(tracks[0].corners))
    ]
    residuals_px = np.concatenate(calibrate(tracks, board).residuals_px)
    return np.sqrt((residuals_px**2).sum(axis=1).mean()), np.sqrt(np.mean(np.square(errors_mm)))
