"""The camera driver and the shipped Lua script, over both transports."""

import errno
import hashlib
import os
import re
import struct
import subprocess
import time
from contextlib import closing

import pytest
import usb.core

from rig.devices.chdk.driver import ChdkCamera
from rig.devices.chdk.finder import open_camera
from rig.devices.chdk.ptp import Operation, Result
from rig.devices.chdk.resident import script_source
from rig.devices.chdk.session import NO_KILL, SCRIPT_REFUSED, Delivery
from rig.errors import DeviceError
from rig.media.clip import Clip
from rig.sim.faults import set_fault
from rig.sim.responder import Answer
from rig.sim.simulator import simulate
from tests.support.running import wait_for
from tests.support.usb_bus import UsbBus, UsbCamera


@pytest.fixture
def simulator(tmp_path):
    with simulate(tmp_path / "sim", cameras=2, endoscope=False) as simulator:
        yield simulator


@pytest.fixture
def bus(simulator):
    return UsbBus([UsbCamera(simulator.cameras["C2"], 7), UsbCamera(simulator.cameras["C1"], 9)])


@pytest.fixture
def usb_camera(simulator, bus):
    with closing(ChdkCamera(simulator.config.cameras[0].changed(address="usb"), bus)) as camera:
        yield camera


@pytest.fixture
def ip_camera(simulator):
    with closing(ChdkCamera(simulator.config.cameras[0].changed(zoom_step=12, focus_mm=400))) as camera:
        yield camera


@pytest.fixture(params=["usb_camera", "ip_camera"])
def camera(request):
    return request.getfixturevalue(request.param)


def fault(simulator, name, is_on=True):
    set_fault(simulator.world.folder, "C1", name, is_on)
    time.sleep(0.15)


def film(camera, limit_s=60, token="take"):
    camera.prepare()
    camera.sync_ticks()
    camera.start(token, time.monotonic() + 0.05, limit_s)
    wait_for(lambda: camera.status().is_filming)


def test_repeated_commands_give_one_clip_which_downloads_whole(simulator, camera, tmp_path):
    before = camera.clips()
    film(camera)
    camera.start("take", time.monotonic(), 60)
    with pytest.raises(DeviceError, match="still filming"):
        camera.start("another", time.monotonic(), 60)
    with pytest.raises(DeviceError, match="still filming"):
        camera.clips()
    camera.close()
    assert camera.status().is_filming
    for _ in range(3):
        camera.stop()
    wait_for(lambda: camera.status().is_idle)
    camera.start("take", time.monotonic(), 60)
    camera.stop()

    (clip,) = set(camera.clips()) - set(before)
    with (tmp_path / "clip.mov").open("wb") as file:
        sha256 = camera.download(clip, camera.size_of(clip), file.write)
    assert sha256 == hashlib.sha256((simulator.cameras["C1"].body.card / "DCIM" / clip).read_bytes()).hexdigest()
    video = Clip.open(tmp_path / "clip.mov")
    assert (video.width, round(float(video.rate), 2), video.has_audio) == (640, 29.97, True)
    assert camera.status().is_idle
    assert simulator.cameras["C1"].operations_seen == {0x1001, 0x1002, 0x1003, 0x9999}


def test_preparing_zooms_and_locks_even_after_photo_software(simulator, ip_camera):
    fault(simulator, "black-screen")
    ip_camera.prepare()
    body = simulator.cameras["C1"].body
    assert (body.zoom_step, body.focus_mm, body.locks) == (12, 400, {"focus", "exposure"})
    view = ip_camera.live_view()
    red, green, _ = view[10, 10].astype(int)
    assert view.shape == (240, 320, 3)
    assert green > red + 20  # The drape.


def test_it_stops_by_itself_at_the_deadline(simulator, ip_camera):
    film(ip_camera, limit_s=1.5)
    simulator.cameras["C1"].body.is_in_alt = False  # Somebody touched the Playback key.
    ip_camera.close()
    wait_for(lambda: not simulator.cameras["C1"].body.is_filming)
    assert len(ip_camera.clips()) == 2


def test_long_listings_are_paged_and_odd_names_are_left_out(simulator, ip_camera):
    folder = simulator.cameras["C1"].body.card / "DCIM" / "101_0115"
    folder.mkdir()
    for name in [*(f"MVI_{number:04}.MOV" for number in range(250)), "IMG_0001.JPG", "a b.MOV", "...MOV"]:
        (folder / name).touch()
    assert len(ip_camera.clips()) == 251
    with pytest.raises(DeviceError, match="no path of a clip"):
        ip_camera.remove("../../DISKBOOT.BIN")
    with pytest.raises(DeviceError, match="is empty"):
        ip_camera.download("101_0115/MVI_0001.MOV", 0)


def test_a_camera_is_known_by_serial_and_needs_chdk(simulator):
    first, second = simulator.config.cameras
    with pytest.raises(DeviceError, match=f"another camera, {second.serial}"):
        ChdkCamera(first.changed(address=second.address)).status()
    fault(simulator, "no-chdk")
    with pytest.raises(DeviceError, match="CHDK did not boot"):
        ChdkCamera(first).status()


@pytest.mark.parametrize("packet_bytes", [64, 512])
def test_usb_containers_of_whole_packets_and_short_reads(simulator, bus, packet_bytes):
    for wire in bus.cameras:
        wire.packet_bytes, wire.largest_read_bytes = packet_bytes, 3 * packet_bytes
    session, info = open_camera(simulator.config.cameras[0].changed(address="usb"), True, bus)
    with closing(session.transport):
        assert (info.model, info.serial) == ("Canon PowerShot A2500", simulator.config.cameras[0].serial)
        for size in (499, 500, 501, 1012, 1524, 4084, 70_000):
            assert session.write_message(0, "x" * size) == Delivery.NO_SCRIPT
            content, received = os.urandom(size), bytearray()
            (simulator.cameras["C1"].body.card / "FILE").write_bytes(content)
            assert (session.download("A/FILE", received.extend), received) == (size, content)


def test_usb_is_reset_once_but_never_while_filming(bus, usb_camera):
    wire = bus.cameras[1]
    wire.is_wedged = True
    film(usb_camera)
    assert wire.resets == 1
    wire.is_wedged = True
    for _ in range(2):
        with pytest.raises(DeviceError, match="does not answer"):
            usb_camera.status()
    assert wire.resets == 1


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (usb.core.USBError("denied", -3, errno.EACCES), "rules"),
        (ValueError("The device has no langid"), "rules"),
        (usb.core.USBError("busy", -6, errno.EBUSY), "holds it"),
        (NotImplementedError(), "Zadig"),
    ],
)
def test_known_usb_traps_are_named_and_one_bad_device_does_not_end_the_search(bus, usb_camera, error, remedy):
    bus.cameras[0].open_error = error
    assert usb_camera.status().is_idle
    usb_camera.close()
    bus.cameras[1].open_error = error
    with pytest.raises(DeviceError, match=remedy):
        usb_camera.status()


@pytest.mark.parametrize("trouble", ["late answer", "stall"])
def test_a_filming_camera_is_reached_again_without_a_reset(bus, usb_camera, trouble):
    usb_camera.status()
    usb_camera.close()
    usb_camera.may_be_filming, device = True, bus.cameras[0]
    if trouble == "stall":
        device.is_stalled = True
    else:
        device.transfers.append(struct.pack("<IHHI", 12, 3, 0x2001, 77))
    assert (usb_camera.status().is_idle, device.resets) == (True, 0)


def test_a_stop_at_a_tick_from_before_a_restart_comes_at_once(ip_camera):
    film(ip_camera, limit_s=3600)
    ip_camera.stop(time.monotonic() + 1800)
    wait_for(lambda: ip_camera.status().is_idle)


def test_absent_and_duplicate_cameras_on_usb(simulator, bus, usb_camera):
    bus.cameras.append(UsbCamera(simulator.cameras["C1"], 11))
    with pytest.raises(DeviceError, match="2 cameras have its serial"):
        usb_camera.status()
    fault(simulator, "unplugged")
    with pytest.raises(DeviceError, match="Enable Remote"):
        usb_camera.status()


def test_the_simulator_keeps_chdks_quirks(simulator):
    session, _ = open_camera(simulator.config.cameras[0], may_reset=False)
    host = simulator.cameras["C1"].host
    with closing(session.transport):
        session.execute("for i = 1, 20 do write_usb_msg('m') end sleep(500) return math.floor(1)")
        assert [session.write_message(0, "x") for _ in range(16)] == [Delivery.QUEUED] * 15 + [Delivery.QUEUE_FULL]
        assert host.execute(b"return 1", NO_KILL) == SCRIPT_REFUSED
        wait_for(lambda: not host.is_running)
        assert len(list(iter(session.read_message, None))) == 15
        session.execute(
            "switch_mode_usb(1) sleep(300) os.remove('A/DCIM/100___01/' .. "
            "os.listdir('A/DCIM/100___01')[1]) switch_mode_usb(0)"
        )
        wait_for(lambda: host.body.has_crashed)


def test_the_script_uses_only_arithmetic_that_the_camera_has():
    code = re.sub(r'"[^"]*"', "", script_source()[0])
    assert not re.search(r"[/%^]|\d\.\d|pcall|coroutine", code)
    assert all(int(number) < 2**31 for number in re.findall(r"\d+", code))


def test_gphoto2_lists_and_fetches_from_a_simulated_camera(simulator, tmp_path, needs_tool):
    needs_tool("gphoto2", "Debian's gphoto2")
    (tmp_path / ".gphoto").mkdir()
    (tmp_path / ".gphoto" / "settings").write_text("ptp2=chdk=on\n")
    port = simulator.config.cameras[0].address.rpartition(":")[2]

    def gphoto2(*arguments):
        command = ["gphoto2", "--camera", "PTP/IP ChdkCamera", "--port", f"ptpip:127.0.0.1:{port}:{port}", *arguments]
        environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    (clip,) = simulator.cameras["C1"].body.card.glob("DCIM/*/*")
    assert clip.name in gphoto2("--list-files")
    gphoto2("--folder", "/DCIM/100___01", "--get-file", clip.name)
    assert (tmp_path / clip.name).read_bytes() == clip.read_bytes()


def test_a_session_that_was_left_open_and_refuses_a_new_one_is_closed_first(simulator, bus, usb_camera, monkeypatch):
    responder = simulator.cameras["C1"]
    responder.has_session, answer = True, responder.answer

    def stubborn(request, data):
        is_refused = request.code == Operation.OPEN_SESSION and responder.has_session
        return Answer(Result.GENERAL_ERROR) if is_refused else answer(request, data)

    monkeypatch.setattr(responder, "answer", stubborn)
    assert usb_camera.status().is_idle
    assert not any(camera.resets for camera in bus.cameras)
