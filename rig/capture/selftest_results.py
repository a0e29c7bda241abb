"""What `rig selftest` measured and the rig goes by. It is kept beside the rig file, by camera serial."""

from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from rig.checks import Check
from rig.study.base import Model, read_json
from rig.study.measurement import RollingShutter
from rig.sync.cameras import KnownCameras
from rig.sync.timing.rates import Rate
from rig.sync.timing.shutter import Readout


class CameraFacts(Model):
    drift_ppm: float | None = None
    drift_error_ppm: float | None = None
    readout: RollingShutter | None = None
    live_view_is_harmless: bool = False
    # How far the picture was from where it had been, after a power cycle.
    return_degrees: float | None = None
    return_zoom_percent: float | None = None


class SelfTestResults(Model):
    schema_version: Literal[1] = 1
    created_utc: AwareDatetime | None = None
    cameras: dict[str, CameraFacts] = {}
    findings: list[Check] = []

    def of(self, serial: str | None) -> CameraFacts:
        return self.cameras.get(serial or "", CameraFacts())

    @property
    def known_cameras(self) -> KnownCameras:
        rates = {
            serial: Rate(facts.drift_ppm, facts.drift_error_ppm)
            for serial, facts in self.cameras.items()
            if facts.drift_ppm is not None and facts.drift_error_ppm
        }
        readouts = {serial: Readout(**dict(facts.readout)) for serial, facts in self.cameras.items() if facts.readout}
        return KnownCameras(rates, readouts)


def results_file(rig_file: Path) -> Path:
    return rig_file.with_suffix(".selftest.json")


def read_results(rig_file: Path) -> SelfTestResults:
    return read_json(SelfTestResults, results_file(rig_file)) if results_file(rig_file).exists() else SelfTestResults()
