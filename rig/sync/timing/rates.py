"""Each camera's clock rate as earlier takes measured it.

Over minutes, a lost frame and a drifting clock look alike; a known rate tells them apart. Rates are kept
relative to one another, since NTP slews the host's clock, and with it every measured drift by the same amount.
"""

import math
from dataclasses import dataclass
from statistics import median

from rig.sync.timing.frame_clock import ASSUMED_DRIFT

# What warming up does to a crystal.
WANDER_PPM = 4.0
# Two bursts tell the time between them to within this, on footage that passes.
_BURST_PAIR_ERROR_S = 0.0015


@dataclass(frozen=True)
class Rate:
    drift_ppm: float
    error_ppm: float = 1.0


Rates = dict[str, Rate]


def expected_rates(known: Rates, measured: Rates) -> Rates:
    """What each known camera's drift should be in this take. Empty unless most, and at least two, agree."""
    surprises = {
        name: Rate(rate.drift_ppm - known[name].drift_ppm, rate.error_ppm + known[name].error_ppm + WANDER_PPM)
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
        name: Rate(known[name].drift_ppm + slew_ppm, known[name].error_ppm + WANDER_PPM + slew_error_ppm)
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


def pauses_to_measure_rate_s(span_s: float, period_s: float, known: Rate | None) -> list[float]:
    """The pauses before further bursts, which give a rate by which frames can be counted over `span_s`.

    There are none where the known rate, or that of any crystal, is close enough.
    """
    error = ASSUMED_DRIFT if known is None else min(ASSUMED_DRIFT, 1.5 * (known.error_ppm + WANDER_PPM) * 1e-6)
    if 2 * (error * span_s + _BURST_PAIR_ERROR_S) < period_s:
        return []
    total_s = span_s * _BURST_PAIR_ERROR_S / period_s
    # Each pause must itself be too short to hide a frame.
    count = math.ceil(total_s * 3 * ASSUMED_DRIFT / period_s)
    return [total_s / count] * count
