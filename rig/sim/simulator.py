"""A whole simulated rig, alive for the length of a `with` block."""

import json
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from rig.devices.chdk.config import ChdkConfig
from rig.devices.config import BoxConfig, RigConfig, read_rig, rig_to_toml
from rig.devices.kind import SourceConfig
from rig.devices.live.config import LiveConfig
from rig.devices.manual.kind import ManualConfig
from rig.errors import RefusedError, writing_to
from rig.locks import holding
from rig.sim import faults, live_camera
from rig.sim.action_camera import SimulatedActionCamera
from rig.sim.box import SimulatedBox
from rig.sim.camera_body import CameraBody, Traits
from rig.sim.listening import Listener
from rig.sim.optics import Optics, camera_view, endoscope_view
from rig.sim.ptpip import serve_ptpip
from rig.sim.responder import Responder
from rig.sim.scripting import ScriptHost
from rig.sim.world import World
from rig.study.disk import Disk
from rig.study.manifest import BOX, ENDOSCOPE

RIG_FILE = "rig.toml"
_SEED_FILE, _PORTS_FILE = "seed", "ports.json"


@dataclass(frozen=True)
class Simulator:
    world: World
    config: RigConfig
    cameras: dict[str, Responder]
    box: SimulatedBox

    @property
    def rig_file(self) -> Path:
        return self.world.folder / RIG_FILE


@contextmanager
def simulate(
    folder: Path,
    seed: int = 0,
    cameras: int = 5,
    endoscope: bool = True,
    link_bytes_per_s: float | None = None,
    live: int = 0,
    hand_started: int = 0,
) -> Iterator[Simulator]:
    """A folder keeps its first seed, and its ports where it can, so that it is the same rig every time."""
    with writing_to(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    busy = RefusedError(f"A simulator is already running in {folder}. Stop it, or use another folder.")
    with holding(folder / "simulator.lock", busy, wait_s=5):
        world, threads = World(folder.resolve()), []
        try:
            builder = _Builder(world, seed)
            simulator = builder.build(cameras, live, hand_started, endoscope, link_bytes_per_s)
            threads = [threading.Thread(target=loop) for loop in builder.loops]
            for thread in threads:
                thread.start()
            Disk().write(simulator.rig_file, rig_to_toml(simulator.config).encode())
            yield simulator
        finally:
            world.closing.set()
            for thread in threads:
                thread.join()


class _Builder:
    def __init__(self, world: World, seed: int) -> None:
        cv2.setNumThreads(1)
        if (rig_file := world.folder / RIG_FILE).exists() and not read_rig(rig_file).simulated:
            raise RefusedError(f"{rig_file} describes a real rig. Run the simulator in another folder.")
        rig_file.unlink(missing_ok=True)  # Its presence says that the simulator is ready.
        if not (world.folder / _SEED_FILE).exists():
            Disk().write(world.folder / _SEED_FILE, str(seed).encode())
        self.loops: list[Callable[[], None]] = []
        self._world, self._seed = world, int((world.folder / _SEED_FILE).read_text())
        ports_file = world.folder / _PORTS_FILE
        self._ports: dict[str, int] = json.loads(ports_file.read_bytes()) if ports_file.exists() else {}
        self._responders: dict[str, Responder] = {}

    def build(
        self, canons: int, live: int, hand_started: int, has_endoscope: bool, link_bytes_per_s: float | None
    ) -> Simulator:
        names = [
            f"{prefix}{number}"
            for prefix, count in (("C", canons), (faults.NETWORK_CAMERA, live), (faults.ACTION_CAMERA, hand_started))
            for number in range(1, count + 1)
        ]
        devices = [*names, *[ENDOSCOPE] * has_endoscope, BOX, faults.BENCH]
        faults.write_faults(self._world.folder, {device: [] for device in devices})
        sources: list[SourceConfig] = []
        for place, name in enumerate(names):
            random = np.random.default_rng([self._seed, 1, place])
            optics = camera_view(place, len(names), random)
            if place < canons:
                sources.append(self._canon(Traits.drawn(name, optics, random), link_bytes_per_s))
            elif place < canons + live:
                sources.append(self._live(name, optics, live_camera.NETWORK_CAMERA, random))
            else:
                self.loops.append(SimulatedActionCamera(name, optics, self._world, random).run)
                sources.append(ManualConfig(name=name))
        if has_endoscope:
            random = np.random.default_rng([self._seed, 2])
            sources.append(
                self._live(ENDOSCOPE, endoscope_view(), live_camera.CAPTURE_CARD, random).changed(role="endoscope")
            )
        box = SimulatedBox(self._world, np.random.default_rng([self._seed, 0]))
        box_config = BoxConfig(port=f"socket://{self._listen(BOX, box.serve)}")
        Disk().write(self._world.folder / _PORTS_FILE, json.dumps(self._ports).encode())
        config = RigConfig.model_construct().with_sources(sources, simulated=True, box=box_config)
        return Simulator(self._world, config, self._responders, box)

    def _canon(self, traits: Traits, link_bytes_per_s: float | None) -> ChdkConfig:
        body = CameraBody(traits, self._world)
        body.stock_card()
        responder = self._responders[traits.name] = Responder(ScriptHost(body), link_bytes_per_s)
        self.loops.append(responder.host.run_keyboard_task)
        address = f"ptpip://{self._listen(traits.name, partial(serve_ptpip, responder))}"
        return ChdkConfig(name=traits.name, serial=traits.serial, address=address)

    def _live(self, name: str, optics: Optics, signal: live_camera.Signal, random: np.random.Generator) -> LiveConfig:
        address = self._listen(name, live_camera.SimulatedLiveCamera(name, optics, signal, self._world, random).serve)
        width, height = optics.size
        return LiveConfig(
            name=name, source=f"tcp://{address}", driver="stream", width=width, height=height, fps=signal.fps
        )

    def _listen(self, name: str, serve: Callable[[socket.socket], None]) -> str:
        listener = Listener(self._world, serve, self._ports.get(name, 0))
        self._ports[name] = listener.port
        self.loops.append(listener.run)
        return f"127.0.0.1:{listener.port}"
