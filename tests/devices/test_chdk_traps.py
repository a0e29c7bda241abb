"""Traps that CHDK's source shows. The simulator has each of them, and the driver and its script avoid each."""

import errno
import time
from contextlib import closing

import pytest

from rig.devices.chdk.driver import ChdkCamera
from rig.devices.chdk.finder import open_camera
from rig.devices.chdk.source import ChdkSource
from rig.devices.kind import Host
from rig.devices.source import TakeOrder
from rig.errors import DeviceError
from rig.sim.camera_body import FREE_HEAP_BYTES
from rig.sim.faults import set_fault
from rig.sim.simulator import simulate
from tests.support.running import wait_for
from tests.support.usb_bus import UsbBus, UsbCamera


@pytest.fixture
def simulator(tmp_path):
    with simulate(tmp_path / "sim", cameras=1, endoscope=False) as simulator:
        yield simulator


@pytest.fixture
def wire(simulator):
    return UsbCamera(simulator.cameras["C1"], 7)


@pytest.fixture
def source(simulator, wire, tmp_path):
    config = simulator.config.cameras[0].changed(address="usb")
    with closing(ChdkSource(config, Host(tmp_path), UsbBus([wire]))) as source:
        yield source


def fault(simulator, name, is_on=True):
    set_fault(simulator.world.folder, "C1", name, is_on)
    wait_for(lambda: simulator.world.has_fault("C1", name) == is_on)


def film(source, take_id="take"):
    assert problems(source).get("link") is None
    source.arm(TakeOrder(take_id, None, time.monotonic() + 600))
    source.start(time.monotonic() + 0.02)
    source.stop(time.monotonic())
    assert source.status.state == "ready"


def problems(source):
    return {check.subject: check.text for check in source.check(is_thorough=False) if check.level != "ok"}


@pytest.mark.parametrize("script", ["read_usb_msg(5000)", "for i = 1, 16 do write_usb_msg('m') end"])
def test_the_simulator_leaks_messages_where_chdk_does(simulator, script):
    session, _ = open_camera(simulator.config.cameras[0], may_reset=False)
    with closing(session.transport):
        session.execute(script)
        session.write_message(0, "message")
        wait_for(lambda: simulator.cameras["C1"].body.free_heap_bytes < FREE_HEAP_BYTES)


@pytest.mark.parametrize("hours", [0.05, pytest.param(12, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def test_a_day_of_polls_and_takes_costs_no_memory(simulator, source, monkeypatch, hours):
    """The day passes quickly: each wait for the script is a tick of the camera, and each poll half a second."""
    host, body = simulator.cameras["C1"].host, simulator.cameras["C1"].body
    film(source, "first")
    for poll in range(round(hours * 3600 * 2)):
        with monkeypatch.context() as patch:
            patch.setattr("rig.devices.chdk.resident.time", FastTime(host, body))
            source.poll()
        body.skip(0.5)
        assert source.status.state == "ready"
        if poll % 2400 == 0:
            film(source, f"take{poll}")
    assert source.status.free_memory_bytes == FREE_HEAP_BYTES


class FastTime:
    monotonic = staticmethod(time.monotonic)

    def __init__(self, host, body):
        self.host, self.body = host, body

    def sleep(self, _):
        self.body.skip(0.01)
        self.host.tick()


def test_low_memory_and_another_model_are_warnings(simulator, source):
    fault(simulator, "other-model")
    simulator.cameras["C1"].body.leak(FREE_HEAP_BYTES - 100_000)
    found = problems(source)
    assert (found.keys(), "SX160 IS" in found["model"], "rig selftest" in found["model"]) == ({"memory", "model"}, 1, 1)
    film(source)


def test_focus_must_be_found_and_locks_are_set_again_before_each_take(simulator, source):
    body = simulator.cameras["C1"].body
    fault(simulator, "no-focus")
    assert ("cannot focus" in problems(source)["link"], body.locks) == (True, set())
    fault(simulator, "no-focus", False)
    fault(simulator, "locks-lost")
    film(source)
    assert body.locks == set()
    assert (problems(source), body.locks) == ({}, {"focus", "exposure"})
    assert source.preview().mean() > 80  # Metered without the flash.


def test_status_6_means_not_recording(simulator, source):
    fault(simulator, "standby-status")
    film(source)
    assert len(source.card.contents().clips) == 2


def test_the_display_does_not_sleep_and_swallow_the_movie_key_outside_alt(simulator, source):
    problems(source)
    simulator.cameras["C1"].body.is_in_alt = False
    time.sleep(0.8)
    film(source)


def test_a_download_is_read_to_its_end_when_our_own_disk_fails(simulator, wire):
    with closing(ChdkCamera(simulator.config.cameras[0].changed(address="usb"), UsbBus([wire]))) as camera:
        (clip,) = camera.clips()
        wire.largest_read_bytes = 512

        def full_disk(_):
            raise OSError(errno.ENOSPC, "No space left on device")

        with pytest.raises(OSError, match="No space"):
            camera.download(clip, camera.size_of(clip), full_disk)
        assert not wire.transfers


def test_closing_ends_the_session_and_resets_the_port_unless_it_may_be_filming(simulator, source, wire):
    problems(source)
    source.arm(TakeOrder("take", None, time.monotonic() + 600))
    source.start(time.monotonic())
    source.close()
    assert wire.port_resets == 0
    source.stop(time.monotonic())
    source.close()
    assert (wire.port_resets, wire.responder.has_session) == (1, False)


def test_replies_that_nobody_read_never_fill_the_queue(simulator, source):
    source.poll()
    for _ in range(20):
        simulator.cameras["C1"].host.deliver(0, b"1 hello")
        source.close()
        source.poll()
    assert source.status.free_memory_bytes == FREE_HEAP_BYTES


def test_a_spare_in_its_place_is_not_taken_for_it(simulator, source):
    fault(simulator, "swapped")
    wait_for(lambda: simulator.cameras["C1"].body.traits.serial != source.serial)
    with pytest.raises(DeviceError, match="not on USB"):
        source.preview()
