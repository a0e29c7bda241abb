"""A simulated action camera. It films while its switch `recording` is on, in chapters that are named as a GoPro's."""

import itertools
import time
from fractions import Fraction
from pathlib import Path

import numpy as np

from rig.media.writer import Encoding, VideoWriter
from rig.sim.bench import Renderer
from rig.sim.faults import RECORDING
from rig.sim.optics import Optics
from rig.sim.world import World

_RATE = Fraction(24000, 1001)
_EXPOSURE_S = 1 / 120
# A real one begins a chapter every 4 GB. Here that is short enough to happen within takes.
_CHAPTER_FRAMES = 480
_AUDIO_RATE_HZ = 8000
_ENCODING = Encoding(
    options={"preset": "ultrafast", "crf": "20", "g": "24"}, container="mov", audio_rate_hz=_AUDIO_RATE_HZ
)


class SimulatedActionCamera:
    def __init__(self, name: str, optics: Optics, world: World, random: np.random.Generator) -> None:
        self._name, self._world = name, world
        self._folder = world.folder / "cards" / name / "DCIM" / "100GOPRO"
        self._renderer = Renderer(optics, int(random.integers(2**31)))
        self._period_s = (1 + random.uniform(-50e-6, 50e-6)) / float(_RATE)

    def run(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        while not self._world.closing.wait(0.05):
            if self._is_recording:
                self._film(1 + max((int(path.stem[4:]) for path in self._folder.glob("GX*.MP4")), default=0))

    @property
    def _is_recording(self) -> bool:
        return self._world.has_fault(self._name, RECORDING) and not self._world.closing.is_set()

    def _film(self, recording: int) -> None:
        first_s = time.monotonic()
        truth_s: list[float] = []
        for chapter in itertools.count(1):
            path = self._folder / f"GX{chapter:02}{recording:04}.MP4"
            self._film_chapter(unfinished := path.with_name(".unfinished"), first_s, truth_s)
            path.with_suffix(".THM").touch()
            self._world.record_truth(f"{self._name}_{first_s:.3f}", {"time_s": truth_s})
            unfinished.replace(path)
            if not self._is_recording:
                return

    def _film_chapter(self, path: Path, first_s: float, truth_s: list[float]) -> None:
        with VideoWriter(path, *self._renderer.view.size, _RATE, _ENCODING) as writer:
            writer.write_audio(np.zeros(_AUDIO_RATE_HZ, np.int16))
            for _ in range(_CHAPTER_FRAMES):
                middle_s = first_s + len(truth_s) * self._period_s
                time.sleep(max(0.0, middle_s + _EXPOSURE_S - time.monotonic()))
                lit_share = self._world.lit_share(middle_s - _EXPOSURE_S / 2, middle_s + _EXPOSURE_S / 2)
                is_covered = self._world.has_fault(self._name, "covered")
                writer.write(self._renderer.i420(self._renderer.rgb(middle_s, lit_share, is_covered)))
                truth_s.append(middle_s)
                if not self._is_recording and middle_s > time.monotonic() - 2 * self._period_s:  # It has caught up.
                    return
