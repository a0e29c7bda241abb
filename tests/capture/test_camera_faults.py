"""Cameras fail independently, so one take tries several faults at once, each on its own camera."""

import pytest

from rig.errors import RigError
from tests.support.fixtures import rig_fixtures
from tests.support.running import stream_of, wait_for

shared_rig, rig = rig_fixtures("--cameras", 4, "--no-endoscope")


def alerts(snapshot):
    return {alert["device"]: alert["level"] for alert in reversed(snapshot["alerts"])}


@pytest.mark.slow
def test_a_camera_in_doubt_is_left_alone_and_its_clip_is_good(rig):
    before = {name: len(rig.card(name)) for name in ("C1", "C2", "C3")}
    rig.fault("C1", "silent")
    rig.fault("C2", "odd-status")
    rig.job("start-take")
    rig.fault("C3", "script-ends")
    rig.until(lambda now: alerts(now) == dict.fromkeys(before, "warning"))
    rig.fault("C3", "script-ends", False)
    rig.fault("C1", "silent", False)
    rig.until(lambda now: alerts(now) == {"C2": "warning"})
    take = rig.stop()
    assert take.complaints == []
    # A second press of the key would have ended a clip, or begun another.
    assert {name: len(rig.card(name)) - count for name, count in before.items()} == dict.fromkeys(before, 1)


def test_faults_in_mid_take_spare_the_other_cameras_and_are_named(rig):
    rig.job("start-take")
    rig.fault("C1", "off")
    rig.fault("C2", "card-full")
    rig.fault("C3", "lost-frame")
    rig.until(lambda now: alerts(now).get("C2") == "failure" and "C1" in alerts(now))
    take = rig.stop()
    assert take.status == "incomplete"
    assert stream_of(take, "C1").state == "pending"
    assert "ends early" in stream_of(take, "C2").complaint
    assert "1 frame lost" in stream_of(take, "C3").complaint
    assert stream_of(take, "C4").sync.verdict == "pass"
    with pytest.raises(RigError, match="needs a reason"):
        rig.call("accept")

    rig.fault("C1", "off", False)
    wait_for(lambda: stream_of(rig.take(), "C1").state == "saved")
    take = rig.take()
    assert "ends early" in stream_of(take, "C1").complaint
    for stream in take.streams:
        assert abs(rig.errors_s(take, stream)).max() <= stream.sync.error_bound_s
    assert rig.call("accept", reason="One good view is enough.")["flagged"]


def test_clips_that_usb_could_not_deliver_are_fetched_or_imported_later(rig):
    rig.job("start-take")
    for camera, fault in (("C1", "unplugged"), ("C2", "short-transfer"), ("C3", "huge-clip"), ("C4", "card-error")):
        rig.fault(camera, fault)
    take = rig.stop()
    assert [stream.state for stream in take.streams] == ["pending"] * 4
    assert "2 GiB" in stream_of(take, "C3").problem
    assert rig.cli("verify", rig.study / take.folder).returncode == 0

    cards = rig.simulator_folder / "cards"
    newest = max(rig.card("C4"), key=lambda path: path.stat().st_mtime)
    unclear = rig.cli("import", newest)
    assert unclear.returncode == 1
    assert "--camera" in unclear.stdout
    assert rig.cli("import", newest, "--camera", "c4").returncode == 0
    assert "already saved" in rig.cli("import", newest).stdout
    assert " imported " in rig.cli("import", cards / "C3").stdout

    rig.fault("C2", "short-transfer", False)
    rig.fault("C1", "unplugged", False)
    wait_for(lambda: rig.take().status == "recorded")
    assert rig.take().complaints == []
    assert not any(stream.audio for stream in rig.take().streams)


def test_preflight_names_each_fault_and_an_override_needs_a_reason(rig):
    for camera, fault in (("C1", "covered"), ("C2", "low-battery"), ("C3", "card-error")):
        rig.fault(camera, fault)
    failures = {one["device"]: one["text"] for one in rig.job("preflight")["checks"] if one["level"] == "failure"}
    assert failures.keys() == {"C1", "C2", "C3"}
    assert "LED not seen" in failures["C1"] and "battery" in failures["C2"] and "Check the card" in failures["C3"]
    with pytest.raises(RigError, match="Preflight failed"):
        rig.job("start-take")
    with pytest.raises(RigError, match="needs a reason"):
        rig.call("override", device="C1", reason=" ")
    assert rig.call("participant", participant=rig.participant)["takes"] == []

    for camera in failures:
        rig.call("override", device=camera, reason="No spare today.")
    take = rig.record()
    assert take.overrides.keys() == failures.keys()
    assert "LED not seen" in stream_of(take, "C1").sync.reason
    assert [stream.state for stream in take.streams] == ["saved", "saved", "missing", "saved"]
    assert [complaint[:2] for complaint in take.complaints] == ["C1"]
    assert rig.call("accept", reason="As overridden.")["flagged"]
