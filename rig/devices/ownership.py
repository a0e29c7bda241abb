"""One process at a time owns a rig's devices."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs

from rig.devices.config import RigConfig
from rig.errors import RefusedError
from rig.locks import holding


@contextmanager
def owning_devices(rig_file: Path, config: RigConfig) -> Iterator[None]:
    """A lock for each device, since two rig files can name the same ones."""
    devices = [source.device for source in config.sources if source.device]
    devices += [config.box.port] if config.box else []
    # A simulated rig keeps its locks to itself, and leaves none behind.
    folder = rig_file.parent / "locks" if config.simulated else platformdirs.user_state_path("multicam-rig")
    busy = RefusedError(f"Another daemon is using the rig in {rig_file}. Stop it first.")
    with ExitStack() as locks:
        for device in [str(rig_file), *devices]:
            locks.enter_context(holding(folder / f"{hashlib.sha256(device.encode()).hexdigest()[:16]}.lock", busy))
        yield
