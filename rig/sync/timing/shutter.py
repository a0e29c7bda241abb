"""How a camera's shutter rolls, from the same light seen in two rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rig.sync.detect.survey import Sighting

# Nearer rows would give the middle row's time only by a long extrapolation.
_LEAST_ROW_SHARE = 0.25
# A reflection is coded a little unlike the LED, which can look like this much of a readout.
_SHORTEST_READOUT_S = 0.001


@dataclass(frozen=True)
class Readout:
    """`duration_s` runs from the top row's exposure to the bottom row's. It holds for one picture size and rate."""

    duration_s: float
    error_s: float
    height_px: int
    period_s: float

    def holds_for(self, height_px: int, period_s: float) -> bool:
        return height_px == self.height_px and abs(period_s / self.period_s - 1) < 0.01

    def to_middle_row(self, row_px: float) -> tuple[float, float]:
        """How much later the middle row is exposed than this one, and the most by which that can be wrong."""
        share = 0.5 - row_px / self.height_px
        return self.duration_s * share, self.error_s * abs(share)


def readout_of(sightings: Sequence[Sighting], height_px: int, period_s: float) -> Readout | None:
    if any(sighting.has_unbroken_streak for sighting in sightings):
        return Readout(0.0, 0.0, height_px, period_s)
    durations_s, sds_s, errors_s = [], [], []
    for own in sightings:
        if (other := own.in_other_row) is None:
            continue
        if abs(share := (other.position_px[1] - own.position_px[1]) / height_px) >= _LEAST_ROW_SHARE:
            durations_s.append((other.fit.lag_s - own.fit.lag_s) / share)
            sds_s.append(np.hypot(own.fit.lag_sd_s, other.fit.lag_sd_s) / abs(share))
            errors_s.append(np.hypot(own.fit.lag_error_s, other.fit.lag_error_s) / abs(share))
    if not durations_s:
        return None
    duration_s = float(np.average(durations_s, weights=np.power(sds_s, -2)))
    error_s = float(min(errors_s) + np.ptp(durations_s) / 2)
    if abs(duration_s) < _SHORTEST_READOUT_S:
        duration_s, error_s = 0.0, error_s + abs(duration_s)
    # No shutter rolls for longer than a frame, and a vague figure would cost the clip its pass.
    if abs(duration_s) > 1.05 * period_s or error_s > period_s / 5:
        return None
    return Readout(duration_s, error_s, height_px, period_s)
