"""A technician calibrates the simulated rig, and a camera is then bumped."""

import asyncio
import json
from dataclasses import replace

import numpy as np
import pytest

from calibration.formats import read_cameras
from rig.devices.config import read_rig, rig_to_toml
from rig.errors import RigError
from rig.sim.optics import camera_view
from rig.study.verify import verify
from tests.support.operator import operator_at
from tests.support.running import end, new_study, rig_command, running_rig

VIEWS = [camera_view(number, 3, np.random.default_rng([0, 1, number])) for number in range(3)]


def assert_is_true(folder, views):
    """The board that gave the origin lies 15 mm above the simulator's."""
    for camera, view in zip(read_cameras(folder / "calibration.toml"), views, strict=True):
        assert camera.position_mm == pytest.approx(view.position_mm - [0, 0, 15], abs=4)
        assert camera.rotation == pytest.approx(view.rotation, abs=0.006)


@pytest.mark.slow
def test_from_the_board_to_takes_that_name_it_and_a_refit(tmp_path):
    async def finish(rig):
        async with operator_at(rig) as technician:
            await technician.sees("Enrol a new participant")
            await technician.opens("b", "Shared views")
            await technician.opens("t", "Error on held-out pictures")
            rig.fault("bench", "board-laid")
            await technician.does("Set the origin")
            await technician.does("Save the calibration")
            await technician.sees("The board is still in view")
            rig.mend_all()
            await technician.does("Save the calibration")
            await technician.does("Done")
            await technician.sees("Enrol a new participant")

    async def begin_anew(rig):
        async with operator_at(rig) as technician:
            await technician.sees("b Refit")
            await technician.opens("b", "Enter  Refit the changed cameras")

    with running_rig(tmp_path, "--cameras", 3) as rig:
        assert rig.cli("calibrate", "fit").stderr.startswith("No round has been recorded")
        rig.fault("bench", "board-waved")
        assert "with C2" in rig.cli("calibrate", "record", "--seconds", 9).stdout
        asyncio.run(finish(rig))
        (first,) = (rig.study / "calibration").iterdir()
        assert_is_true(first, VIEWS)
        assert read_cameras(first / "endo" / "calibration.toml")[0].field_px == pytest.approx((320, 180, 238), abs=2)

        rig.fault("C2", "bumped")
        rig.seat()
        poses = {one["device"]: one["level"] for one in rig.job("preflight")["checks"] if one["subject"] == "pose"}
        assert poses == {"C1": "ok", "C2": "warning", "C3": "ok"}
        take = rig.record()
        assert (take.calibration_id, take.complaints) == (first.name, [])
        assert take.warnings == ["C2: It has turned by 0.5° since the calibration."]
        rig.call("accept")

        rig.fault("bench", "board-waved")
        assert rig.job("calibrate", step="refit", seconds=5)["calibration"]["draft"]["refitted"] == ["C2"]
        rig.fault("bench", "board-waved", False)
        second = first.with_name(rig.job("calibrate", step="save")["calibration"]["current"]["id"])
        bumped = replace(VIEWS[1], rotation=VIEWS[1].disturbed(np.array([0.3, -0.4, 0])).rotation)
        assert_is_true(second, [VIEWS[0], bumped, VIEWS[2]])
        assert (second / "endo" / "calibration.toml").exists()

        end(rig.daemon)
        rig_file = rig.simulator_folder / "rig.toml"
        rig_file.write_text(rig_file.read_text().replace("zoom_step = 0", "zoom_step = 3", 1))
        rig.start_daemon()
        with pytest.raises(RigError, match="C1: The calibration is for zoom step 0"):
            rig.job("start-take")
        assert [one["device"] for one in rig.job("preflight")["checks"] if one["subject"] == "pose"] == ["C2", "C3"]
        asyncio.run(begin_anew(rig))

    other = new_study(tmp_path / "other")
    assert rig_command("calibrate", "use", second, "--study", other).returncode == 0
    assert json.loads((other / "calibration" / second.name / "calibration.json").read_text())["refit_of"] == first.name
    assert verify(rig.study).problems == []
    (first / "calibration.toml").write_text("")
    assert "calibration.toml: missing, or changed" in verify(rig.study).problems[0]


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_network_camera_is_calibrated_too_and_a_swapped_camera_is_refitted_alone(tmp_path):
    def calibrate(rig, *steps):
        for scene, step in steps:
            rig.mend_all(but="swapped")
            if scene:
                rig.fault("bench", scene)
            progress = rig.job("calibrate", step=step, seconds=10)["calibration"]
        return rig.study / "calibration" / progress["current"]["id"]

    with running_rig(tmp_path, "--cameras", 2, "--live", 1, "--no-endoscope") as rig:
        first = calibrate(rig, ("board-waved", "record"), (None, "fit"), ("board-laid", "origin"), (None, "save"))
        assert_is_true(first, VIEWS)
        rig.seat()
        rig.fault("net1", "bumped")
        poses = {one["device"]: one["level"] for one in rig.job("preflight")["checks"] if one["subject"] == "pose"}
        assert poses == {"C1": "ok", "C2": "ok", "net1": "warning"}
        assert rig.record().warnings == ["net1: It has turned by 0.5° since the calibration."]
        rig.call("accept")

        end(rig.daemon)
        rig.fault("C2", "swapped")
        rig_file = rig.simulator_folder / "rig.toml"
        addresses = [f"--camera={camera.address}" for camera in read_rig(rig_file).cameras[:2]]
        assert "Found: C1, C2, net1, box" in rig_command("setup", "--rig", rig_file, *addresses).stdout
        rig.start_daemon()
        with pytest.raises(RigError, match="C2: Another camera had this name"):
            rig.job("start-take")
        second = calibrate(rig, ("board-waved", "refit"), (None, "save"))
        assert_is_true(second, [VIEWS[0], VIEWS[1].disturbed(np.array([1.5, 2.0, -1.0]), zoom=1.04), VIEWS[2]])
        before, after = (read_cameras(folder / "calibration.toml") for folder in (first, second))
        assert [np.allclose(old.lens, new.lens) for old, new in zip(before, after, strict=True)] == [True, False, True]
        assert rig.record().calibration_id == second.name
        rig.call("accept")

        end(rig.daemon)
        config = read_rig(rig_file)
        rig_file.write_text(rig_to_toml(config.changed(cameras=config.cameras[1:])))
        rig.start_daemon()
        with pytest.raises(RigError, match="C1: It is in the calibration, but not in the rig file"):
            rig.job("start-take")
        rig.call("override", device="C1", reason="Away for repair.")
        assert rig.cli("take", "start").returncode == 0
        assert (rig.cli("take", "stop").returncode, rig.take().absent_views) == (1, ["C1"])
