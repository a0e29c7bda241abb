"""A simulated endoscope tower or network camera: live video, with timestamps, on a loopback port."""

import socket
import time
from dataclasses import dataclass
from fractions import Fraction
from typing import BinaryIO, cast

import numpy as np

from rig.arrays import Pixels
from rig.media.live_recording import CRASH_SAFE_MATROSKA
from rig.media.writer import Encoding, VideoWriter
from rig.sim.bench import Renderer
from rig.sim.optics import Optics
from rig.sim.sensor import Sensor
from rig.sim.world import World

_EXPOSURE_S = 1 / 60
_BARS = [(255, 255, 255), (255, 255, 0), (0, 255, 255), (0, 255, 0), (255, 0, 255), (255, 0, 0), (0, 0, 255), (0, 0, 0)]
_LIVE_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "20", "g": "60"}


@dataclass(frozen=True)
class Signal:
    fps: int
    encoding: Encoding
    latency_range_s: tuple[float, float]


CAPTURE_CARD = Signal(
    25, Encoding("mjpeg", "yuvj420p", {"qmin": "4", "qmax": "4"}, "matroska", CRASH_SAFE_MATROSKA), (0.09, 0.15)
)
NETWORK_CAMERA = Signal(30, Encoding("libx264", "yuv420p", _LIVE_X264, "matroska", CRASH_SAFE_MATROSKA), (0.5, 0.9))


class _Wire:
    def __init__(self, link: socket.socket) -> None:
        self.is_open, self._link = True, link

    def write(self, data: bytes) -> int:
        try:
            self._link.sendall(data)
        except OSError:
            self.is_open = False
        return len(data)


class SimulatedLiveCamera:
    def __init__(self, name: str, optics: Optics, signal: Signal, world: World, random: np.random.Generator) -> None:
        self._name, self._signal, self._world, self._size = name, signal, world, optics.size
        seed = int(random.integers(2**31))
        self._sensor = Sensor(self._name)
        self._renderers = {False: Renderer(optics, seed), True: Renderer(optics.bumped(), seed)}
        self._latency_s = random.uniform(*signal.latency_range_s)
        self._period_s = (1 + random.uniform(-50e-6, 50e-6)) / signal.fps

    def serve(self, link: socket.socket) -> None:
        if self._has_fault("unplugged"):
            return
        truth_s: list[float] = []
        wire = _Wire(link)
        with VideoWriter(
            cast(BinaryIO, wire), *self._size, Fraction(self._signal.fps), self._signal.encoding
        ) as writer:
            self._stream(writer, wire, truth_s)
        if truth_s:
            self._world.record_truth(
                f"{self._name}_{truth_s[0]:.3f}", {"time_s": truth_s, "latency_s": self._latency_s}
            )

    def _stream(self, writer: VideoWriter, wire: _Wire, truth_s: list[float]) -> None:
        first_s = time.monotonic() // self._period_s * self._period_s
        picture, tick = None, -1
        while wire.is_open and not self._world.closing.is_set() and not self._has_fault("unplugged"):
            tick += 1
            delivery_s = first_s + tick * self._period_s
            time.sleep(max(0.0, delivery_s - time.monotonic()))
            if self._has_fault("stalled"):
                continue
            middle_s, renderer = delivery_s - self._latency_s, self._renderers[self._has_fault("bumped")]
            if picture is None or not self._has_fault("frozen"):
                picture = renderer.i420(self._picture(renderer, middle_s))
            writer.write(picture, tick / self._signal.fps)
            truth_s.append(middle_s)

    def _picture(self, renderer: Renderer, middle_s: float) -> Pixels:
        width, height = self._size
        if self._has_fault("no-signal"):
            return np.tile(np.array(_BARS, np.uint8).repeat(width // len(_BARS), axis=0), (height, 1, 1))
        lit_share = self._world.lit_share(middle_s - _EXPOSURE_S / 2, middle_s + _EXPOSURE_S / 2)
        picture = renderer.rgb(middle_s, lit_share, self._has_fault("covered"), self._world.board_at(middle_s))
        return self._sensor.with_less_noise(picture)

    def _has_fault(self, fault: str) -> bool:
        return self._world.has_fault(self._name, fault)
