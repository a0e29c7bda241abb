"""Is every device fit for a take? Each failed check says how to fix it."""

import asyncio
import time

import cv2
import numpy as np

from rig.capture.checks import Check, failures, finding, outcome
from rig.capture.looking import check_led, live_views
from rig.capture.rolling import stop_cameras
from rig.capture.station import CameraDevice, Station
from rig.capture.steadiness import baseline_for
from rig.capture.supplies import disk_check, supplies_of
from rig.devices.camera.driver import Camera
from rig.devices.endoscope.driver import Endoscope
from rig.errors import DeviceError
from rig.study.home import work_folder
from rig.study.manifest import BOX, ENDOSCOPE, HOST
from rig.study.store import Store

NO_SIGNAL = "The endoscope shows no signal. Check the HDMI cable, and that the tower is on."


async def quick_checks(station: Station, store: Store) -> list[Check]:
    """What is checked before every take. A camera that is found filming is stopped."""
    await station.wait_until_tried()
    await stop_cameras(station, [one for one in station.cameras if one.status and one.status.is_filming], False)
    *cameras, box = await asyncio.gather(*map(_check_camera, station.cameras), _check_box(station, store))
    checks = [check for group in (*cameras, box) for check in group]
    checks += _calibration_mismatches(station, store)
    if store.protocol.recording.sync and time.get_clock_info("monotonic").resolution > 0.001:  # Windows before 3.13.
        checks.append(outcome(HOST, "clock", "This Python's clock is too coarse for sync. Use Python 3.13 or later."))
    if store.protocol.recording.endoscope == "required" and not station.endoscope:
        checks.append(outcome(ENDOSCOPE, "signal", "The protocol needs an endoscope. Add [endoscope] to the rig file."))
    elif not station.cameras and not station.endoscope:
        checks.append(outcome(HOST, "devices", "The rig has no device that the protocol uses. Check the rig file."))
    return [*checks, _check_writing(store), disk_check(station, store)]


async def full_checks(station: Station, store: Store) -> list[Check]:
    """Also looks through every view."""
    checks, signal = await asyncio.gather(quick_checks(station, store), check_signal(station))
    checks += signal
    if station.box and store.protocol.recording.sync and not station.box.problem:
        broken = {check.device for check in failures(checks) if check.subject in ("link", "signal")}
        try:
            checks += await check_led(station, broken)
        except DeviceError as error:
            checks.append(outcome(BOX, "LED", str(error)))
    can_refit = store.calibration and not _calibration_mismatches(station, store)
    return checks + (await _check_poses(station, store) if can_refit else [])


async def _check_camera(camera: CameraDevice) -> list[Check]:
    try:
        await camera.call(Camera.prepare)
        await camera.call(Camera.card_id)
    except DeviceError as error:
        return [outcome(camera.name, "link", str(error))]
    await camera.look()
    return [outcome(camera.name, "link", camera.problem, f"…{camera.driver.config.serial[-6:]}"), *supplies_of(camera)]


def _calibration_mismatches(station: Station, store: Store) -> list[Check]:
    record, configs = store.calibration, [camera.driver.config for camera in station.cameras]
    return [
        outcome(config.name, "calibration", f"{mismatch} Put that right, or calibrate anew.")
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
            checks.append(finding(name, "pose", "warning" if warning else "ok", text))
    return checks


async def _check_box(station: Station, store: Store) -> list[Check]:
    if station.box:
        await station.box.attempt(lambda box: box.beep(0))
        return [outcome(BOX, "link", station.box.problem, "answers")]
    problem = "The protocol asks for sync, which needs the trigger box. Add [box] to the rig file."
    return [outcome(BOX, "link", problem)] if store.protocol.recording.sync else []


def _check_writing(store: Store) -> Check:
    probe = work_folder(store.root) / "test-write"
    try:
        store.disk.keep_reserve()
        store.disk.write(probe, bytes(4096))
        probe.unlink()
    except OSError as error:
        return outcome(HOST, "writing", f"{store.root} cannot be written: {error.strerror}. Check the disk.")
    return outcome(HOST, "writing", None, "test write")


async def check_signal(station: Station) -> list[Check]:
    if not station.endoscope:
        return []
    try:
        await station.watch_endoscope()
        status = await station.endoscope.call(Endoscope.status)
    except DeviceError as error:
        return [outcome(ENDOSCOPE, "signal", str(error))]
    problem = NO_SIGNAL if status.picture == "no_signal" else None
    return [outcome(ENDOSCOPE, "signal", problem, f"{status.width}x{status.height}")]
