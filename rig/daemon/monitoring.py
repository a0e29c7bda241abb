"""What the daemon does for the pages: it serves them, gives live pictures, and sets lenses."""

import asyncio
import base64
import subprocess
import sys
import time
import zlib
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from pydantic import ValidationError

from rig.arrays import Pixels
from rig.capture.camera_movement import baseline_for
from rig.capture.controller import Controller
from rig.capture.states import DOING, Phase
from rig.capture.station import SourceDevice
from rig.daemon.thumbnails import live_mask
from rig.daemon.views import Preview
from rig.devices.config import with_source_changed
from rig.errors import DeviceError, InputError, RefusedError, RigError
from rig.processes import DETACHED
from rig.study.base import MAX_DOCUMENT_BYTES, describe
from rig.study.masks import read_masks
from rig.study.protocol import choose
from rig.tables import read_text
lazy from rig.devices.screen.driver import LOOPBACK, ScreenLight, local_network_address

_LONG_POLL_S, _LOOK_EVERY_S = 0.5, 0.025
# A camera that is filming is asked no more often than the self-test has tried.
_SELF_TESTED_PAUSE_S = 0.5
_FILMING_PHASES = (Phase.RECORDING, Phase.CALIBRATING)


class Pages:
    """A process of their own, so that decoding for a browser never holds the daemon up."""

    def __init__(self, root: Path) -> None:
        self._root, self._address, self._starting = root, "", asyncio.Lock()
        self._process: subprocess.Popen[str] | None = None

    async def address(self) -> str:
        async with self._starting:
            if self._process is None or self._process.poll() is not None:
                self._address = await asyncio.to_thread(self._start)
        if not self._address:
            raise RigError("The pages could not be served. Run `rig web` to see why.")
        return self._address

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()

    def _start(self) -> str:
        self.close()
        command = [sys.executable, "-P", "-m", "rig", "web", "--study", str(self._root), "--with-parent"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, **DETACHED
        )
        assert self._process.stdout
        return self._process.stdout.readline().strip()


async def next_preview(controller: Controller, name: str, after: int | None) -> Preview | None:
    """None if no other picture has come. It is masked, but not cropped, so that a camera can be aimed by it."""
    source, give_up_s = _source_named(controller, name), time.monotonic() + _LONG_POLL_S
    while time.monotonic() < give_up_s:
        is_delicate = controller.station.is_take_open and source.driver.delivery != "live"
        await asyncio.sleep(_SELF_TESTED_PAUSE_S if is_delicate else _LOOK_EVERY_S)
        _refuse_harmful_preview(controller, source)
        rgb = await controller.station.watched_preview(source)
        if (checksum := zlib.crc32(rgb[::2].tobytes())) != after:
            jpeg = await asyncio.to_thread(_masked_jpeg, controller.store.root, source.name, rgb)
            return Preview(checksum=checksum, jpeg_base64=jpeg)
    return None


def reference_picture(controller: Controller, name: str) -> str | None:
    store, source = controller.store, _source_named(controller, name)
    calibration_id = store.calibration.id if store.calibration else None
    baseline = baseline_for(store, controller.station.selftest, calibration_id, source.name, "live")
    picture = cv2.imdecode(np.fromfile(baseline.reference, np.uint8), cv2.IMREAD_COLOR_RGB) if baseline else None
    return None if picture is None else _masked_jpeg(store.root, source.name, np.asarray(picture, np.uint8))


def light_address(controller: Controller, for_phone: bool) -> str:
    if (box := controller.station.box) is None or not isinstance(box.driver, ScreenLight):
        raise RefusedError('No screen is the light. Set light = "screen" in the rig file, and restart the daemon.')
    return box.driver.address(local_network_address() if for_phone else LOOPBACK)


def set_lens(controller: Controller, rig_file: Path, name: str, settings: Mapping[str, int]) -> None:
    """The rig file changes only once the camera has taken the settings."""
    station, source = controller.station, _source_named(controller, name)
    old = station.source_configs[source.name]
    settings = {choose(f"setting of {source.name}", key, list(old.lens)): value for key, value in settings.items()}
    try:
        new = old.changed(**settings)
    except ValidationError as error:
        raise InputError(f"{source.name}: {describe(error)}") from error

    async def job() -> None:
        await station.reopen(source, new)
        checks = await source.call(lambda driver: driver.check(is_thorough=True))
        if problem := next((check for check in checks if (check.subject, check.level) == ("link", "failure")), None):
            await station.reopen(source, old)
            raise DeviceError(f"{source.name}: {problem.text}")
        changed = with_source_changed(read_text(rig_file, MAX_DOCUMENT_BYTES), source.name, settings)
        controller.store.disk.write(rig_file, changed.encode())

    controller.adjust_cameras(job)


def _source_named(controller: Controller, name: str) -> SourceDevice:
    sources = {source.name: source for source in controller.station.sources_with_preview}
    return sources[choose("source with a live picture", name, list(sources))]


def _refuse_harmful_preview(controller: Controller, source: SourceDevice) -> None:
    station, phase, driver = controller.station, controller.phase, source.driver
    if station.is_take_open and not station.may_preview_in_take(driver):
        raise RefusedError("It gives no picture during takes, until `rig selftest` has shown that to be harmless.")
    if station.is_take_open:
        is_safe = driver.status.state == "recording" and (driver.delivery == "live" or phase in _FILMING_PHASES)
    else:
        is_safe = phase in (Phase.IDLE, Phase.CHECKING) or (driver.delivery == "live" and phase != Phase.STARTING)
    if not is_safe:
        raise RefusedError(f"No picture while the rig is {DOING.get(phase, 'busy')}.")


def _masked_jpeg(root: Path, view: str, rgb: Pixels) -> str:
    shown = live_mask(rgb, view, read_masks(root)).blacked_out(rgb.copy())
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(shown, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return base64.b64encode(jpeg.tobytes()).decode()
