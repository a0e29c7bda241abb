"""From each camera's corners to a calibration, and figures by which to judge it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibration import Array, CalibrationError, seen
from calibration.boards import Board
from calibration.bundle import LENS, OFFSET, PER_CAMERA, POSE, TANGENTIAL, Problem, State, adjust
from calibration.cameras import Camera, triangulate
from calibration.coverage import share_covered
from calibration.start import Sighted, chain, sight
from calibration.views import Track, arrange

_MOST_INSTANTS = 400
_RESAMPLINGS = 6
_LOOSE_FOCAL_SHARE = 0.02
_NARROW_COVERAGE = 0.3
_POOR_FIT_PX = 3.0


@dataclass(frozen=True)
class CameraReport:
    views: int
    views_dropped: int
    shared_views: dict[str, int]
    coverage: float
    rms_px: float
    # What was added to its times; None where none was fitted.
    time_offset_s: float | None
    # Standard errors, from fits that each leave out one stretch of the recording.
    focal_sd_px: float
    position_sd_mm: float


@dataclass(frozen=True)
class Calibration:
    """The world is the first camera's frame until an origin is set. Held-out figures are from a fit without them."""

    cameras: list[Camera]
    board: Board
    reports: list[CameraReport]
    held_out_px: float
    held_out_mm: float | None
    warnings: list[str]
    # For pictures: per camera the corners and their residuals, and the board's corners in the world.
    corners_px: list[Array]
    residuals_px: list[Array]
    board_points_mm: Array


def calibrate(tracks: Sequence[Track], board: Board) -> Calibration:
    sighted = chain([sight(track.without_degenerate_views(board), board) for track in tracks], board)
    is_free = _unknowns(tracks)
    is_free[0, POSE] = False
    return _solve(tracks, sighted, board, is_free)


def refit(
    tracks: Sequence[Track], board: Board, cameras: Sequence[Camera], moved: Collection[str], rezoomed: Collection[str]
) -> Calibration:
    """New poses for the cameras that have `moved`, and new lenses too where `rezoomed`. The world stays.

    A track for which `cameras` has no camera of that name is of a new one, which gets both.
    """
    known = {camera.name: camera for camera in cameras}
    steady = [number for number, track in enumerate(tracks) if track.name in known and track.name not in moved]
    if not steady:
        raise CalibrationError("Every camera has moved, or the bench has. Calibrate anew.")
    usable = [track.without_degenerate_views(board) for track in tracks]
    sighted = [
        Sighted.through(known[one.name], one, board) if one.name in known else sight(one, board) for one in usable
    ]
    is_free = _unknowns(tracks)
    is_free[steady, POSE] = False
    is_free[[track.name in known and track.name not in rezoomed for track in tracks], LENS] = False
    return _solve(tracks, chain(sighted, board, steady), board, is_free)


def with_origin(calibration: Calibration, stills: Sequence[Track]) -> Calibration:
    """Moves the world onto a board that lies still: x across it, y up its print, and z out of its face."""
    board, cameras = calibration.board, calibration.cameras
    sighted = [
        Sighted.through(camera, still.without_degenerate_views(board), board)
        for camera, still in zip(cameras, stills, strict=True)
    ]
    if not any(one.has_pose.any() for one in sighted):
        raise CalibrationError("No camera sees the board. Lay it on the bench, face up, where the tissue will be.")
    problem, state = _set_up(sighted, board, _unknowns(stills))
    state = adjust(problem, state, boards_only=True)
    if (miss_px := _rms(problem.residuals(state))) > _POOR_FIT_PX:
        raise CalibrationError(
            f"The cameras disagree by {miss_px:.0f} px on where the board is. Let it lie still. "
            "If it did, a camera has moved: start over."
        )
    to_old = state.board_poses[0] @ np.diag([1, -1, -1, 1])
    return replace(
        calibration,
        cameras=[camera.with_pose(camera.pose @ to_old) for camera in cameras],
        board_points_mm=(calibration.board_points_mm - to_old[:3, 3]) @ to_old[:3, :3],
    )


def _unknowns(tracks: Sequence[Track]) -> Array:
    first, is_free = tracks[0], np.ones((len(tracks), PER_CAMERA), bool)
    is_free[:, TANGENTIAL] = not first.is_wide
    is_free[:, OFFSET] = [
        track is not first
        and track.is_video
        and first.is_video
        and not (track.is_synchronised and first.is_synchronised)
        for track in tracks
    ]
    return is_free


def _solve(tracks: Sequence[Track], sighted: Sequence[Sighted], board: Board, is_free: Array) -> Calibration:
    problem, state = _set_up(sighted, board, is_free)
    state = adjust(problem, state)
    cameras, views, residuals = _cameras(tracks, state), problem.views, problem.residuals(state)
    focal_sd_px, position_sd_mm = _resample(problem, state, tracks)
    reports, corners_px, residuals_px = [], [], []
    for number, (track, one) in enumerate(zip(tracks, sighted, strict=True)):
        own = (views.camera == number)[:, None] & seen(views.corners)
        corners_px.append(views.corners[own])
        residuals_px.append(residuals[own])
        instants = views.instant[views.camera == number]
        shift_s = float(one.track.times_s[0] - track.times_s[0] + state.offsets_s[number])
        reports.append(
            CameraReport(
                views=len(instants),
                views_dropped=int(seen(track.corners).any(axis=1).sum() - one.has_pose.sum()),
                shared_views={
                    other.name: int(np.isin(views.instant[views.camera == place], instants).sum())
                    for place, other in enumerate(tracks)
                    if other is not track
                },
                coverage=share_covered(one.track),
                rms_px=_rms(residuals[own]),
                time_offset_s=shift_s if is_free[number, OFFSET] else None,
                focal_sd_px=float(focal_sd_px[number]),
                position_sd_mm=float(position_sd_mm[number]),
            )
        )
    poses = state.board_poses[np.unique(views.instant)]
    points_mm = board.corners_mm @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
    warnings = [
        line
        for camera, report, is_fitted in zip(cameras, reports, is_free[:, 0], strict=True)
        for line in _warnings(camera, report, is_fitted)
    ]
    return Calibration(
        cameras, board, reports, *_held_out(problem, state, tracks), warnings, corners_px, residuals_px, points_mm
    )


def _set_up(sighted: Sequence[Sighted], board: Board, is_free: Array) -> tuple[Problem, State]:
    tracks = [one.track for one in sighted]
    instants_s = tracks[0].times_s
    for track in tracks[1:]:  # Cameras that are linked in a chain see the board when the first does not.
        nearest = replace(tracks[0], times_s=instants_s).nearest(track.times_s)
        instants_s = np.union1d(instants_s, track.times_s[nearest < 0])
    views = arrange(tracks, instants_s)[0]
    instants_s = instants_s[_thinned(views.camera, views.instant)]
    views, pictures = arrange(tracks, instants_s)

    board_poses = np.tile(np.eye(4), (len(instants_s), 1, 1))
    for view in np.argsort(seen(views.corners).sum(axis=1), kind="stable"):  # The fullest view has the last word.
        one = sighted[views.camera[view]]
        board_poses[views.instant[view]] = np.linalg.inv(one.camera.pose) @ one.poses[pictures[view]]
    sizes, centres_px = np.array([track.size for track in tracks]), np.array([track.centre_px for track in tracks])
    problem = Problem(views, board.corners_mm, sizes, centres_px, is_free, tracks[0].is_wide)
    lenses, poses = np.array([one.camera.lens for one in sighted]), np.array([one.camera.pose for one in sighted])
    return problem, State(lenses, poses, np.zeros(len(tracks)), board_poses)


def _thinned(camera: Array, instant: Array) -> Array:
    """Evenly over time, but keeping some of every combination of cameras, since a rare one may be the only link."""
    instants = np.unique(instant)
    combinations = np.bincount(instant, 2.0**camera)[instants]
    stride = -(-len(instants) // _MOST_INSTANTS)
    groups = (instants[combinations == one] for one in np.unique(combinations))
    return np.sort(np.concatenate([group[:: max(1, min(stride, len(group) // 8))] for group in groups]))


def _cameras(tracks: Sequence[Track], state: State) -> list[Camera]:
    parts = zip(tracks, state.lenses, state.camera_poses, strict=True)
    return [
        Camera(one.name, one.size, lens, pose[:3, :3], pose[:3, 3], one.is_wide, one.field_px)
        for one, lens, pose in parts
    ]


def _rms(residuals: Array) -> float:
    return float(np.sqrt(np.nanmean((residuals**2).sum(axis=-1))))


def _resample(problem: Problem, state: State, tracks: Sequence[Track]) -> tuple[Array, Array]:
    """The formal covariance is far too hopeful, since errors go together in time. A jackknife over stretches is not."""
    count = min(_RESAMPLINGS, len(state.board_poses))
    stretch = problem.views.instant * count // len(state.board_poses)
    fits = [adjust(problem.of(stretch != left_out), state, steps=3) for left_out in range(count)]
    positions_mm = np.array([[camera.position_mm for camera in _cameras(tracks, fit)] for fit in fits])
    focal_sd_px = np.std([fit.lenses[:, 0] for fit in fits], axis=0)
    return focal_sd_px * np.sqrt(count - 1), np.linalg.norm(positions_mm.std(axis=0), axis=1) * np.sqrt(count - 1)


def _held_out(problem: Problem, state: State, tracks: Sequence[Track]) -> tuple[float, float | None]:
    """Reprojection error, and the error of distances between triangulated corners."""
    is_held = problem.views.instant // (4 if tracks[0].is_video and len(state.board_poses) >= 12 else 1) % 3 == 1
    held = problem.of(is_held)
    fit = adjust(held, adjust(problem.of(~is_held), state, steps=8), steps=4, boards_only=True)
    pixels = np.full((len(tracks), len(state.board_poses), len(problem.corners_mm), 2), np.nan)
    pixels[held.views.camera, held.views.instant] = held.views.corners_at_instants(fit.offsets_s)
    first, second = np.triu_indices(len(problem.corners_mm), 1)
    printed_mm = np.linalg.norm(problem.corners_mm[first] - problem.corners_mm[second], axis=-1)
    points_mm = triangulate(_cameras(tracks, fit), pixels[:, np.unique(held.views.instant)])
    errors_mm = (np.linalg.norm(points_mm[:, first] - points_mm[:, second], axis=-1) - printed_mm)[..., None]
    return _rms(held.residuals(fit)), _rms(errors_mm) if seen(errors_mm).any() else None


def _warnings(camera: Camera, report: CameraReport, lens_is_fitted: bool) -> Iterator[str]:
    if (loose := report.focal_sd_px / camera.lens[0]) > _LOOSE_FOCAL_SHARE:
        remedy = "Show it the board nearer, further and more tilted."
        yield f"{camera.name}: its lens is poorly constrained (focal length ±{loose:.1%}). {remedy}"
    if lens_is_fitted and report.coverage < _NARROW_COVERAGE:
        yield f"{camera.name}: the board covered only {report.coverage:.0%} of its picture. Take it into the corners."
    if report.rms_px > _POOR_FIT_PX:
        remedy = "Check that the board is flat and slow, and that the pictures belong together."
        yield f"{camera.name}: corners miss by {report.rms_px:.1f} px. {remedy}"
