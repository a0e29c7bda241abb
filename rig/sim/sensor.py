"""What real sensors do to a flashing LED: a CCD's streak, and temporal noise reduction."""

import zlib

import cv2
import numpy as np

from rig.arrays import Pixels
from rig.sim.bench import GAMMA, Renderer
from rig.sim.world import World

# The share of a frame's period that a CCD takes to read out.
_READOUT_SHARE = 0.9


class Sensor:
    """How strong each effect is follows from the camera's name."""

    def __init__(self, name: str) -> None:
        random = np.random.default_rng(zlib.crc32(name.encode()))
        self._smear, self._persistence = np.exp(random.uniform(np.log(0.001), np.log(0.015))), random.uniform(0, 0.3)
        self._previous: Pixels | None = None

    def smear(self, rgb: Pixels, renderer: Renderer, world: World, end_s: float, period_s: float) -> None:
        """Each row's charge passes under the LED at its own instant, in this frame's readout or in the last one's."""
        (x_px, y_px), radius_px = renderer.led_px, renderer.led_radius_px
        rows_away = (np.arange(len(rgb)) - y_px) / len(rgb)
        passing_s = end_s + period_s * (_READOUT_SHARE * (rows_away % 1) - (rows_away < 0))
        if (is_lit := world.is_lit(passing_s)).any():
            columns = slice(round(x_px - radius_px), round(x_px + radius_px))
            light = (rgb[is_lit, columns] / 255) ** GAMMA + self._smear
            rgb[is_lit, columns] = 255 * np.minimum(light, 1) ** (1 / GAMMA)

    def with_less_noise(self, picture: Pixels) -> Pixels:
        if self._previous is not None and self._previous.shape == picture.shape:
            mixed = cv2.addWeighted(picture, 1 - self._persistence, self._previous, self._persistence, 0)
            picture = np.asarray(mixed, np.uint8)
        self._previous = picture
        return picture
