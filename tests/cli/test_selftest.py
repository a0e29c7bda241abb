import json
import subprocess
import sys
import time

import numpy as np
import pytest

from rig.capture.selftest_results import CameraFacts, SelfTestResults, read_results
from rig.cli.children import start_simulator
from rig.devices.chdk.kind import bandwidth_checks
from rig.devices.usb_buses import bus_of_video_device
from rig.selftest.findings import findings
from rig.selftest.observations import Observations, TrialTake
from rig.selftest.report import write_report
from rig.sim.camera_body import Traits
from rig.sim.faults import set_fault
from rig.sim.optics import camera_view
from rig.study import decisions
from rig.study.base import now_utc
from tests.support import records
from tests.support.running import RunningRig, end, new_study, rig_command


@pytest.mark.slow
def test_the_self_test_measures_the_rig_names_what_is_wrong_and_the_daemon_goes_by_it(tmp_path):
    simulator = start_simulator(folder := tmp_path / "simulator", "--cameras", "2", "--link-mb-per-s", "5")
    rig = RunningRig(new_study(tmp_path / "study"), folder)
    try:
        rig.fault("C2", "covered")
        command = ["selftest", "--rig", folder / "rig.toml", "--seconds", "2", "--power-cycle", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-m", "rig", *command], **pipes) as test:
            next(line for line in test.stderr if "off and on" in line)
            for is_off in (True, False):
                for camera in ("C1", "C2"):
                    set_fault(folder, camera, "off", is_off)
                time.sleep(0.7)
            report = json.loads(test.communicate()[0])
        found = {(one["device"], one["subject"]): one for one in report["findings"]}
        assert test.returncode == 1
        assert {key for key, one in found.items() if one["level"] == "failure"} == {("C2", "LED"), ("C2", "sync")}
        assert found["C1", "rate"]["text"].startswith("29.9")
        assert float(found["C1", "download"]["text"].split()[0]) <= 5
        assert "ms after its exposure" in found["endo", "latency"]["text"]
        random = np.random.default_rng([0, 1, 0])
        truth = Traits.drawn("C1", camera_view(0, 2, random), random)
        facts = report["cameras"][truth.serial]
        assert facts["drift_ppm"] == pytest.approx(truth.drift_ppm, abs=facts["drift_error_ppm"])
        assert facts["return_degrees"] < 0.1
        assert len(rig.card("C1")) == 1
        assert "| C1 | locks | ok |" in (folder / "rig.selftest.md").read_text()

        rig.mend_all()
        rig.start_daemon()
        assert truth.serial in json.loads((rig.study / "rates.json").read_text())
        rig.seat()
        rig.job("start-take")
        assert set(rig.call("views")) == {"C1", "endo"}
        rig.call("stop-take", collect_later=True)
    finally:
        rig.client.close()
        if rig.daemon:
            end(rig.daemon)
        end(simulator)


def test_a_shared_or_slow_usb_bus_is_named(tmp_path):
    (device := tmp_path / "devices/pci0000:00/usb3/3-1/3-1:1.0").mkdir(parents=True)
    (node := tmp_path / "class/video4linux/video7").mkdir(parents=True)
    (node / "device").symlink_to(device)
    assert bus_of_video_device("/dev/video7", tmp_path) == 3
    slow, shared = bandwidth_checks([(1, True), (3, False)], {"endo": 3})
    assert "USB 1 speed: 1" in slow.text
    assert "shares bus 3" in shared.text
    assert not list(bandwidth_checks([(1, False)], {"endo": 3}))


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_camera_that_gives_no_clip_in_one_take_is_reported(store, lost):
    records.seat(store)
    takes = []
    for number in range(3):
        take = decisions.accept(store, records.record(store), None, "tester")
        folder, gone = store.folder_of(take), take.streams[0].changed(file=None).as_missing("It crashed.")
        takes.append(TrialTake(take.with_stream(gone) if number == lost else take, folder, 0, {"C1": ["4"]}, None))
    found = findings(Observations(takes=takes, restarted={"C1"})).findings
    assert [one.text for one in found if one.level == "failure"] == ["It crashed."]


def test_a_later_test_keeps_what_it_did_not_measure(tmp_path):
    before = {"A": CameraFacts(drift_ppm=5, return_degrees=0.1), "B": CameraFacts(drift_ppm=7)}
    for cameras in (before, {"A": CameraFacts(drift_ppm=6)}):
        write_report(SelfTestResults(created_utc=now_utc(), cameras=cameras), tmp_path / "rig.toml")
    assert read_results(tmp_path / "rig.toml").cameras == before | {"A": CameraFacts(drift_ppm=6, return_degrees=0.1)}


@pytest.mark.slow
def test_a_box_that_is_lost_in_mid_test_fails_it_and_the_doctor_names_each_fault(tmp_path):
    simulator = start_simulator(folder := tmp_path / "simulator", "--cameras", "1")
    try:
        command = ["selftest", "--rig", folder / "rig.toml", "--seconds", "2", "--no-power-cycle", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-m", "rig", *command], **pipes) as test:
            next(line for line in test.stderr if "live view" in line)
            set_fault(folder, "box", "unplugged", True)
            found = json.loads(test.communicate()[0])["findings"]
        assert (test.returncode, next(one["device"] for one in found if one["level"] == "failure")) == (1, "box")
        set_fault(folder, "box", "unplugged", False)
        for device, fault in (("C1", "card-error"), ("endo", "no-signal")):
            set_fault(folder, device, fault, True)
        checks = json.loads(rig_command("doctor", "--rig", folder / "rig.toml", "--json").stdout)
        assert [one["device"] for one in checks if one["level"] == "failure"] == ["C1", "endo"]
    finally:
        end(simulator)
