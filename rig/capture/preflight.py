"""Is every device fit for a take? Each failed check says how to fix it."""

import asyncio
import shutil
import time

import cv2
import numpy as np

from rig.arrays import Pixels
from rig.capture.checks import Check, Level
from rig.capture.rolling import stop_cameras
from rig.capture.station import CameraDevice, Station
from rig.capture.steadiness import baseline_for
from rig.devices.box.driver import TriggerBox
from rig.devices.camera.driver import Camera
from rig.devices.endoscope.driver import Endoscope
from rig.devices.endoscope.recorder import RESERVED_DISK_BYTES
from rig.errors import DeviceError
from rig.study.home import work_folder
from rig.study.manifest import BOX, ENDOSCOPE, HOST
from rig.study.store import Store

CAMERA_BYTES_PER_S = 1.5e6
_ENDOSCOPE_BYTES_PER_S = 8e6
# Canon's figure for a full NB-11L is about an hour of filming.
_FULL_BATTERY_MINUTES = 55
_FEWEST_MINUTES = 3
_COMFORTABLE_MINUTES = 15
# An HDMI chain and a live view both show the past.
_PICTURE_DELAY_S = 0.4
_LED_LEVELS = 12
NO_SIGNAL = "The endoscope shows no signal. Check the HDMI cable, and that the tower is on."


def minutes_check(device: str, subject: str, minutes: float, remedy: str) -> Check:
    level: Level = "failure" if minutes < _FEWEST_MINUTES else "warning" if minutes < _COMFORTABLE_MINUTES else "ok"
    left = f"{subject} {minutes:.0f} min" if minutes < 600 else f"{subject} {minutes / 60:.0f} h"
    return Check(device=device, subject=subject, level=level, text=left if level == "ok" else f"{left} left. {remedy}")


def supplies_of(camera: CameraDevice, filmed_s: float = 0.0) -> list[Check]:
    if (status := camera.status) is None:
        return []
    battery_minutes = status.battery_share * _FULL_BATTERY_MINUTES
    card_minutes = max(0.0, status.free_bytes / CAMERA_BYTES_PER_S - filmed_s) / 60
    battery = minutes_check(camera.name, "battery", battery_minutes, "Change it, or use mains.")
    card = minutes_check(camera.name, "card", card_minutes, "Clear verified clips, or change the card.")
    return [battery, card] if status.free_bytes >= 0 else [battery]


def disk_check(station: Station, store: Store) -> Check:
    # A clip is on disk twice while its sound is dropped.
    bytes_per_s = 2 * CAMERA_BYTES_PER_S * len(station.cameras) + _ENDOSCOPE_BYTES_PER_S * bool(station.endoscope)
    free_bytes = max(0, shutil.disk_usage(store.root).free - RESERVED_DISK_BYTES)
    return minutes_check(HOST, "disk", free_bytes / max(bytes_per_s, 1) / 60, "Free some space.")


async def quick_checks(station: Station, store: Store) -> list[Check]:
    """What is checked before every take. A camera that is found filming is stopped."""
    await station.wait_until_tried()
    await stop_cameras(station, [one for one in station.cameras if one.status and one.status.is_filming], False)
    *cameras, box = await asyncio.gather(*map(_check_camera, station.cameras), _check_box(station, store))
    checks = [check for group in (*cameras, box) for check in group]
    checks += _calibration_mismatches(station, store)
    if store.protocol.recording.sync and time.get_clock_info("monotonic").resolution > 0.001:  # Windows before 3.13.
        checks.append(_outcome(HOST, "clock", "This Python's clock is too coarse for sync. Use Python 3.13 or later."))
    if store.protocol.recording.endoscope == "required" and not station.endoscope:
        checks.append(
            _outcome(ENDOSCOPE, "signal", "The protocol needs an endoscope. Add [endoscope] to the rig file.")
        )
    elif not station.cameras and not station.endoscope:
        checks.append(_outcome(HOST, "devices", "The rig has no device that the protocol uses. Check the rig file."))
    return [*checks, _check_writing(store), disk_check(station, store)]


async def full_checks(station: Station, store: Store) -> list[Check]:
    """Also looks through every view."""
    checks, signal = await asyncio.gather(quick_checks(station, store), _check_signal(station))
    checks += signal
    if station.box and store.protocol.recording.sync and not station.box.problem:
        broken = {check.device for check in checks if check.level == "failure" and check.subject in ("link", "signal")}
        try:
            checks += await _check_led(station, broken)
        except DeviceError as error:
            checks.append(_outcome(BOX, "LED", str(error)))
    return checks + (await _check_poses(station, store) if store.calibration else [])


async def live_views(station: Station, is_filming: bool = False) -> dict[str, Pixels]:
    """While filming, only of the cameras whose clips the self-test has shown it not to harm."""

    async def view(name: str, camera: CameraDevice | None) -> dict[str, Pixels]:
        try:
            return {name: await (camera.call(Camera.live_view) if camera else station.watch_endoscope())}
        except DeviceError:
            return {}

    cameras = [
        camera
        for camera in station.cameras
        if not camera.problem
        and (not is_filming or station.learnt.of(camera.driver.config.serial).live_view_is_harmless)
    ]
    jobs = [view(camera.name, camera) for camera in cameras]
    views = await asyncio.gather(*jobs, *([view(ENDOSCOPE, None)] if station.endoscope and not is_filming else []))
    return {name: picture for one in views for name, picture in one.items()}


def _outcome(device: str, subject: str, problem: str | None, fine: str = "") -> Check:
    text = problem.removeprefix(f"{device}: ") if problem else fine
    return Check(device=device, subject=subject, level="failure" if problem else "ok", text=text)


async def _check_camera(camera: CameraDevice) -> list[Check]:
    try:
        await camera.call(Camera.prepare)
        await camera.call(Camera.card_id)
    except DeviceError as error:
        return [_outcome(camera.name, "link", str(error))]
    await camera.look()
    return [
        _outcome(camera.name, "link", camera.problem, f"…{camera.driver.config.serial[-6:]}"),
        *supplies_of(camera),
    ]


def _calibration_mismatches(station: Station, store: Store) -> list[Check]:
    record, configs = store.calibration, [camera.driver.config for camera in station.cameras]
    return [
        _outcome(config.name, "calibration", f"{mismatch} Put that right, or calibrate anew.")
        for config in configs
        if record and (mismatch := record.mismatch(config.name, config.serial, config.zoom_step))
    ]


async def _check_poses(station: Station, store: Store) -> list[Check]:
    assert store.calibration
    checks = []
    for name, rgb in (await live_views(station)).items():
        if baseline := baseline_for(store, station.learnt, store.calibration.id, name, "live"):
            grey = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
            warning = (await asyncio.to_thread(baseline.movement_in, grey)).warning
            text = f"{warning} Refit it when there is time." if warning else "unmoved"
            checks.append(Check(device=name, subject="pose", level="warning" if warning else "ok", text=text))
    return checks


async def _check_box(station: Station, store: Store) -> list[Check]:
    if station.box:
        await station.box.attempt(lambda box: box.beep(0))
        return [_outcome(BOX, "link", station.box.problem, "answers")]
    problem = "The protocol asks for sync, which needs the trigger box. Add [box] to the rig file."
    return [_outcome(BOX, "link", problem)] if store.protocol.recording.sync else []


def _check_writing(store: Store) -> Check:
    probe = work_folder(store.root) / "test-write"
    try:
        store.disk.keep_reserve()
        store.disk.write(probe, bytes(4096))
        probe.unlink()
    except OSError as error:
        return _outcome(HOST, "writing", f"{store.root} cannot be written: {error.strerror}. Check the disk.")
    return _outcome(HOST, "writing", None, "test write")


async def _check_signal(station: Station) -> list[Check]:
    if not station.endoscope:
        return []
    try:
        await station.watch_endoscope()
        status = await station.endoscope.call(Endoscope.status)
    except DeviceError as error:
        return [_outcome(ENDOSCOPE, "signal", str(error))]
    problem = NO_SIGNAL if status.picture == "no_signal" else None
    return [_outcome(ENDOSCOPE, "signal", problem, f"{status.width}x{status.height}")]


async def _check_led(station: Station, broken: set[str]) -> list[Check]:
    assert station.box
    looks: list[dict[str, Pixels]] = []
    for is_on in (False, True, False, True, False):
        await station.box.call(_switch_led_on if is_on else _switch_led_off)
        await asyncio.sleep(_PICTURE_DELAY_S if looks else 0)
        looks.append(await live_views(station))
    names = [camera.name for camera in station.cameras] + [ENDOSCOPE] * bool(station.endoscope)
    problem = "LED not seen. Is one in view and uncovered, and the picture live?"
    return [
        _outcome(
            name,
            "LED",
            None if _sees_led([look[name] for look in looks if name in look]) else problem,
            "LED seen",
        )
        for name in names
        if name not in broken
    ]


def _switch_led_on(box: TriggerBox) -> None:
    box.light(5)


def _switch_led_off(box: TriggerBox) -> None:
    box.light(0)


def _sees_led(pictures: list[Pixels]) -> bool:
    """Pictures alternate, dark first. A hand that moves can mimic that at its edge, but stirs its surroundings."""
    if len(pictures) < 5:
        return False
    dark, lit = np.array(pictures[::2], np.int16), np.array(pictures[1::2], np.int16)
    unrest = (np.ptp(dark, axis=0) + np.ptp(lit, axis=0)).max(axis=2)
    glow = (lit.min(axis=0) - dark.max(axis=0)).max(axis=2) - cv2.dilate(unrest, np.ones((9, 9), np.uint8))
    squares = np.minimum(np.minimum(glow[1:, 1:], glow[:-1, 1:]), np.minimum(glow[1:, :-1], glow[:-1, :-1]))
    return bool(squares.max() >= _LED_LEVELS)
