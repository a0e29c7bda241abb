import json
import shutil
import tomllib
from dataclasses import replace

import cv2
import numpy as np
import pytest

from calibration import CalibrationError
from calibration.boards import DEFAULT_SPEC, Board
from calibration.cameras import pixel_derivatives, project, to_pixels, triangulate
from calibration.detection import identify
from calibration.formats import exports, read_cameras
from calibration.solve import calibrate
from calibration.views import Track
from rig.calibration_workflow.from_files import solve_files
from rig.calibration_workflow.inputs import open_inputs
from rig.errors import InputError, RigError
from rig.sim.board import waved_pose
from tests.support import scoring
from tests.support.board_footage import BoardCamera, as_cameras, pose_errors, true_views
from tests.support.running import rig_command

CHARUCO, CHESS = Board.parse(DEFAULT_SPEC), Board.parse("chess:6x4:30")
VIEWS = true_views()


def exact_tracks(board, times_s, tilt=0.55):
    """Corners as a perfect detector would give them, with a little noise."""
    poses = [waved_pose(time_s, tilt) for time_s in times_s]
    points_mm = np.array([board.corners_mm @ axes.T + middle_mm for axes, middle_mm in poses])
    pixels = project(as_cameras(VIEWS), (points_mm - VIEWS[0].position_mm) @ VIEWS[0].rotation.T)
    pixels += np.random.default_rng(0).normal(0, 0.05, pixels.shape)
    return [
        Track(f"C{number + 1}", (640, 480), np.array(times_s, float), own, False) for number, own in enumerate(pixels)
    ]


@pytest.mark.slow
def test_videos_that_began_apart_give_the_true_rig_and_the_same_answer_twice(tmp_path):
    starts_s = [0, 0.07, -1.39]
    paths = [
        BoardCamera(view, CHARUCO).film(tmp_path / f"C{n}.mp4", 25, starts_s=starts_s[n])
        for n, view in enumerate(VIEWS[:3])
    ]
    runs = [
        rig_command("calibrate", "solve", *paths, "--board", DEFAULT_SPEC, "--out", tmp_path / out, "--json")
        for out in "ab"
    ]
    assert (tmp_path / "a/calibration.toml").read_bytes() == (tmp_path / "b/calibration.toml").read_bytes()
    offsets_s = [camera["time_offset_s"] for camera in json.loads(runs[0].stdout)["cameras"]]
    assert offsets_s[1:] == pytest.approx(starts_s[1:], abs=0.003)
    position_mm, degrees = pose_errors(read_cameras(tmp_path / "a/calibration.toml"), VIEWS[:3])
    assert position_mm < 1
    assert degrees < 0.25


@pytest.mark.parametrize("rotation_degrees", [90, 180, -90])
def test_a_video_is_calibrated_as_opencv_turns_it(tmp_path, rotation_degrees):
    path = BoardCamera(VIEWS[0], CHARUCO).film(tmp_path / "C1.mp4", 1, rotation_degrees=rotation_degrees)
    theirs = cv2.cvtColor(cv2.VideoCapture(str(path)).read()[1], cv2.COLOR_BGR2GRAY)
    (video,) = open_inputs([path])
    for ours in (video.picture(0), next(video.pictures())):
        assert ours.shape == theirs.shape and np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99


def test_pose2sim_is_given_no_fisheye_lens():
    cameras = [replace(camera, is_wide=True) for camera in as_cameras(VIEWS[:2])]
    assert tomllib.loads(exports(cameras, {})["pose2sim/Calib.toml"]) == {}


def test_image_folders_go_together_by_number_when_some_are_missing(tmp_path):
    poses = {number: waved_pose(2.1 * number, tilt=0.3) for number in range(1, 15)}
    folders = [
        BoardCamera(view, CHESS).photograph(
            tmp_path / f"é {place}", {n: pose for n, pose in poses.items() if n != 2 + 7 * place}
        )
        for place, view in enumerate(VIEWS[1:3])
    ]
    assert pose_errors(solve_files(folders, Board.parse("chess:7x5:30")).cameras, VIEWS[1:3])[0] < 3
    (folders[0] / "shot 5.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"shot 5\.png is unreadable"):
        solve_files(folders, CHESS)
    with pytest.raises(RigError, match="No picture shows the board"):
        solve_files(folders[1:], CHARUCO)


@pytest.mark.parametrize(
    "change", [{}, {"is_inverted": True}, {"is_legacy": True}, {"across": 6, "down": 5}, {"across": 6, "down": 7}]
)
def test_the_board_that_is_really_shown_is_worked_out(change):
    asked = Board.parse("charuco:5x6:30:22:DICT_4X4_50")
    camera = BoardCamera(VIEWS[2], shown := replace(asked, **change))
    assert identify(asked, (camera.grey(waved_pose(time_s, tilt=0.2)) for time_s in (3, 11, 20))) == shown


@pytest.mark.parametrize("spec", ["chess:6x4:30", "chess:5x5:30"])
def test_a_chessboards_ends_are_sorted_out_or_it_is_refused(spec):
    board, random = Board.parse(spec), np.random.default_rng(1)

    def shuffled(tracks):
        for track in tracks:
            turns = random.integers(len(board.turns), size=len(track.corners))
            yield replace(
                track,
                corners=np.array([view[board.turns[turn]] for view, turn in zip(track.corners, turns, strict=True)]),
            )

    assert pose_errors(calibrate(list(shuffled(exact_tracks(board, range(0, 60, 2)))), board).cameras, VIEWS)[0] < 1
    with pytest.raises(CalibrationError, match="which end"):
        calibrate(list(shuffled(exact_tracks(board, np.arange(8) * 1e-4))), board)


def test_a_chain_is_enough_and_degenerate_views_and_outliers_do_no_harm():
    tracks = exact_tracks(CHARUCO, range(120))
    for number, track in enumerate(tracks):
        track.corners[~np.isin(np.arange(120) % 4, (number - 1, number))] = np.nan
    tracks[0].corners[0, 6:] = tracks[0].corners[4, 4:] = np.nan
    tracks[1].corners[1:40:4, 3] += 25
    result = calibrate(tracks, CHARUCO)
    assert (result.reports[0].shared_views["C3"], result.reports[0].views_dropped) == (0, 1)
    assert pose_errors(result.cameras, VIEWS)[0] < 2
    tracks[4].corners[:] = np.roll(tracks[4].corners, 1, axis=0)
    tracks[0].corners[:] = np.nan
    with pytest.raises(CalibrationError, match="C1 shows enough of the board in only 0"):
        calibrate(tracks, CHARUCO)
    with pytest.raises(CalibrationError, match="C5 and C4 see the board together in at most 0"):
        calibrate(tracks[3:], CHARUCO)


@pytest.mark.parametrize("seed", range(6))
def test_lone_glimpses_of_a_moving_board_do_no_harm(seed):
    random = np.random.default_rng(seed)
    times_s = random.uniform(0, 3000) + random.uniform(-0.04, 0.04, (3, 1)) + np.arange(120) / 6
    glimpses = random.choice(np.arange(57, 120, 3), 1 + seed, replace=False)

    def errors(pictures):
        tracks = [
            replace(exact_tracks(CHARUCO, own_s)[number], is_video=True, is_synchronised=True)
            for number, own_s in enumerate(times_s)
        ]
        for track in tracks:
            track.corners[~np.isin(np.arange(120), pictures)] = np.nan
        return np.array(pose_errors(calibrate(tracks, CHARUCO).cameras, VIEWS[:3]))

    assert (errors([*range(54), *glimpses]) < errors(range(54)) + np.array([0.2, 0.04])).all()


def test_derivatives_and_projection_agree_with_opencv():
    lens, points_mm = (
        np.array([600, 590, 310, 250, -0.3, 0.1, 0.002, -0.001, 0.05]),
        np.array([[80.0, -50, 300], [-90, 10, 250]]),
    )
    camera = replace(as_cameras(VIEWS)[0], lens=lens)
    pixels, jacobian = cv2.projectPoints(points_mm, np.zeros(3), np.zeros(3), camera.matrix, camera.distortion)
    by_lens, by_point = pixel_derivatives(lens, points_mm)
    assert to_pixels(lens, points_mm) == pytest.approx(pixels.reshape(-1, 2))
    assert np.concatenate([by_point, by_lens], axis=2).reshape(4, -1) == pytest.approx(jacobian[:, 3:15])
    cameras = [camera, *as_cameras(VIEWS)[1:3]]
    seen = project(cameras, points_mm)
    seen[1:, 1] = np.nan
    assert triangulate(cameras, seen) == pytest.approx(np.array([points_mm[0], [np.nan] * 3]), nan_ok=True)


def test_each_export_is_in_its_programs_units(tmp_path):
    cameras = [replace(as_cameras(VIEWS)[number % 5], name=f"C{number}") for number in range(12)]
    files = exports(cameras, {})
    (tmp_path / "calibration.toml").write_text(files["calibration.toml"])
    assert [camera.name for camera in read_cameras(tmp_path / "calibration.toml")] == [
        camera.name for camera in cameras
    ]
    metres = pytest.approx(cameras[1].translation_mm / 1000)
    assert tomllib.loads(files["pose2sim/Calib.toml"])["cam_C1"]["translation"] == metres
    assert tomllib.loads(files["caliscope/camera_array.toml"])["cameras"]["1"]["translation"] == metres
    storage = cv2.FileStorage(files["opencv/C1.yml"], cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    assert storage.getNode("T").mat().ravel() == pytest.approx(cameras[1].translation_mm)
    assert files["colmap/cameras.txt"].split()[6:8] == ["320.0", "240.0"]


@pytest.mark.parametrize(
    "spec", ["", "chess:9x6", "charuco:4x5:54:60:DICT_4X4_50", "charuco:4x5:54:40:DICT_9", "chess:1x900:25"]
)
def test_a_bad_spec_is_refused(spec):
    with pytest.raises(CalibrationError):
        Board.parse(spec)


def test_the_default_board_fits_a4_and_letter(tmp_path):
    for paper in ("a4", "letter"):
        assert (
            rig_command("calibrate", "board", "--out", tmp_path / "board.pdf", "--paper", paper).stdout
            == f"{DEFAULT_SPEC}\n"
        )
        assert (tmp_path / "board.pdf").read_bytes().startswith(b"%PDF")
    assert rig_command("calibrate", "board", "--out", tmp_path / "big.pdf", "--board", "chess:20x20:25").returncode == 2


@pytest.mark.slow
def test_the_real_sets(samples, tmp_path):
    assert scoring.desk_score_mm(samples / "calibration" / "caliscope-desk-4cam", as_stills=True) <= 0.75
    assert scoring.desk_score_mm(samples / "calibration" / "caliscope-desk-4cam", with_offsets=True) <= 0.75
    for side in ("left", "right"):
        shutil.copytree(
            samples / "calibration" / "opencv-stereo-640x480",
            tmp_path / side,
            ignore=lambda _, names, side=side: [name for name in names if side not in name],
        )
        (tmp_path / side).chmod(0o700)
    rms_px, rms_mm = scoring.stereo_scores([tmp_path / "left", tmp_path / "right"])
    assert rms_px <= 0.22
    assert rms_mm <= 0.31
