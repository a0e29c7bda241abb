"""Live pictures from every view, and whether each shows the LED."""

import asyncio
from functools import partial

import cv2
import numpy as np

from rig.arrays import Pixels
from rig.capture.checks import Check, outcome
from rig.capture.station import CameraDevice, Station
from rig.devices.box.driver import TriggerBox
from rig.devices.camera.driver import Camera
from rig.errors import DeviceError
from rig.study.manifest import ENDOSCOPE

# An HDMI chain and a live view both show the past.
_PICTURE_DELAY_S = 0.4
_LED_LEVELS = 12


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


async def check_led(station: Station, broken: set[str]) -> list[Check]:
    assert station.box
    looks: list[dict[str, Pixels]] = []
    for lit_s in (0, 5, 0, 5, 0):
        await station.box.call(partial(TriggerBox.light, duration_s=lit_s))
        await asyncio.sleep(_PICTURE_DELAY_S if looks else 0)
        looks.append(await live_views(station))
    names = [camera.name for camera in station.cameras] + [ENDOSCOPE] * bool(station.endoscope)
    problem = "LED not seen. Is one in view and uncovered, and the picture live?"
    return [
        outcome(name, "LED", None if _sees_led([look[name] for look in looks if name in look]) else problem, "LED seen")
        for name in names
        if name not in broken
    ]


def _sees_led(pictures: list[Pixels]) -> bool:
    """Pictures alternate, dark first. A hand that moves can mimic that at its edge, but stirs its surroundings."""
    if len(pictures) < 5:
        return False
    dark, lit = np.array(pictures[::2], np.int16), np.array(pictures[1::2], np.int16)
    unrest = (np.ptp(dark, axis=0) + np.ptp(lit, axis=0)).max(axis=2)
    glow = (lit.min(axis=0) - dark.max(axis=0)).max(axis=2) - cv2.dilate(unrest, np.ones((9, 9), np.uint8))
    squares = np.minimum(np.minimum(glow[1:, 1:], glow[:-1, 1:]), np.minimum(glow[1:, :-1], glow[:-1, :-1]))
    return bool(squares.max() >= _LED_LEVELS)
