"""Finding CHDK cameras, for `rig setup` and `rig doctor`."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from usb.util import SPEED_FULL, SPEED_LOW

from rig.checks import Check, finding
from rig.devices.chdk.config import ChdkConfig
from rig.devices.chdk.driver import ChdkCamera
from rig.devices.chdk.finder import connector_for, open_session
from rig.devices.chdk.source import ChdkSource
from rig.devices.chdk.usb_transport import UsbTransport, canon_devices
from rig.devices.kind import Kind, SourceConfig, Technician
from rig.devices.usb_buses import bus_of_video_device
from rig.errors import DeviceError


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
        ways = [("usb", partial(UsbTransport.open, device)) for device in _on_usb(usb_backend)]
    for address, connect in ways:
        try:
            session, info = open_session(connect, may_reset=False)
        except DeviceError as error:
            yield FoundCamera(address, problem=str(error))
        else:
            session.close(reset_port=False)
            yield FoundCamera(address, info.serial, info.model)


def set_up(sources: Sequence[SourceConfig], technician: Technician) -> Iterator[SourceConfig]:
    """A new camera that is given the name of an absent one takes over its settings."""
    found = list(find_cameras([address for address in technician.addresses if address.startswith("ptpip:")]))
    known = [source for source in sources if isinstance(source, ChdkConfig)]
    present = {camera.serial.upper() for camera in found}
    absent = {config.name.upper(): config for config in known if config.serial.upper() not in present}
    taken = {source.name.upper() for source in sources} - absent.keys()
    for camera in found:
        if camera.problem:
            technician.tell(f"A Canon camera at {camera.address} is left out, since {camera.problem}")
        elif camera.serial.upper() not in {config.serial.upper() for config in known}:
            config = ChdkConfig(name="new", serial=camera.serial, address=camera.address)
            names = (*(old.name for old in absent.values()), *(f"C{number}" for number in range(1, 99)))
            with closing(ChdkCamera(config)) as driver:
                question = f"Name the {camera.model} that just blinked (? makes it blink again)"
                suggestion = next(name for name in names if name.upper() not in taken)
                name = technician.ask_name(question, taken, suggestion, driver.blink) or suggestion
            taken.add(name.upper())
            yield absent.get(name.upper(), config.changed(name=name)).changed(
                serial=camera.serial, address=camera.address
            )


def diagnose(sources: Sequence[SourceConfig]) -> Iterator[Check]:
    for camera in find_cameras():
        if camera.problem:
            yield finding("USB", "camera", "warning", f"A Canon device is there, but {camera.problem}")
        else:
            yield finding("USB", "camera", "ok", f"{camera.model}, serial {camera.serial}")
    cameras = [(device.bus, device.speed in (SPEED_LOW, SPEED_FULL)) for device in _on_usb()]
    yield from bandwidth_checks(cameras, {one.name: bus_of_video_device(one.device) for one in sources if one.device})


def bandwidth_checks(cameras: list[tuple[int, bool]], video_buses: dict[str, int | None]) -> Iterator[Check]:
    """`cameras` has each one's bus, and whether it runs below high speed."""
    if slow := sum(is_slow for _, is_slow in cameras):
        remedy = "Downloads will take thirty times as long. Use a USB 2 hub, and sound cables."
        yield finding("USB", "bandwidth", "warning", f"Cameras that run at USB 1 speed: {slow}. {remedy}")
    for name, video_bus in video_buses.items():
        if any(bus == video_bus for bus, _ in cameras):
            remedy = "Move it to a port on another bus, as `lsusb -t` shows them."
            yield finding("USB", "bandwidth", "warning", f"{name} shares bus {video_bus} with Canon cameras. {remedy}")


def _on_usb(backend: Any = None) -> list[Any]:
    with suppress(DeviceError):  # A computer without USB has no cameras on it.
        return canon_devices(backend)
    return []


KIND = Kind(ChdkConfig, ChdkSource, set_up, diagnose)
