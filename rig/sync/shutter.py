"""How a camera's shutter rolls, from the same light seen in two rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rig.sync.survey import Sighting

# Nearer rows would give the middle row's time only by a long extrapolation.
_LEAST_ROW_SHARE = 0.25
# A reflection is coded a little unlike the LED, which can look like this much of a readout.
_SHORTEST_READOUT_S = 0.001


@dataclass(frozen=True)
class Readout:
    """`duration_s` runs from the top row's exposure to the bottom row's."""

    duration_s: float
    height_px: int
    # What moving a time to the middle row adds to its error.
    error_s: float = 0.0

    def to_middle_s(self, row_px: float) -> float:
        return self.duration_s * (0.5 - row_px / self.height_px)


def readout_of(sightings: Sequence[Sighting], height_px: int, period_s: float) -> Readout | None:
    if any(sighting.has_streak for sighting in sightings):
        return Readout(0.0, height_px)
    durations_s, sds_s, errors_s = [], [], []
    for own in sightings:
        if (other := own.in_other_row) is None:
            continue
        if abs(share := (other.position_px[1] - own.position_px[1]) / height_px) >= _LEAST_ROW_SHARE:
            durations_s.append((other.fit.lag_s - own.fit.lag_s) / share)
            sds_s.append(np.hypot(own.fit.lag_sd_s, other.fit.lag_sd_s) / abs(share))
            weight = (0.5 - own.position_px[1] / height_px) / share
            errors_s.append(abs(weight) * other.fit.lag_error_s + (abs(1 - weight) - 1) * own.fit.lag_error_s)
    if (
        not durations_s
        or abs(duration_s := float(np.average(durations_s, weights=np.power(sds_s, -2)))) > 1.05 * period_s
    ):
        return None
    error_s = max(0.0, *errors_s) + float(np.ptp(durations_s)) / 2
    if abs(duration_s) < _SHORTEST_READOUT_S:
        return Readout(0.0, height_px, error_s + abs(duration_s) / 2)
    return Readout(duration_s, height_px, error_s)
