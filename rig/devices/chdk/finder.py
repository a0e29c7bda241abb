"""Opening a session with the camera that has a given serial."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rig.devices.chdk.config import PTPIP_ADDRESS, ChdkConfig
from rig.devices.chdk.ip_transport import DEFAULT_PORT, IpTransport
from rig.devices.chdk.ptp import DeviceInfo, Operation, PtpError, Transport
from rig.devices.chdk.session import OLDEST_VERSION, ChdkSession
from rig.devices.chdk.usb_transport import UsbTransport, canon_devices
from rig.errors import DeviceError, InputError

_NOT_ON_USB = 'it is not on USB. Turn "Enable Remote" off in its CHDK menu, and check its power and cable.'


def open_camera(config: ChdkConfig, may_reset: bool, usb_backend: Any = None) -> tuple[ChdkSession, DeviceInfo]:
    if config.address == "usb":
        session, info = _search_usb(config.serial, may_reset, usb_backend)
    else:
        session, info = open_session(connector_for(config.address), may_reset)
    try:
        if info.serial.upper() != config.serial.upper():
            raise DeviceError(f"another camera, {info.serial}, is at {config.address}. Correct the rig file.")
        if Operation.CHDK not in info.operations:
            raise DeviceError("CHDK did not boot. Check that its card is in and locked, and restart it.")
        if session.version() < OLDEST_VERSION:
            raise DeviceError("its CHDK is too old. Install CHDK 1.6.1 or later.")
    except DeviceError:
        session.transport.close()
        raise
    return session, info


def connector_for(address: str) -> Callable[[], Transport]:
    if not (match := PTPIP_ADDRESS.fullmatch(address)):
        raise InputError(f"{address!r} is no camera's address. Write ptpip://HOST:PORT.")
    return partial(IpTransport.open, match["host"], int(match["port"] or DEFAULT_PORT))


def open_session(connect: Callable[[], Transport], may_reset: bool) -> tuple[ChdkSession, DeviceInfo]:
    """A first attempt often fails on a camera that was left in mid-transaction. Waiting, or a reset, cures that."""
    session = ChdkSession(connect())
    try:
        return session, session.open()
    except PtpError:
        try:
            session.transport.wait_for_silence()
            if not may_reset:
                raise
            session.transport.reset()
        finally:
            session.transport.close()
    return open_session(connect, may_reset=False)


def _search_usb(serial: str, may_reset: bool, backend: Any) -> tuple[ChdkSession, DeviceInfo]:
    """USB serials may be absent or differ from PTP's, so each free camera is asked."""
    found, trouble = [], _NOT_ON_USB
    with UsbTransport.searching:
        for device in canon_devices(backend):
            if (device.bus, device.address) in UsbTransport.claimed:
                continue
            try:
                session, info = open_session(partial(UsbTransport.open, device), may_reset)
            except PtpError as error:
                trouble = f"it is not among the cameras that answer. Of one on USB: {error}"
                continue
            if info.serial.upper() == serial.upper():
                found.append((session, info))
            else:
                session.transport.close()
    if len(found) == 1:
        return found[0]
    for session, _ in found:
        session.transport.close()
    raise DeviceError(f"{len(found)} cameras have its serial. Unplug all but one." if found else trouble)
