"""Whether each view shows the LED."""

import asyncio
from operator import methodcaller

import cv2
import numpy as np

from rig.arrays import Pixels
from rig.capture.device_thread import Device
from rig.capture.station import SourceDevice, previews
from rig.checks import Check, LedSpot, outcome
from rig.devices.light import Light

# Every preview shows the past. Most are no later than this.
_USUAL_DELAY_S = 0.4
_LED_LEVELS = 12
_WHITE_LEVEL = 245


async def check_led(box: Device[Light], sources: list[SourceDevice]) -> list[Check]:
    seen = await _views_that_see_led(box, sources, _USUAL_DELAY_S)
    if slow := [one for one in sources if one.name not in seen and one.driver.longest_latency_s > _USUAL_DELAY_S]:
        seen |= await _views_that_see_led(box, slow, max(source.driver.longest_latency_s for source in slow))
    problem = "LED not seen. Is one in view and uncovered, and the picture live?"
    return [
        outcome(source.name, "LED", None if source.name in seen else problem, "LED seen").changed(
            led=seen.get(source.name)
        )
        for source in sources
    ]


async def _views_that_see_led(box: Device[Light], sources: list[SourceDevice], delay_s: float) -> dict[str, LedSpot]:
    looks: list[dict[str, Pixels]] = []
    for lit_s in (0, 8, 0, 8, 0):
        await box.call(methodcaller("light", lit_s))
        # The first look needs no wait, unless an earlier round's light may still be on its way.
        await asyncio.sleep(delay_s if looks or delay_s > _USUAL_DELAY_S else 0)
        looks.append(await previews(sources))
    spots = {one.name: _led_in([look[one.name] for look in looks if one.name in look]) for one in sources}
    return {name: spot for name, spot in spots.items() if spot}


def _led_in(pictures: list[Pixels]) -> LedSpot | None:
    """Pictures alternate, dark first. A hand that moves can mimic that at its edge, but stirs its surroundings."""
    if len(pictures) < 5 or len({picture.shape for picture in pictures}) > 1:
        return None
    dark, lit = np.array(pictures[::2], np.int16), np.array(pictures[1::2], np.int16)
    unrest = (np.ptp(dark, axis=0) + np.ptp(lit, axis=0)).max(axis=2)
    glow = (lit.min(axis=0) - dark.max(axis=0)).max(axis=2) - cv2.dilate(unrest, np.ones((9, 9), np.uint8))
    squares = np.minimum(np.minimum(glow[1:, 1:], glow[:-1, 1:]), np.minimum(glow[1:, :-1], glow[:-1, :-1]))
    if squares.max() < _LED_LEVELS:
        return None
    _, patches = cv2.connectedComponents((squares >= squares.max() / 2).astype(np.uint8))
    rows, columns = np.nonzero(patches == patches.flat[squares.argmax()])
    return LedSpot(
        x=round(float(columns.mean() + 1) / lit.shape[2], 3),
        y=round(float(rows.mean() + 1) / lit.shape[1], 3),
        is_too_bright=bool((lit[0, rows, columns].min(axis=1) >= _WHITE_LEVEL).mean() > 0.3),
    )
