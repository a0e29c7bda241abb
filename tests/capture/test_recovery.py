import signal
import time

import psutil

from rig.media.clip import Clip
from tests.support.fixtures import rig_fixtures
from tests.support.running import end, read_rows, stream_of, wait_for

shared_rig, rig = rig_fixtures("--cameras", 2)


def recorder_of(rig):
    return next(
        one for one in psutil.Process(rig.daemon.pid).children() if "rig.devices.live.recorder" in one.cmdline()
    )


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_devices_roll_on_without_a_daemon_and_the_next_one_ends_the_take(rig):
    take_id = rig.job("start-take")["take"]["take_id"]
    recorder, children = recorder_of(rig), psutil.Process(rig.daemon.pid).children()
    rig.kill_daemon()
    assert rig.cli("status").returncode == 1
    assert rig.cli("verify", rig.study).returncode == 0
    wait_for(lambda: [child for child in children if is_alive(child)] == [recorder])

    rig.start_daemon()
    rig.settle()
    take = rig.take(take_id)
    assert (take.status, is_alive(recorder)) == ("incomplete", False)
    assert [stream.sync.verdict for stream in take.streams] == ["pass"] * 3
    assert all(abs(rig.errors_s(take, stream)).max() < 0.001 for stream in take.streams)
    assert len(rig.call("participant", participant=rig.participant)["takes"]) == 1


def test_a_killed_recorder_loses_two_frames_at_the_most(rig):
    take_id = rig.job("start-take")["take"]["take_id"]
    time.sleep(0.5)
    recorder = recorder_of(rig)
    recorder.kill()
    rig.kill_daemon()
    (log,) = rig.study.glob(f"sub-*/ses-*/incoming-{take_id}/endo-00001.csv")
    logged = len(read_rows(log))
    rig.start_daemon()
    rig.settle()
    take = rig.take(take_id)
    scope = stream_of(take, "endo")
    assert scope.frames >= logged - 2
    assert not Clip.open(rig.study / take.folder / scope.file).is_cut_short
    assert scope.sync.verdict == "coarse"


def test_sigterm_ends_a_take_cleanly(rig):
    take_id = rig.job("start-take")["take"]["take_id"]
    end(rig.daemon, signal.SIGTERM)
    assert rig.daemon.returncode == 0
    rig.start_daemon()
    take = rig.take(take_id)
    assert (take.status, take.complaints) == ("recorded", [])
