import numpy as np
import pytest

from calibration.cameras import project
from calibration.formats import ANIPOSE_FILE, exports
from rig.dataset import open_study
from rig.study.calibrations import keep_calibration
from rig.study.store import open_store
from tests.support import studies
from tests.support.commands import rig
from tests.support.keypoints import bench_cameras, film, hand_mm, write_dlc
from tests.support.running import new_study, read_rows


def triangulated(folder, arguments, keypoint="tip"):
    rig("triangulate", *arguments, "--out", folder / "out")
    rows = [row for row in read_rows(folder / "out" / "points.csv") if row["keypoint"] == keypoint]
    table = np.array([[row[key] or "nan" for key in ("time_s", "x_mm", "y_mm", "z_mm")] for row in rows], float)
    return table[:, 0], table[:, 1:]


def rms(errors_mm):
    return np.sqrt(np.nanmean(np.square(errors_mm).sum(axis=1)))


@pytest.mark.parametrize("readout_s", [0, 0.025])
def test_a_quick_hand_is_followed_through_noise_outliers_and_a_rolling_shutter(tmp_path, readout_s):
    times_s, positions_mm = triangulated(tmp_path, film(tmp_path, {"tip": hand_mm}, 900, readout_s=readout_s))
    assert np.isfinite(positions_mm).all()
    assert rms(positions_mm - hand_mm(times_s)) < 0.35
    (measures,) = read_rows(tmp_path / "out" / "measures.csv")
    true_mm = np.linalg.norm(np.diff(hand_mm(np.linspace(times_s[0], times_s[-1], 30_000)), axis=0), axis=1).sum()
    assert float(measures["path_mm"]) == pytest.approx(true_mm, rel=0.01)
    trc = np.loadtxt(tmp_path / "out" / "points.trc", skiprows=6)
    assert (trc[:, 0].tolist(), trc[:, 2:].tolist()) == (list(range(1, len(times_s) + 1)), positions_mm.tolist())


def test_tremor_and_sharp_turns_are_kept_and_a_still_hand_is_not_shaken(tmp_path):
    def tremor_mm(times_s):
        return hand_mm(times_s / 8) + np.sin(2 * np.pi * 9 * times_s)[:, None] * [0.8, 0, 0]

    def zigzag_mm(times_s):
        return np.abs(times_s % 1 - 0.5)[:, None] * [200, 100, 0] - [50, 25, -30]

    arguments = film(tmp_path, {"tremor": tremor_mm, "zigzag": zigzag_mm, "still": lambda at_s: hand_mm(0 * at_s)})
    times_s, positions_mm = triangulated(tmp_path, arguments, "tremor")
    wave = np.sin(2 * np.pi * 9 * times_s)
    assert (positions_mm - hand_mm(times_s / 8))[:, 0] @ wave / (wave @ wave) == pytest.approx(0.8, rel=0.2)
    errors_mm = triangulated(tmp_path, arguments, "zigzag")[1] - zigzag_mm(times_s)
    is_corner = np.abs((times_s + 0.25) % 0.5 - 0.25) < 0.001
    assert rms(errors_mm[~is_corner]) < 0.4
    assert rms(errors_mm[is_corner]) < 2.2  # As far as it moves in 10 ms.
    assert rms(triangulated(tmp_path, arguments, "still")[1] - hand_mm(0 * times_s)) < 0.15


def test_a_gap_stays_empty_and_a_camera_that_follows_the_wrong_thing_is_outvoted(tmp_path):
    def edit(camera, times_s, points):
        points["tip"][(times_s > 5) & (times_s < 7), 2] = 0.9 * (camera.name == "C1")
        points["tip"][(times_s > 10) & (times_s < 14), 0] += 60 * (camera.name == "C2")
        points["never"][:, 2] = 0

    times_s, positions_mm = triangulated(tmp_path, film(tmp_path, {"tip": hand_mm, "never": hand_mm}, edit=edit))
    assert np.isnan(positions_mm[(times_s > 5.1) & (times_s < 6.9)]).all()
    assert np.isfinite(positions_mm[(times_s < 4.9) | (times_s > 7.1)]).all()
    assert rms(positions_mm - hand_mm(times_s)) < 0.4
    assert read_rows(tmp_path / "out" / "measures.csv")[1]["path_mm"] == ""


def test_sleaps_file_gives_what_deeplabcuts_does(tmp_path):
    arguments = film(tmp_path, {"tip": hand_mm}, 90)
    expected = triangulated(tmp_path, arguments)[1]
    rows = (row.split(",", 1) for row in arguments[0].read_text().splitlines()[3:])
    lines = ["track,frame_idx,instance.score,tip.x,tip.y,tip.score", *(f",{frame},0.9,{rest}" for frame, rest in rows)]
    arguments[0].write_text("\n".join(lines))
    assert triangulated(tmp_path, arguments)[1].tolist() == expected.tolist()
    for line, words in ((lines[-1], "comes twice"), (",90,1,1,1,1", "its video has 90 frames"), (",91,1", "cut short")):
        arguments[0].write_text("\n".join([*lines, line]))
        assert words in rig("triangulate", *arguments, "--out", tmp_path / "none", expect=2).err
    assert not list((tmp_path / "none").iterdir())


@pytest.mark.parametrize("video", ["stored", "aligned"])
def test_a_take_gives_its_calibration_its_times_and_its_gestures(calibrated_take, tmp_path, video):
    take = calibrated_take
    for name, camera in take.calibration.items():
        view = take.views[name]
        times_s = view.times_s if video == "stored" else view.times_s[view.nearest(take.timeline())[0]]
        pixels = project([camera], hand_mm(times_s))[0] + (video == "stored") * np.array(view.mask.kept(160, 120)[:2])
        write_dlc(
            tmp_path / f"{take.name}_recording-{name}_videoDLC_resnet50.csv", {"tip": np.insert(pixels, 2, 1, axis=1)}
        )
    arguments = [*tmp_path.glob("*DLC*"), "--take", take.name, "--video", video, "--study", take.root]
    times_s, positions_mm = triangulated(tmp_path, arguments)
    assert rms(positions_mm - hand_mm(times_s)) < 0.2
    assert [row["span"] for row in read_rows(tmp_path / "out" / "measures.csv")] == ["take", "idle", "I4", "idle"]


@pytest.fixture
def calibrated_take(tmp_path):
    cameras = [camera.cropped((0, 0, 640, 480), (160, 120)) for camera in bench_cameras(3)]
    files = {ANIPOSE_FILE: exports(cameras, {})[ANIPOSE_FILE].encode()}
    facts = {"board": "none", "has_origin": True, "held_out_px": 0, "held_out_mm": 0, "warnings": [], "views": []}
    study = new_study(tmp_path / "study")
    with open_store(study) as store:
        keep_calibration(store, files, "tester", **facts)
        studies.seat(store)
        views = [studies.Filming(camera.name, start_s=-0.7 - 0.011 * place) for place, camera in enumerate(cameras)]
        take = studies.film(store, views=views, calibration_id=store.calibration.id)
    (tmp_path / "labels.csv").write_text("label,start_s,end_s\nI4,1,2\n")
    rig("labels", "import", tmp_path / "labels.csv", "--take", take.stem, "--study", study)
    rig("mask", "C1", "--crop", "10,8,140,100", "--study", study)
    return open_study(study).takes()[0]
