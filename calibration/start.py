"""A first guess: each lens alone, then cameras chained along the pairs that share most views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from calibration import Array, CalibrationError, seen
from calibration.boards import Board
from calibration.cameras import Camera, to_pixels
from calibration.views import Track

FEWEST_VIEWS = 4
_FEWEST_SHARED = 3
_LENS_VIEWS = 16
_LARGEST_OFFSET_S = 5.0
_SIMPLE_LENS = (
    cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_PRINCIPAL_POINT | cv2.CALIB_FIX_ASPECT_RATIO
    | cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3
)  # fmt: skip


@dataclass(frozen=True)
class Sighted:
    """A camera, its track, and the board's pose (4x4) in its own frame for each picture; NaN where unseen."""

    camera: Camera
    track: Track
    poses: Array

    @property
    def has_pose(self) -> Array:
        return np.asarray(~np.isnan(self.poses[:, 0, 0]))

    @classmethod
    def through(cls, camera: Camera, track: Track, board: Board) -> Sighted:
        return cls(camera, track, np.array([_pose(camera, board, view) for view in track.corners]))


def sight(track: Track, board: Board) -> Sighted:
    counts = seen(track.corners).sum(axis=1)
    usable = np.flatnonzero(counts)
    if len(usable) < FEWEST_VIEWS:
        raise CalibrationError(
            f"{track.name} shows enough of the board in only {len(usable)} of {len(counts)} pictures. "
            "Hold it closer to that camera, still and well lit, at several tilts."
        )
    good = usable[counts[usable] >= np.median(counts[usable])]
    chosen = track.corners[good[:: -(-len(good) // _LENS_VIEWS)]]
    lens = _wide_lens(track, chosen, board) if track.is_wide else _ordinary_lens(track, chosen, board)
    return Sighted.through(_unposed(track, lens), track, board)


def _unposed(track: Track, lens: Array) -> Camera:
    return Camera(track.name, track.size, lens, np.eye(3), np.zeros(3), track.is_wide, track.field_px)


def _plain_lens(track: Track, focal_px: float) -> Array:
    return np.array([focal_px, focal_px, *track.centre_px, 0, 0, 0, 0, 0])


def _ordinary_lens(track: Track, views: Array, board: Board) -> Array:
    guess = _unposed(track, _plain_lens(track, 0.9 * max(track.size)))
    _, matrix, distortion, _, _ = cv2.calibrateCamera(
        [board.corners_mm[seen(view)].astype(np.float32) for view in views],
        [view[seen(view)].astype(np.float32) for view in views],
        track.size, guess.matrix, np.zeros(5), flags=_SIMPLE_LENS,
    )  # fmt: skip
    if not 0.2 < matrix[0, 0] / guess.lens[0] < 8 or abs(np.ravel(distortion)[0]) > 1:  # A board never tilted.
        return guess.lens
    return np.array([matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2], *np.ravel(distortion)])


def _wide_lens(track: Track, views: Array, board: Board) -> Array:
    """The focal length at which a flat board explains the views best."""

    def misfit_px(lens: Array) -> float:
        poses = np.array([_pose(_unposed(track, lens), board, view) for view in views])
        local_mm = board.corners_mm @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
        return float(np.nanmean(np.abs(to_pixels(lens, local_mm, is_wide=True) - views)))

    return min((_plain_lens(track, share * max(track.size)) for share in np.geomspace(0.2, 2, 24)), key=misfit_px)


def _pose(camera: Camera, board: Board, corners: Array) -> Array:
    pose, visible = np.full((4, 4), np.nan), seen(corners)
    if visible.any():
        _, rotation, translation = cv2.solvePnP(
            board.corners_mm[visible], camera.rays(corners[visible]), np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_SQPNP
        )
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(rotation)[0], np.ravel(translation)
    return pose


def chain(cameras: Sequence[Sighted], board: Board, steady: Sequence[int] = (0,)) -> list[Sighted]:
    """Poses in the world of the `steady` cameras, times on their clock, and chessboard corners in their order."""
    waiting = dict(enumerate(cameras))
    placed = {number: waiting.pop(number) for number in steady}
    while waiting:
        shared, known, new = max(
            (len(_shared(placed[known], one)[0]), -known, -new) for known in placed for new, one in waiting.items()
        )
        if blind := [one.camera.name for one in cameras if not len(_shared(one, one)[0])]:
            raise CalibrationError(f"{', '.join(blind)} saw no board. Hold it in view, facing the lens.")
        if shared < _FEWEST_SHARED:
            names = [", ".join(one.camera.name for one in group.values()) for group in (waiting, placed)]
            raise CalibrationError(
                f"{names[0]} and {names[1]} see the board together in at most {shared} pictures, and {_FEWEST_SHARED} "
                "are needed. Hold it between one camera of each group, facing both."
            )
        placed[-new] = _place(_in_step(placed[-known], waiting.pop(-new), board), placed[-known], board)
    return [placed[number] for number in range(len(cameras))]


def _shared(known: Sighted, new: Sighted, shift_s: float = 0.0) -> tuple[Array, Array]:
    theirs = new.track.nearest(known.track.times_s - shift_s)
    ours = np.flatnonzero(known.has_pose & (theirs >= 0) & new.has_pose[theirs])
    return ours, theirs[ours]


def _turn_poses(board: Board) -> Array:
    """For each order of the corners, the motion of the board that it amounts to."""
    poses = np.tile(np.eye(4), (len(board.turns), 1, 1))
    for pose, turn in zip(poses, board.turns, strict=True):
        pose[:2, :2] = np.linalg.lstsq(board.corners_mm[:, :2], board.corners_mm[turn, :2])[0].T
    return poses


def _disagreements(known: Sighted, new: Sighted, board: Board, shift_s: float, most: int) -> tuple[Array, Array]:
    """Relative poses that some shared views propose, and how badly each fits each view in each turn, in mm."""
    ours, theirs = _shared(known, new, shift_s)
    turned = new.poses[theirs][:, None] @ _turn_poses(board)
    stride = -(-len(ours) // most) or 1
    proposals = (turned[::stride] @ np.linalg.inv(known.poses[ours[::stride]])[:, None]).reshape(-1, 4, 4)
    outline = np.column_stack([board.corners_mm[[0, board.corner_grid[0] - 1, -1]], np.ones(3)]).T
    expected = proposals[:, None] @ (known.poses[ours] @ outline)
    return proposals, np.linalg.norm(expected[:, :, None] - turned @ outline, axis=-2).mean(axis=-1)


def _in_step(known: Sighted, new: Sighted, board: Board) -> Sighted:
    """Videos that began at different moments, to the nearest picture. The fit finds the rest."""
    if not (known.track.is_video and new.track.is_video) or (known.track.is_synchronised and new.track.is_synchronised):
        return new
    reach, least_shared = int(_LARGEST_OFFSET_S / new.track.step_s), max(8, len(_shared(known, new)[0]) // 2)

    def misfit_mm(shift_s: float) -> float:
        if len(_shared(known, new, shift_s)[0]) < least_shared:
            return np.inf
        return float(np.median(_disagreements(known, new, board, shift_s, 6)[1].min(axis=2), axis=1).min())

    shift_s = min((steps * new.track.step_s for steps in range(-reach, reach + 1)), key=misfit_mm)
    if not misfit_mm(shift_s) < 0.7 * misfit_mm(0):
        return new
    return replace(new, track=replace(new.track, times_s=new.track.times_s + shift_s))


def _place(new: Sighted, known: Sighted, board: Board) -> Sighted:
    proposals, misfits_mm = _disagreements(known, new, board, 0, 40)
    scores_mm = misfits_mm.min(axis=2).mean(axis=1) / 4 + np.median(misfits_mm.min(axis=2), axis=1)
    best = int(scores_mm.argmin())
    turns = misfits_mm.argmin(axis=2)
    rivals = (turns != turns[best]).mean(axis=1) > 0.5
    if rivals.any() and scores_mm[rivals].min() < 2 * scores_mm[best] + 0.1 * board.square_mm:
        raise CalibrationError(
            f"{known.camera.name} and {new.camera.name} cannot tell which end of the chessboard is which. "
            "Move and tilt it more between pictures, or use a ChArUco board."
        )
    corners, poses, theirs = new.track.corners.copy(), new.poses.copy(), _shared(known, new)[1]
    if len(board.turns) > 1:
        # A picture that is not shared follows its nearest shared one, since a video's corners keep their order.
        for picture in np.flatnonzero(new.has_pose):
            turn = turns[best, np.abs(theirs - picture).argmin()]
            corners[picture] = corners[picture, board.turns[turn]]
            poses[picture] = poses[picture] @ _turn_poses(board)[turn]
    camera = new.camera.with_pose(proposals[best] @ known.camera.pose)
    return Sighted(camera, replace(new.track, corners=corners), poses)
