import subprocess
import sys

from rig.devices.chdk.kind import find_cameras
from rig.devices.config import read_rig
from rig.sim.simulator import simulate
from tests.support.usb_bus import UsbBus, UsbCamera


def test_cameras_are_named_as_they_blink_and_one_can_be_swapped(tmp_path):
    with simulate(tmp_path / "sim", cameras=3, endoscope=False) as simulator:
        first, second, spare = simulator.config.cameras

        def set_up(answers, *cameras):
            options = [f"--camera={camera.address}" for camera in cameras]
            command = [sys.executable, "-m", "rig", "setup", *options, "--box", simulator.config.box.port]
            subprocess.run(command, input=answers, cwd=tmp_path, capture_output=True, text=True, check=True)
            return {
                camera.name: (camera.serial, camera.zoom_step) for camera in read_rig(tmp_path / "rig.toml").cameras
            }

        assert set_up("C2\nc2\n\nnone\n", first, second) == {"C1": (second.serial, 0), "C2": (first.serial, 0)}
        assert [camera.body.blinks for camera in simulator.cameras.values()] == [4, 8, 0]
        (tmp_path / "rig.toml").write_text(
            (tmp_path / "rig.toml").read_text().replace("zoom_step = 0", "zoom_step = 9")
        )
        assert set_up("\nnone\n", second, spare) == {"C1": (second.serial, 9), "C2": (spare.serial, 9)}

        bus = UsbBus([UsbCamera(simulator.cameras["C3"], 4)])
        assert [(one.address, one.serial) for one in find_cameras(usb_backend=bus)] == [("usb", spare.serial)]
