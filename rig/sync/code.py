"""The rig's own flash codes.

An edge tells most where it falls at a phase of the frame clock that no earlier edge has probed. So each
edge is chosen, from a few random candidates, to split the widest gap in phase at every common frame rate.
The randomness makes the code the take's own.
"""

import hashlib

import numpy as np

from rig.arrays import Floats, Ints

BURST_EDGES = 48
# Longer than a frame at 24 fps, so that every state shows. A burst lasts about 3.1 s and never 4.
_STATE_RANGE_US = (43_000, 85_000)
_CANDIDATES = 24
_RATES_HZ = np.array([24000 / 1001, 24, 25, 30000 / 1001, 30, 50, 60000 / 1001, 60])


def burst_code(take_id: str, burst_id: int) -> list[int]:
    """How long each state lasts, in microseconds, from the first rising edge to the last falling one."""
    digest = hashlib.sha256(f"{take_id}/{burst_id}".encode()).digest()
    random = np.random.default_rng(int.from_bytes(digest))
    edges_us = [0]
    for _ in range(BURST_EDGES - 1):
        # The box's timer counts in steps of 4 us.
        candidates_us = edges_us[-1] + random.integers(*_STATE_RANGE_US, _CANDIDATES) // 4 * 4
        gain = _gap_split(np.array(edges_us), candidates_us)
        same_direction = edges_us[-2::-2]
        if same_direction:
            gain += 0.25 * _gap_split(np.array(same_direction), candidates_us)
        edges_us.append(int(candidates_us[np.argmax(gain)]))
    return [int(duration_us) for duration_us in np.diff(edges_us)]


def _gap_split(edges_us: Ints, candidates_us: Ints) -> Floats:
    """How much each candidate lowers the sum of cubed gaps, which is the variance of a fit's error."""
    ahead = ((edges_us - candidates_us[:, None])[..., None] * 1e-6 * _RATES_HZ) % 1
    after, before = ahead.min(axis=1), 1 - ahead.max(axis=1)
    return np.asarray((after * before * (after + before) / _RATES_HZ).sum(axis=1))
