"""Whether a take is so long that its cameras' clocks must be measured before they stop."""

from collections.abc import Mapping

import numpy as np

from rig.capture.offload.judging import clock_of, flashes_of, known_cameras
from rig.study.manifest import Manifest
from rig.study.store import Store
from rig.sync.timing.rates import pauses_to_measure_rate_s

# For a camera that cannot be asked.
_ASSUMED_RATE_HZ = 60.0


def pauses_for_rates_s(store: Store, take: Manifest, rates_hz: Mapping[str, float | None]) -> list[float]:
    """The pause before each burst that the take needs after its closing one. `rates_hz` is by source."""
    if (flashes := flashes_of(store, take)) is None:
        return []
    span_s = float(np.diff([burst.start_s for burst in flashes.bursts]).max(initial=0))
    streams = [stream for stream in take.streams if stream.view in rates_hz or stream.state == "awaited"]
    known = known_cameras(store).renamed({stream.view: clock_of(stream) for stream in streams}).rates
    if len(known) < 2:
        known = {}  # Rates are only known against each other.
    return max(
        (
            pauses_to_measure_rate_s(
                span_s, 1 / (rates_hz.get(stream.view) or _ASSUMED_RATE_HZ), known.get(stream.view)
            )
            for stream in streams
        ),
        key=sum,
        default=[],
    )
