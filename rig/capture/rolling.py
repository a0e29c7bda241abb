"""Starting and stopping the cameras together."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from rig.capture.station import CameraDevice, Station, all_of
from rig.devices.camera.driver import CameraStatus
from rig.errors import DeviceError

# Time for the command to reach every camera before its tick.
_LEAD_S = 0.15
_PULSE_S = 0.1
_START_S = 12.0
# How long a camera that has gone silent is given to start filming.
_SILENT_START_S = 2.5
_STOP_S = 8.0


async def start_cameras(
    station: Station, cameras: list[CameraDevice], token: str, limit_s: float, is_wired: bool
) -> float:
    """When they pressed the key."""
    at_s = None if is_wired else time.monotonic() + _LEAD_S
    await all_of(camera.call(lambda driver: driver.start(token, at_s, limit_s)) for camera in cameras)
    if is_wired:
        await _drop_line(station)
    pressed_s = time.monotonic()

    async def confirm(camera: CameraDevice) -> None:
        def has_settled(status: CameraStatus | None) -> bool:
            if status is None:
                return time.monotonic() - pressed_s > _SILENT_START_S
            return status.is_filming or status.is_idle

        await _wait_for(camera, has_settled, _START_S)
        if camera.status and not camera.status.is_filming:
            raise DeviceError(f"{camera.name}: it did not start filming. Check its card and its screen.")

    await all_of(map(confirm, cameras))
    return at_s or pressed_s


async def stop_cameras(station: Station, cameras: list[CameraDevice], is_wired: bool) -> None:
    """Never raises. A camera that cannot be told stops at its own deadline."""
    at_s = time.monotonic() + _LEAD_S
    if is_wired:
        with suppress(DeviceError):
            await _drop_line(station)

    async def stop(camera: CameraDevice) -> None:
        for _ in range(2):
            await camera.attempt(lambda driver: driver.stop(at_s))
            if not camera.problem:
                await _wait_for(camera, lambda status: status is not None and status.is_idle, _STOP_S)
                return
        camera.status = None

    await asyncio.gather(*map(stop, cameras))


async def _drop_line(station: Station) -> None:
    assert station.box
    await station.box.call(lambda box: box.drop_5v(_PULSE_S))


async def _wait_for(camera: CameraDevice, is_done: Callable[[CameraStatus | None], bool], patience_s: float) -> None:
    give_up_s = time.monotonic() + patience_s
    while not is_done(await camera.look()) and time.monotonic() < give_up_s:
        await asyncio.sleep(0.03)
