"""The rig's own flash codes.

An edge tells most where it falls at a phase of the frame clock that no earlier edge has probed. So each
edge is chosen, from a few random candidates, to split the widest gap in phase at every common frame rate.
The randomness makes the code the take's own.
"""

import hashlib

import numpy as np

from rig.arrays import Floats, Ints

BURST_EDGES = 38
LONGEST_BURST_US = 2_000_000
# Most states outlast a frame at 24 fps, and all of them one at 30.
_STATE_RANGE_US = (34_000, 74_000)
_CANDIDATES = 16
_RATES_HZ = np.array([24000 / 1001, 24, 25, 30000 / 1001, 30, 50, 60000 / 1001, 60])


def burst_code(take_id: str, burst_id: int) -> list[int]:
    """How long each state lasts, in microseconds, from the first rising edge to the last falling one."""
    digest = hashlib.sha256(f"{take_id}/{burst_id}".encode()).digest()
    random = np.random.default_rng(int.from_bytes(digest))
    edges_us = [0]
    shortest_us, longest_us = _STATE_RANGE_US
    for later_states in reversed(range(BURST_EDGES - 1)):
        # The later states are left enough time to vary too.
        spare_us = LONGEST_BURST_US - edges_us[-1] - later_states * (3 * shortest_us + 2 * longest_us) // 5
        # With few edges there is one best place for the next, and all codes would begin alike.
        count = min(_CANDIDATES, (len(edges_us) + 1) // 2)
        # The box's timer counts in steps of 4 us.
        candidates_us = edges_us[-1] + random.integers(shortest_us, min(longest_us, spare_us), count) // 4 * 4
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
