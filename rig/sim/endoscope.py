"""A simulated endoscope tower and capture device: live MJPEG, with timestamps, on a loopback port."""

import socket
import time
from fractions import Fraction
from typing import BinaryIO, cast

import numpy as np

from rig.arrays import Pixels
from rig.media.live import CRASH_SAFE_MATROSKA
from rig.media.writer import Encoding, VideoWriter
from rig.sim.bench import Renderer
from rig.sim.optics import endoscope_view
from rig.sim.world import World
from rig.study.manifest import ENDOSCOPE

FPS = 25
_EXPOSURE_S = 1 / 60
_BARS = [(255, 255, 255), (255, 255, 0), (0, 255, 255), (0, 255, 0), (255, 0, 255), (255, 0, 0), (0, 0, 255), (0, 0, 0)]


class _Wire:
    def __init__(self, link: socket.socket) -> None:
        self.is_open, self._link = True, link

    def write(self, data: bytes) -> int:
        try:
            self._link.sendall(data)
        except OSError:
            self.is_open = False
        return len(data)


class SimulatedEndoscope:
    def __init__(self, world: World, random: np.random.Generator) -> None:
        self.view = endoscope_view()
        self._world = world
        self._renderer = Renderer(self.view, int(random.integers(2**31)))
        self._latency_s = random.uniform(0.09, 0.15)
        self._period_s = (1 + random.uniform(-50e-6, 50e-6)) / FPS

    def serve(self, link: socket.socket) -> None:
        if self._has_fault("unplugged"):
            return
        encoding = Encoding("mjpeg", "yuvj420p", {"qmin": "4", "qmax": "4"}, "matroska", CRASH_SAFE_MATROSKA)
        truth_s: list[float] = []
        wire = _Wire(link)
        with VideoWriter(cast(BinaryIO, wire), *self.view.size, Fraction(FPS), encoding) as writer:
            self._stream(writer, wire, truth_s)
        if truth_s:
            self._world.record_truth(f"{ENDOSCOPE}_{truth_s[0]:.3f}", {"time_s": truth_s, "latency_s": self._latency_s})

    def _stream(self, writer: VideoWriter, wire: _Wire, truth_s: list[float]) -> None:
        first_s = time.monotonic() // self._period_s * self._period_s
        picture, tick = None, -1
        while wire.is_open and not self._world.closing.is_set() and not self._has_fault("unplugged"):
            tick += 1
            delivery_s = first_s + tick * self._period_s
            time.sleep(max(0.0, delivery_s - time.monotonic()))
            if self._has_fault("stalled"):
                continue
            middle_s = delivery_s - self._latency_s
            if picture is None or not self._has_fault("frozen"):
                picture = self._renderer.i420(self._picture(middle_s))
            writer.write(picture, tick / FPS)
            truth_s.append(middle_s)

    def _picture(self, middle_s: float) -> Pixels:
        width, height = self.view.size
        if self._has_fault("no-signal"):
            return np.tile(np.array(_BARS, np.uint8).repeat(width // len(_BARS), axis=0), (height, 1, 1))
        lit_share = self._world.lit_share(middle_s - _EXPOSURE_S / 2, middle_s + _EXPOSURE_S / 2)
        return self._renderer.rgb(middle_s, lit_share, self._has_fault("covered"), self._world.board_at(middle_s))

    def _has_fault(self, fault: str) -> bool:
        return self._world.has_fault(ENDOSCOPE, fault)
