"""What is plugged into this computer, for setting a rig up."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from serial.tools import list_ports
from usb.util import SPEED_FULL, SPEED_LOW

from rig.devices.camera.finder import connector_for, open_session
from rig.devices.camera.usb_transport import UsbTransport, canon_devices
from rig.errors import DeviceError

# Arduino's own, and the USB serial chips of its clones. Other ports may be instruments, and are left alone.
_ARDUINO_VENDORS = {0x2341, 0x2A03, 0x1A86, 0x0403}


@dataclass(frozen=True)
class FoundCamera:
    """One that would not open has `problem`, and no serial."""

    address: str
    serial: str = ""
    model: str = ""
    problem: str = ""


def find_cameras(addresses: Sequence[str] = (), usb_backend: Any = None) -> Iterator[FoundCamera]:
    """Those at the PTP/IP `addresses` or, without any, those on USB."""
    ways = [(address, connector_for(address)) for address in addresses]
    if not addresses:
        with suppress(DeviceError):  # A computer without USB has no cameras on it.
            ways = [("usb", partial(UsbTransport.open, device)) for device in canon_devices(usb_backend)]
    for address, connect in ways:
        try:
            session, info = open_session(connect, may_reset=False)
        except DeviceError as error:
            yield FoundCamera(address, problem=str(error))
        else:
            session.transport.close()
            yield FoundCamera(address, info.serial, info.model)


def likely_box_ports() -> list[str]:
    """By names that survive replugging, where the system has them."""
    stable = {str(link.resolve()): str(link) for link in Path("/dev/serial/by-id").glob("*")}
    return [stable.get(port.device, port.device) for port in list_ports.comports() if port.vid in _ARDUINO_VENDORS]


def capture_devices() -> list[str]:
    """Linux only. The second node of each device holds no video."""
    return sorted(map(str, Path("/dev/v4l/by-id").glob("*-video-index0")))


def usb_buses(usb_backend: Any = None) -> list[tuple[int, bool]]:
    """Each camera's bus, and whether it runs below high speed."""
    with suppress(DeviceError):
        return [(one.bus, one.speed in (SPEED_LOW, SPEED_FULL)) for one in canon_devices(usb_backend)]
    return []


def bus_of_capture_device(source: str, sysfs: Path = Path("/sys")) -> int | None:
    """Linux only."""
    device = (sysfs / "class" / "video4linux" / Path(source).resolve().name / "device").resolve()
    return next((int(part[3:]) for part in device.parts if re.fullmatch(r"usb\d+", part)), None)
