"""The rig's devices as the event loop sees them: each on its own thread, and watched all the time."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from rig.arrays import Pixels
from rig.capture.device_thread import DeviceThread
from rig.capture.learnt import Learnt
from rig.capture.waiting import is_set_within
from rig.devices.box.driver import TriggerBox
from rig.devices.camera.driver import Camera, CameraStatus
from rig.devices.config import RigConfig
from rig.devices.endoscope.driver import Endoscope
from rig.errors import DeviceError
from rig.study.manifest import BOX
from rig.study.protocol import Recording

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())  # Outside the daemon, the caller reports problems itself.
Driver = TypeVar("Driver")
Result = TypeVar("Result")

_POLL_S = 0.5
# Drivers time out by themselves. This is for one that is stuck in native code.
_LAST_RESORT_S = 60.0
_CONNECT_S = 20.0
_CLOSE_S = 12.0
_UNWATCHED_S = 15.0


class Device(Generic[Driver]):
    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self.driver = name, driver
        # Why the last call failed; None if it did not.
        self.problem: str | None = None
        self.was_tried = asyncio.Event()
        self.calls_in_flight = 0
        self._thread = DeviceThread(name)

    async def call(self, action: Callable[[Driver], Result], deadline_s: float = _LAST_RESORT_S) -> Result:
        self.calls_in_flight += 1
        try:
            running = asyncio.wrap_future(self._thread.submit(partial(action, self.driver)))
            try:
                async with asyncio.timeout(deadline_s):
                    result = await running
            except TimeoutError as error:
                self._start_afresh()
                raise DeviceError(f"{self.name}: its driver hangs. Unplug it and plug it in again.") from error
        except DeviceError as error:
            if self.problem != str(error):
                log.warning("%s", error)
            self.problem = str(error)
            raise
        finally:
            self.calls_in_flight -= 1
            self.was_tried.set()
        self.problem = None
        return result

    async def attempt(self, action: Callable[[Driver], Result]) -> Result | None:
        """For calls whose failure changes nothing but `problem`."""
        with suppress(DeviceError):
            return await self.call(action)
        return None

    def close(self, action: Callable[[Driver], object]) -> None:
        self._thread.submit(partial(action, self.driver))
        self._thread.end(_CLOSE_S)

    def _start_afresh(self) -> None:
        self._thread.end(0)
        self._thread = DeviceThread(self.name)


class CameraDevice(Device[Camera]):
    status: CameraStatus | None = None

    async def look(self) -> CameraStatus | None:
        """None is "unknown", which is no failure while filming."""
        self.status = await self.attempt(Camera.status)
        return self.status

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self.driver.abandon_link()


class Station:
    """Only the devices that the protocol uses."""

    def __init__(
        self, config: RigConfig, recording: Recording, work_folder: Path, learnt: Learnt | None = None
    ) -> None:
        self.config, self.learnt = config, learnt or Learnt()
        self.cameras = [CameraDevice(one.name, Camera(one)) for one in config.cameras if recording.cameras]
        uses_box = recording.sync or (recording.cameras and config.trigger == "wired")
        self.box = Device(BOX, TriggerBox(config.box.port)) if config.box and uses_box else None
        self.endoscope = None
        if config.endoscope and recording.endoscope != "unused":
            self.endoscope = Device(Endoscope.name, Endoscope(config.endoscope, work_folder / "endoscope"))
        self.on_camera_back: Callable[[], None] = lambda: None
        self._watched_s: float | None = None

    @property
    def devices(self) -> list[Device[Any]]:
        return [device for device in (*self.cameras, self.endoscope, self.box) if device]

    def camera_with(self, serial: str | None) -> CameraDevice | None:
        return next((one for one in self.cameras if one.driver.config.serial.upper() == (serial or "").upper()), None)

    async def keep_watch(self) -> None:
        await asyncio.gather(*map(self._watch_camera, self.cameras), self._watch_box(), self._release_endoscope())

    async def wait_until_tried(self) -> None:
        connecting = [device for device in self.devices if device is not self.endoscope]  # That one opens on demand.
        await asyncio.gather(*(is_set_within(device.was_tried, _CONNECT_S) for device in connecting))

    def forbid_resets(self, forbidden: bool) -> None:
        for camera in self.cameras:
            camera.driver.others_may_be_filming = forbidden

    async def watch_endoscope(self) -> Pixels:
        """Its picture, outside a take. The source stays open for as long as someone keeps asking."""
        assert self.endoscope
        self._watched_s = time.monotonic()

        def picture(endoscope: Endoscope) -> Pixels:
            if not endoscope.is_running:
                endoscope.start(limit_s=3600)
            return endoscope.preview()

        return await self.endoscope.call(picture)

    def hand_endoscope_to_take(self) -> None:
        self._watched_s = None

    def close(self) -> None:
        for camera in self.cameras:
            camera.close(Camera.close)
        if self.box:
            self.box.close(TriggerBox.close)
        if self.endoscope:
            self.endoscope.close(lambda endoscope: self._watched_s and endoscope.stop())

    async def _watch_camera(self, camera: CameraDevice) -> None:
        was_there = False
        while True:
            was_there &= camera.status is not None  # Another call may have found it gone.
            if not camera.calls_in_flight:
                status = await camera.look()
                if status and not was_there:
                    self.on_camera_back()
                was_there = status is not None
            await asyncio.sleep(_POLL_S)

    async def _watch_box(self) -> None:
        while self.box:
            if not self.box.calls_in_flight:
                await self.box.attempt(TriggerBox.check)
            await asyncio.sleep(_POLL_S)

    async def _release_endoscope(self) -> None:
        while self.endoscope:
            if self._watched_s and time.monotonic() - self._watched_s > _UNWATCHED_S:
                self._watched_s = None
                await self.endoscope.attempt(Endoscope.stop)
            await asyncio.sleep(1)


async def all_of(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """Lets every job finish, then raises the devices' failures together."""
    outcomes = await asyncio.gather(*jobs, return_exceptions=True)
    failures = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    for failure in failures:
        if not isinstance(failure, DeviceError):
            raise failure
    if failures:
        raise DeviceError(" ".join(map(str, failures)))
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]
