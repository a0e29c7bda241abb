"""A whole simulated rig, alive for the length of a `with` block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from rig.devices.config import BoxConfig, CameraConfig, EndoscopeConfig, RigConfig, read_rig, rig_to_toml
from rig.errors import RefusedError, writing_to
from rig.locks import holding
from rig.sim.box import SimulatedBox
from rig.sim.camera_body import CameraBody, Traits
from rig.sim.endoscope import FPS, SimulatedEndoscope
from rig.sim.faults import BENCH, write_faults
from rig.sim.listening import Listener
from rig.sim.optics import camera_view
from rig.sim.ptpip import serve_ptpip
from rig.sim.responder import Responder
from rig.sim.scripting import ScriptHost
from rig.sim.world import World
from rig.study.disk import Disk
from rig.study.manifest import BOX, ENDOSCOPE

RIG_FILE = "rig.toml"
_SEED_FILE = "seed"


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
    folder: Path, seed: int = 0, cameras: int = 5, endoscope: bool = True, link_bytes_per_s: float | None = None
) -> Iterator[Simulator]:
    """A folder keeps its first seed, and its ports where it can, so that it is the same rig every time."""
    with writing_to(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    busy = RefusedError(f"A simulator is already running in {folder}. Stop it, or use another folder.")
    with holding(folder / "simulator.lock", busy, wait_s=5):
        world, threads = World(folder.resolve()), []
        try:
            simulator, loops = _build(world, seed, cameras, endoscope, link_bytes_per_s)
            threads = [threading.Thread(target=loop) for loop in loops]
            for thread in threads:
                thread.start()
            Disk().write(simulator.rig_file, rig_to_toml(simulator.config).encode())
            yield simulator
        finally:
            world.closing.set()
            for thread in threads:
                thread.join()


def _build(
    world: World, seed: int, camera_count: int, has_endoscope: bool, link_bytes_per_s: float | None
) -> tuple[Simulator, list[Callable[[], None]]]:
    cv2.setNumThreads(1)
    ports = _earlier_ports(world.folder / RIG_FILE)
    if not (world.folder / _SEED_FILE).exists():
        Disk().write(world.folder / _SEED_FILE, str(seed).encode())
    seed = int((world.folder / _SEED_FILE).read_text())
    names = [f"C{number + 1}" for number in range(camera_count)]
    write_faults(world.folder, {name: [] for name in [*names, *[ENDOSCOPE] * has_endoscope, BOX, BENCH]})

    box = SimulatedBox(world, np.random.default_rng([seed, 0]))
    loops, responders, camera_configs, endoscope_config = [box.run], {}, [], None
    for number, name in enumerate(names):
        random = np.random.default_rng([seed, 1, number])
        body = CameraBody(Traits.drawn(name, camera_view(number, camera_count, random), random), world)
        body.stock_card()
        responder = responders[name] = Responder(ScriptHost(body), link_bytes_per_s)
        listener = Listener(world, partial(serve_ptpip, responder), ports.get(name, 0))
        loops += [responder.host.run_keyboard_task, listener.run]
        address = f"ptpip://127.0.0.1:{listener.port}"
        camera_configs.append(CameraConfig(name=name, serial=body.traits.serial, address=address))
    if has_endoscope:
        scope = SimulatedEndoscope(world, np.random.default_rng([seed, 2]))
        listener = Listener(world, scope.serve, ports.get(ENDOSCOPE, 0))
        loops.append(listener.run)
        width, height = scope.view.size
        source = f"tcp://127.0.0.1:{listener.port}"
        endoscope_config = EndoscopeConfig(source=source, driver="stream", width=width, height=height, fps=FPS)
    config = RigConfig(
        simulated=True, cameras=camera_configs, box=BoxConfig(port=str(box.port)), endoscope=endoscope_config
    )
    return Simulator(world, config, responders, box), loops


def _earlier_ports(rig_file: Path) -> dict[str, int]:
    """Takes the old rig file away, since its presence says that the simulator is ready."""
    ports: dict[str, int] = {}
    if rig_file.exists():
        config = read_rig(rig_file)
        if not config.simulated:
            raise RefusedError(f"{rig_file} describes a real rig. Run the simulator in another folder.")
        addresses = {camera.name: camera.address for camera in config.cameras}
        addresses |= {ENDOSCOPE: config.endoscope.source} if config.endoscope else {}
        with suppress(ValueError):
            ports = {name: int(address.rpartition(":")[2]) for name, address in addresses.items()}
        rig_file.unlink()
    return ports
