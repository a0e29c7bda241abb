"""Live sources on the kernel's vivid driver. Its controls cause the faults."""

import subprocess
import time

import numpy as np
import pytest

from rig.devices.live.kind import find_devices
from rig.media.clip import Clip
from tests.support.live import collect, live_source, start
from tests.support.running import wait_for

FIRST, SECOND = "/dev/video0", "/dev/video1"
MODE = {"width": 320, "height": 180, "fps": 10}


def v4l2_ctl(device, *arguments):
    return subprocess.check_output(["v4l2-ctl", "-d", device, *arguments], text=True)


@pytest.fixture(autouse=True)
def _a_moving_picture():
    """Its own picture is colour bars, which count as no signal."""
    for device in (FIRST, SECOND):
        v4l2_ctl(device, "-c", "test_pattern=9,horizontal_movement=5,percentage_of_dropped_buffers=0")


def frames_recorded(source):
    source.poll()
    return source._reported.frames


def record_more(source, count):
    enough = frames_recorded(source) + count
    wait_for(lambda: frames_recorded(source) >= enough)


def finish(source, folder):
    source.stop(time.monotonic())
    (ingested,) = collect(source, folder)
    clip = Clip.open(ingested.video)
    assert sum(1 for _ in clip.pictures()) == len(ingested.logged)
    return clip, ingested


def test_both_devices_are_found():
    assert [device.name for device in find_devices()] == [FIRST, SECOND]


def test_two_devices_record_at_once_with_their_gain_locked(tmp_path):
    folders = [tmp_path / "first", tmp_path / "second"]
    with live_source(folders[0], FIRST, gain=77, **MODE) as first, live_source(folders[1], SECOND, **MODE) as second:
        for source, folder in zip((first, second), folders, strict=True):
            start(source, folder)
        record_more(second, 20)
        recorded = [finish(source, folder) for source, folder in zip((first, second), folders, strict=True)]
    for clip, ingested in recorded:
        assert (clip.width, clip.height, ingested.stream.drops) == (320, 180, 0)
        assert ingested.stream.settings["automatic_gain"] == 0
    assert v4l2_ctl(FIRST, "-C", "gain,gain_automatic").split() == ["gain:", "77", "gain_automatic:", "0"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"width": 322}, "it gives 320x180"),
        ({"fps": 7}, "fps, not 7"),
        ({"exposure_s": 0.01}, "would not take the setting of exposure"),
    ],
)
def test_what_the_driver_will_not_give_is_named(tmp_path, keys, cause):
    with live_source(tmp_path, FIRST, **MODE | keys) as source:
        assert cause in " ".join(check.text for check in source.check(is_thorough=True))


def test_a_device_that_another_program_uses_is_named(tmp_path):
    with live_source(tmp_path / "a", FIRST, **MODE) as first, live_source(tmp_path / "b", FIRST, **MODE) as second:
        first.check(is_thorough=True)
        assert "another program is using it" in second.check(is_thorough=True)[0].text


@pytest.mark.parametrize("control", ["percentage_of_dropped_buffers=30", "inject_v4l2_buf_flag_error=1"])
def test_dropped_and_bad_buffers_leave_counted_gaps(tmp_path, control):
    with live_source(tmp_path, FIRST, **MODE) as source:
        start(source, tmp_path)
        for _ in range(3):
            v4l2_ctl(FIRST, "-c", control)
            record_more(source, 8)
            v4l2_ctl(FIRST, "-c", "percentage_of_dropped_buffers=0")
            record_more(source, 8)
        clip, ingested = finish(source, tmp_path)
    periods = np.diff(clip.pts_s) * MODE["fps"]
    assert ingested.stream.drops == np.rint(periods - 1).sum() >= 3


def test_a_disconnect_keeps_what_was_recorded_and_the_recording_resumes(tmp_path):
    def is_in_state(state):
        source.poll()
        return source.status.state == state

    with live_source(tmp_path, SECOND, **MODE) as source:
        start(source, tmp_path)
        record_more(source, 10)
        frames_before = frames_recorded(source)
        v4l2_ctl(SECOND, "-c", "disconnect=1")  # It comes back once everyone has closed it.
        wait_for(lambda: is_in_state("away"))
        assert "unplugged" in source.alerts(0)[0].text
        wait_for(lambda: is_in_state("recording"))
        source.stop(time.monotonic())
        before, after = collect(source, tmp_path)
    assert len(before.logged) >= frames_before and after.logged
