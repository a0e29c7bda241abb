"""The CHDK driver on libusb and the kernel's USB stack."""

import hashlib
import random
from contextlib import closing

import pytest

from rig.devices.chdk.driver import ChdkCamera
from rig.devices.chdk.finder import open_camera
from rig.devices.chdk.session import Delivery
from rig.errors import DeviceError
from rig.sim.simulator import simulate
from tests.counterparts.guest.gadget import Gadget

CLIP = "100___01/MVI_0777.MOV"
CONTENT = random.Random(0).randbytes(3_000_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    with simulate(tmp_path_factory.mktemp("simulator"), cameras=1, endoscope=False) as simulator:
        path = simulator.cameras["C1"].body.path_on_card(f"A/DCIM/{CLIP}")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(CONTENT)
        yield simulator


@pytest.fixture(scope="module")
def gadget(simulator):
    gadget = Gadget()
    gadget.responder = simulator.cameras["C1"]
    gadget.plug_in()
    return gadget


@pytest.fixture
def config(simulator, gadget):
    return simulator.config.cameras[0].changed(address="usb")


def test_containers_of_whole_packets_end_with_an_empty_one_both_ways(config, gadget):
    session, info = open_camera(config, may_reset=True)
    with closing(session.transport):
        assert info.serial == config.serial
        sent_before = gadget.empty_packets_sent
        for size in (499, 500, 501, 1012, 4084, 70_000):  # A container's header has 12 bytes.
            assert session.write_message(0, "x" * size) == Delivery.NO_SCRIPT
        for size in (499, 500, 501, 4084, 2**18 - 12, 2**18, 2**18 + 4084):
            (gadget.responder.body.card / "FILE").write_bytes(CONTENT[:size])
            received = bytearray()
            assert (session.download("A/FILE", received.extend), received) == (size, CONTENT[:size])
        assert gadget.empty_packets_sent - sent_before == 4


def test_the_script_runs_and_a_clip_downloads_whole(config):
    with closing(ChdkCamera(config)) as camera:
        assert camera.status().is_idle
        assert CLIP in camera.clips()
        assert camera.download(CLIP, camera.size_of(CLIP)) == SHA256


def test_the_rest_of_an_interrupted_download_is_not_taken_for_an_answer(config, gadget, monkeypatch):
    def give_up(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(gadget.responder, "card_pause_s", 0.4)
    session, _ = open_camera(config, may_reset=True)
    with closing(session.transport), pytest.raises(KeyboardInterrupt):
        session.download(f"A/DCIM/{CLIP}", give_up)
    with closing(ChdkCamera(config)) as camera:
        assert camera.download(CLIP, len(CONTENT)) == SHA256


def test_a_camera_that_is_unplugged_in_a_download_is_found_again(config, gadget):
    with closing(ChdkCamera(config)) as camera:
        with pytest.raises(DeviceError, match="unplugged"):
            camera.download(CLIP, len(CONTENT), lambda _: gadget.unplug())
        with pytest.raises(DeviceError, match="not on USB"):
            camera.status()
        gadget.plug_in()
        assert camera.download(CLIP, len(CONTENT)) == SHA256
