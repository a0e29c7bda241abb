"""`rig setup`: from what is plugged in, and a technician's answers, to a rig file."""

import asyncio
import tempfile
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from rig.capture.preflight.checks import check_sources
from rig.capture.station import Station
from rig.checks import Check, finding, outcome
from rig.devices.box.ports import likely_box_ports
from rig.devices.config import RigConfig, read_rig, rig_to_toml
from rig.devices.kind import Technician
from rig.devices.kinds import KINDS
from rig.devices.ownership import owning_devices
from rig.errors import InputError
from rig.study.base import describe
from rig.study.disk import Disk
from rig.study.manifest import BOX
from rig.study.protocol import Recording


def set_up_rig(path: Path, technician: Technician, box_port: str | None) -> list[Check]:
    """Keeps what the file has, and adds what is new. Gives the state of every device that is in it then."""
    old = read_rig(path) if path.exists() else RigConfig.model_construct()
    try:
        with owning_devices(path, old):
            sources = {source.name.lower(): source for source in old.sources}
            for kind in KINDS.values():
                sources |= {new.name.lower(): new for new in kind.set_up(list(sources.values()), technician)}
            if not sources:
                raise InputError(
                    f"No camera was found or named, so {path} was not written. Plug one in, and try again."
                )
            port = box_port or (old.box.port if old.box else None if old.light == "screen" else _choose_box(technician))
            in_order = sorted(sources.values(), key=lambda source: (source.kind, len(source.name), source.name))
            config = old.with_sources(in_order, box=port and {"port": port})
    except ValidationError as error:
        raise InputError(f"{path} was not written: {describe(error)}") from error
    Disk().write(path, rig_to_toml(config).encode())
    technician.tell(f"Wrote {path}. Checking every device...")
    with owning_devices(path, config):
        return check_devices(config)


def check_devices(config: RigConfig) -> list[Check]:
    async def check(station: Station) -> list[Check]:
        checks = await check_sources(station, is_thorough=True)
        if config.light == "screen":
            return [*checks, finding(BOX, "link", "ok", "a screen is the light")]
        if station.box:
            await station.box.attempt(lambda box: box.check())
            return [*checks, outcome(BOX, "link", station.box.problem, "answers")]
        missing = (
            "There is no trigger box, so sync cannot be measured. "
            'Plug it in and run `rig setup`, or set light = "screen" in the rig file.'
        )
        return [*checks, finding(BOX, "link", "failure" if len(station.sources) > 1 else "warning", missing)]

    with tempfile.TemporaryDirectory() as work, closing(Station(config, Recording(), Path(work))) as station:
        return asyncio.run(check(station))


def _choose_box(technician: Technician) -> str | None:
    ports = {str(number): port for number, port in enumerate(likely_box_ports(), start=1)}
    while ports:
        technician.tell("\n".join(f"{number}  {port}" for number, port in ports.items()))
        if (answer := technician.ask("Give the number of the trigger box (Enter if it is none of these)")) is None:
            break
        if answer in ports:
            return ports[answer]
    return None
