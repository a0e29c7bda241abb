"""The checks before a session's first take, and the quicker ones before every take."""

import asyncio
from collections.abc import Iterator

import cv2
import numpy as np

from rig.capture.camera_movement import baseline_for
from rig.capture.concurrency import run_together
from rig.capture.preflight.disk import check_disk_space, check_writing
from rig.capture.preflight.led import check_led
from rig.capture.station import SourceDevice, Station, previews
from rig.capture.take.planning import absent_streams
from rig.checks import Check, failures, finding, outcome
from rig.errors import DeviceError
from rig.study.manifest import BOX, HOST
from rig.study.store import Store

# What the quick checks do not look at.
THOROUGH_SUBJECTS = ("LED", "signal", "pose", "controls", "name")


async def quick_checks(station: Station, store: Store) -> list[Check]:
    return await _checks(station, store, is_thorough=False)


async def full_checks(station: Station, store: Store) -> list[Check]:
    """Also looks through every view."""
    checks = await _checks(station, store, is_thorough=True)
    blind = {check.device for check in failures(checks) if check.subject in ("link", "signal")}
    seeing = [source for source in station.sources_with_preview if source.name not in blind]
    if station.box and store.protocol.recording.sync and not station.box.problem:
        try:
            checks += await check_led(station.box, seeing)
        except DeviceError as error:
            checks.append(outcome(BOX, "LED", str(error)))
    return checks + await _check_poses(station, store, seeing)


async def check_sources(station: Station, is_thorough: bool) -> list[Check]:
    async def check(source: SourceDevice) -> list[Check]:
        found = await source.attempt(lambda driver: driver.check(is_thorough))
        return [outcome(source.name, "link", source.problem)] if found is None else found

    return [check for found in await run_together(map(check, station.sources)) for check in found]


async def _checks(station: Station, store: Store, is_thorough: bool) -> list[Check]:
    await station.wait_until_tried()
    of_sources, of_box = await run_together([check_sources(station, is_thorough), _check_box(station, store)])
    of_host = [check_writing(store), check_disk_space(station, store)]
    return [*of_sources, *of_box, *_check_against_study(station, store), *of_host]


def _check_against_study(station: Station, store: Store) -> Iterator[Check]:
    needs_sync = store.protocol.recording.sync
    for stream in (source.driver.stream() for source in station.sources):
        if store.calibration and (mismatch := store.calibration.mismatch(stream)):
            yield outcome(
                stream.view, "calibration", f"{mismatch} Set it back as it was, or refit it: press b in the study list."
            )
        if stream.delivery == "import" and not needs_sync:
            text = "Its files are matched to takes by the flashes. Set sync = true in the protocol."
            yield outcome(stream.view, "sync", text)
    for stream in absent_streams(store, station):
        yield outcome(stream.view, "rig file", stream.problem)
    if not station.sources:
        yield outcome(HOST, "devices", "The rig has no device that the protocol uses. Check the rig file.")


async def _check_poses(station: Station, store: Store, sources: list[SourceDevice]) -> list[Check]:
    if (calibration := store.calibration) is None:
        return []
    checks = []
    for name, rgb in (await previews(one for one in sources if not calibration.mismatch(one.driver.stream()))).items():
        if baseline := baseline_for(store, station.selftest, calibration.id, name, "live"):
            grey = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
            warning = (await asyncio.to_thread(baseline.movement_in, grey)).warning
            text = f"{warning} Refit it when there is time." if warning else "unmoved"
            checks.append(finding(name, "pose", "warning" if warning else "ok", text))
    return checks


async def _check_box(station: Station, store: Store) -> list[Check]:
    if station.box:
        await station.box.attempt(lambda box: box.beep(0))
        return [outcome(BOX, "link", station.box.problem, "answers")]
    problem = (
        "The protocol asks for sync, which needs the trigger box. Plug it in, and run `rig setup`; or use a screen."
    )
    return [outcome(BOX, "link", problem)] if store.protocol.recording.sync else []
