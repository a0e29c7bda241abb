"""Each camera's clock rate as earlier takes measured it.

Over minutes, a lost frame and a drifting clock look alike; a known rate tells them apart. Rates are kept
relative to one another, since NTP slews the host's clock, and with it every measured drift by the same amount.
"""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from rig.errors import InputError
from rig.tables import read_text

# What warming up does to a crystal.
_WANDER_PPM = 4.0
_MAX_FILE_BYTES = 2**20


@dataclass(frozen=True)
class Rate:
    drift_ppm: float
    error_ppm: float = 1.0


Rates = dict[str, Rate]


def read_rates(path: Path) -> Rates:
    try:
        rates = {
            name: Rate(**entry) if isinstance(entry, dict) else Rate(entry)
            for name, entry in json.loads(read_text(path, _MAX_FILE_BYTES)).items()
        }
        if all(math.isfinite(rate.drift_ppm) and 0 < rate.error_ppm < math.inf for rate in rates.values()):
            return rates
    except ValueError, TypeError, AttributeError, RecursionError:
        pass
    raise InputError(f'{path} is not a rates file. It is JSON such as {{"C1": 12.5, "C2": -30}}, in ppm.')


def rates_to_json(rates: Rates) -> bytes:
    return json.dumps({name: asdict(rate) for name, rate in sorted(rates.items())}, indent=2).encode() + b"\n"


def expected_rates(known: Rates, measured: Rates) -> Rates:
    """What each known camera's drift should be in this take. Empty unless most, and at least two, agree."""
    surprises = {
        name: Rate(rate.drift_ppm - known[name].drift_ppm, rate.error_ppm + known[name].error_ppm + _WANDER_PPM)
        for name, rate in measured.items()
        if name in known
    }
    groups = [
        [
            other
            for other in surprises.values()
            if abs(other.drift_ppm - one.drift_ppm) < max(one.error_ppm, other.error_ppm)
        ]
        for one in surprises.values()
    ]
    agreeing = max(groups, key=len, default=[])
    if len(agreeing) < 2 or 2 * len(agreeing) <= len(surprises):
        return {}
    slew_ppm = median(one.drift_ppm for one in agreeing)
    slew_error_ppm = median(one.error_ppm for one in agreeing) / 2
    return {
        name: Rate(known[name].drift_ppm + slew_ppm, known[name].error_ppm + _WANDER_PPM + slew_error_ppm)
        for name in surprises
    }


def learn_rates(known: Rates, measured: Rates) -> Rates:
    """`measured` must come from clips that passed, in one take."""
    shared = [name for name in measured if name in known]
    if len(measured) < 2 or (known and not shared):
        return known  # Nothing to be relative to.
    slew_ppm = median(measured[name].drift_ppm - known[name].drift_ppm for name in shared) if shared else 0.0
    learnt = dict(known)
    for name, rate in measured.items():
        new, old = rate.drift_ppm - slew_ppm, known.get(name)
        if old is None:
            learnt[name] = Rate(new, rate.error_ppm)
        else:
            trust = old.error_ppm**2 / (old.error_ppm**2 + rate.error_ppm**2)
            error_ppm = max(1.0, old.error_ppm * math.sqrt(1 - trust))
            learnt[name] = Rate(old.drift_ppm + trust * (new - old.drift_ppm), error_ppm)
    return learnt
