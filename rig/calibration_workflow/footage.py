"""What the guided calibration wants from its clips. Runs in a worker process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from calibration import seen
from calibration.boards import Board
from calibration.detection import FEWEST_CORNERS, Detector
from calibration.views import Track
from rig.arrays import Pixels
from rig.calibration_workflow.from_files import track_of
from rig.calibration_workflow.inputs import open_inputs
from rig.capture.camera_movement import Baseline
from rig.errors import RefusedError
from rig.media.clip import Clip
from rig.study.manifest import Movement


def moving_board(video: Path, board: Board, is_wide: bool, starts_s: float) -> Track:
    """`starts_s` is for a clip without measured times."""
    (source,) = open_inputs([video])
    track = track_of(source, board, is_wide).without_degenerate_views(board)
    return track if track.is_synchronised else replace(track, times_s=track.times_s + starts_s)


def lying_board(video: Path, board: Board) -> Track:
    track = moving_board(video, board, False, 0.0)
    corners, is_steady = np.full_like(track.corners[0], np.nan), seen(track.corners).mean(axis=0) > 0.5
    corners[is_steady] = np.nanmedian(track.corners[:, is_steady], axis=0)
    return replace(track, times_s=np.zeros(1), corners=corners[None], is_video=False)


def bare_bench(video: Path, board: Board) -> bytes:
    clip = Clip.open(video)
    grey = clip.picture(clip.keyframe_near(1)).planes()[0]
    if seen(Detector(board).corners(grey)).sum() >= FEWEST_CORNERS:
        raise RefusedError("The board is still in view. Take it away, and set the bench as for a take.")
    return png_of(grey)


def png_of(grey: Pixels) -> bytes:
    return cv2.imencode(".png", grey)[1].tobytes()


def least_movements(videos: Sequence[Path], baselines: Sequence[Baseline]) -> list[Movement]:
    """The board may hide the bench in one of the pictures."""
    return [baseline.movements_in(Clip.open(video))[0] for video, baseline in zip(videos, baselines, strict=True)]
