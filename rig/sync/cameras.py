"""What earlier takes have shown about each camera, and the file that keeps it."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field
from itertools import chain
from pathlib import Path

from rig.errors import InputError
from rig.sync.timing.rates import Rate, Rates, learn_rates
from rig.sync.timing.shutter import Readout
from rig.tables import read_text

_MAX_FILE_BYTES = 2**20


@dataclass(frozen=True)
class KnownCameras:
    rates: Rates = field(default_factory=dict)
    readouts: dict[str, Readout] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> KnownCameras:
        known = cls()
        try:
            for name, entry in json.loads(read_text(path, _MAX_FILE_BYTES)).items():
                facts = entry if isinstance(entry, dict) else {"drift_ppm": entry}
                if readout := facts.pop("readout", None):
                    known.readouts[name] = Readout(**readout)
                if facts:
                    known.rates[name] = Rate(**facts)
            numbers = chain(*map(astuple, known.rates.values()), *map(astuple, known.readouts.values()))
            sizes = [rate.error_ppm for rate in known.rates.values()] + [
                one.period_s for one in known.readouts.values()
            ]
            if all(map(math.isfinite, numbers)) and all(size > 0 for size in sizes):
                return known
        except ValueError, TypeError, AttributeError, RecursionError:
            pass
        raise InputError(f'{path} is not a rates file. It is JSON such as {{"C1": 12.5, "C2": -30}}, in ppm.')

    def to_json(self) -> bytes:
        entries = {name: asdict(rate) for name, rate in self.rates.items()}
        for name, readout in self.readouts.items():
            entries.setdefault(name, {})["readout"] = asdict(readout)
        return json.dumps(dict(sorted(entries.items())), indent=2).encode() + b"\n"

    def renamed(self, cameras: Mapping[str, str]) -> KnownCameras:
        """`cameras` gives, for each new name, the name that it is known by here."""
        return KnownCameras(
            {name: self.rates[camera] for name, camera in cameras.items() if camera in self.rates},
            {name: self.readouts[camera] for name, camera in cameras.items() if camera in self.readouts},
        )

    def improved_by(self, measured: KnownCameras) -> KnownCameras:
        """`measured` must come from clips that passed, in one take."""
        return KnownCameras(learn_rates(self.rates, measured.rates), self.readouts | measured.readouts)
