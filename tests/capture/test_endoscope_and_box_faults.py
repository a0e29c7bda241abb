import base64
import time

import pytest

from rig.errors import RigError
from tests.support.fixtures import rig_fixtures
from tests.support.running import read_rows, stream_of, wait_for

shared_rig, rig = rig_fixtures("--cameras", 1)


def is_alerted(device, subject):
    return lambda now: (device, subject) in [(alert["device"], alert["subject"]) for alert in now["alerts"]]


def test_a_lost_endoscope_reopens_as_a_new_segment_and_a_box_reset_is_noticed(rig):
    rig.job("start-take")
    rig.fault("box", "reset")
    rig.fault("endo", "stalled")
    rig.until(is_alerted("endo", "filming"))
    rig.until(is_alerted("box", "reset"))
    rig.fault("endo", "stalled", False)
    rig.until(lambda now: not is_alerted("endo", "filming")(now))
    take = rig.stop()
    second = stream_of(take, "endo2")
    assert (second.continues, second.sync.verdict, stream_of(take, "endo").sync.verdict) == ("endo", "coarse", "coarse")
    assert second.gap_s > 3
    assert stream_of(take, "C1").sync.verdict == "pass"
    assert "box: reset" in [row["note"] for row in read_rows(rig.study / take.folder / "events.csv")]


def test_a_mask_covers_the_operators_pictures_too(rig):
    def brightest():
        return max(base64.b64decode(rig.call("views", width_px=32)["endo"]["rgb_base64"]))

    wait_for(lambda: "endo" in rig.call("views", width_px=32))
    assert brightest() > 0
    assert rig.cli("mask", "endo", "--cover", "0,0,16,9", "--size", "16x9").returncode == 0
    assert brightest() == 0
    rig.cli("mask", "endo", "--clear")


def test_no_signal_and_a_frozen_picture_are_flagged_and_recording_goes_on(rig):
    rig.job("start-take")
    rig.fault("endo", "no-signal")
    rig.until(is_alerted("endo", "signal"))
    rig.fault("endo", "no-signal", False)
    rig.fault("endo", "frozen")
    rig.until(is_alerted("endo", "frozen"))
    rig.fault("endo", "frozen", False)
    rig.fault("box", "garbled")
    take = rig.stop()
    scope = stream_of(take, "endo")
    assert "no_signal" in [fault.kind for fault in scope.picture_faults]
    assert scope.repeats > 25
    rows = read_rows(rig.study / take.folder / scope.frames_file)
    assert len({row["time_s"] for row in rows}) == len(rows) - scope.repeats
    assert "No signal" in scope.complaint
    assert stream_of(take, "C1").sync.verdict == "pass"


def test_without_a_closing_burst_nothing_passes(rig):
    rig.job("start-take")
    rig.fault("box", "unplugged")
    rig.until(is_alerted("box", "link"))
    take = rig.stop()
    assert [(stream.sync.verdict, "closing burst" in stream.sync.reason) for stream in take.streams] == [
        ("coarse", True)
    ] * 2


def test_a_take_that_cannot_start_is_closed_and_its_trial_stays_due(rig):
    rig.fault("endo", "unplugged")
    with pytest.raises(RigError, match="endo: "):
        rig.job("start-take")
    assert rig.take().status == "rejected"
    assert rig.client.status()["session"]["trials"][0]["state"] == "to do"


def test_the_pedal_starts_stops_and_accepts_but_not_twice_at_once(rig):
    def press():
        rig.fault("box", "pedal")
        rig.fault("box", "pedal", False)

    rig.call("confirm", step="privacy")
    for phase in ("recording", "idle"):
        time.sleep(1.6)
        press()
        rig.until(lambda now: now["phase"] != "idle")
        rig.until(lambda now, phase=phase: now["phase"] == phase)
        press()
        assert rig.client.status()["phase"] == phase
    assert rig.take().status == "recorded"
    time.sleep(1.6)
    press()
    assert rig.take().status == "accepted"
