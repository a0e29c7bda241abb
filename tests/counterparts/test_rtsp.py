"""Recording through the daemon from a real RTSP server."""

import time
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction

import numpy as np
import pytest

from rig.devices.config import rig_to_toml
from rig.devices.live.config import LiveConfig
from rig.sim.simulator import simulate
from tests.counterparts.rtsp_server import (
    PASSWORD,
    CameraModel,
    NetworkCamera,
    RtspServer,
    panning_texture,
    scene_from,
)
from tests.support.live import live_source
from tests.support.running import SAMPLES, RunningRig, end, new_study, read_rows, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("counterparts")]

MODELS = {
    "ceiling": CameraModel(Fraction(25), keyframe_interval_s=5, latency_s=1.0, drift=60e-6),
    "side": CameraModel(Fraction(30000, 1001), keyframe_interval_s=2, latency_s=0.3, drift=-45e-6, b_frames=2),
    "front": CameraModel(Fraction(50), keyframe_interval_s=1, latency_s=0.12, drift=20e-6),
}


@pytest.fixture
def server(tmp_path, needs_tool):
    needs_tool("mediamtx", "MediaMTX")
    with closing(RtspServer(tmp_path)) as server:
        yield server


def scene(number):
    """Real footage of a person at a desk, where the samples are present."""
    video = SAMPLES / "calibration" / "caliscope-desk-4cam" / f"cam_{number}.mp4"
    return scene_from(video) if video.exists() else panning_texture(number)


@contextmanager
def rig_with(server, folder, names, **simulated):
    with ExitStack() as stack:
        simulator = stack.enter_context(simulate(folder / "simulator", endoscope=False, **simulated))
        cameras = {}
        for number, name in enumerate(names):
            led_px = (70 + 150 * number, 200 - 60 * number)
            camera = NetworkCamera(server.url(name), MODELS[name], scene(number), simulator.world, led_px)
            cameras[name] = stack.enter_context(closing(camera))
        live = [LiveConfig(name=name, source=server.url(name)) for name in names]
        simulator.rig_file.write_text(rig_to_toml(simulator.config.with_sources([*simulator.config.sources, *live])))
        rig = RunningRig(new_study(folder / "study"), simulator.world.folder)
        rig.start_daemon()
        stack.callback(end, rig.daemon)
        stack.callback(rig.client.close)
        rig.settle()
        rig.seat()
        yield rig, cameras


def errors_s(rig, cameras, take, stream):
    if stream.view not in cameras:
        return rig.errors_s(take, stream)
    folder = rig.study / take.folder
    measured_s = np.array([float(row["time_s"]) for row in read_rows(folder / stream.frames_file)])
    return measured_s - cameras[stream.view].true_times_s(folder / stream.file)


def test_one_participant_on_three_rtsp_streams_two_canons_and_a_hand_started_camera(server, tmp_path):
    with rig_with(server, tmp_path, MODELS, cameras=2, hand_started=1) as (rig, cameras):
        rig.fault("gopro1", "recording")
        take_ids = []
        while rig.settle()["session"]["next_step"] != "close":
            rig.job("start-take")
            time.sleep(2)
            take = rig.stop()
            assert take.complaints == []
            rig.call("accept")
            take_ids.append(take.take_id)
        rig.call("end-session")
        rig.fault("gopro1", "recording", False)
        wait_for(lambda: not any(path.name == ".unfinished" for path in rig.card("gopro1")))
        assert rig.cli("import", rig.simulator_folder / "cards" / "gopro1").returncode == 0
        takes = [rig.take(take_id) for take_id in take_ids]

    assert [(take.status, take.flagged) for take in takes] == [("accepted", False)] * 6
    worst_s = dict.fromkeys(["C1", "C2", "gopro1", *MODELS], 0.0)
    for take in takes:
        assert {stream.name: stream.sync.verdict for stream in take.streams} == dict.fromkeys(worst_s, "pass")
        for stream in take.streams:
            worst_s[stream.view] = max(worst_s[stream.view], np.abs(errors_s(rig, cameras, take, stream)).max())
    print({view: f"{1000 * error_s:.2f} ms" for view, error_s in worst_s.items()})
    assert max(worst_s.values()) < 0.001
    assert rig.cli("verify", rig.study).returncode == 0
    assert [path for path in rig.study.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()] == []


def test_a_server_that_is_restarted_in_mid_take_costs_only_the_gap(server, tmp_path):
    def states(snapshot):
        return [device["state"] for device in snapshot["devices"] if device["delivery"] == "live"]

    with rig_with(server, tmp_path, ["side", "front"], cameras=1) as (rig, cameras):
        rig.job("start-take")
        time.sleep(1)
        server.close()
        rig.until(lambda now: states(now) == ["away"] * 2 and len(now["alerts"]) == 2)
        server.start()
        rig.until(lambda now: states(now) == ["recording"] * 2)
        take = rig.stop()

    assert take.is_flawed
    assert {stream.name: stream.continues for stream in take.streams} == {
        "C1": None,
        "side": None,
        "side2": "side",
        "front": None,
        "front2": "front",
    }
    for stream in take.streams:
        assert stream.sync.verdict == ("pass" if stream.name == "C1" else "coarse")
        assert np.abs(errors_s(rig, cameras, take, stream)).max() < min(stream.sync.error_bound_s, 0.002)


@pytest.mark.parametrize(
    ("password", "cause"), [("wr0ng-w0rd", "refuses the user name or password"), (PASSWORD, "no stream at that path")]
)
def test_a_refusal_is_explained_without_the_password(server, tmp_path, password, cause):
    with live_source(tmp_path, server.url("nothing", password)) as source:
        (check,) = source.check(is_thorough=True)
    assert cause in check.text
    assert password not in check.text + (tmp_path / "work" / "recorder.log").read_text()
