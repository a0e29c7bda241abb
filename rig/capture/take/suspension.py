"""Noticing that the computer was suspended. Its monotonic clock then stands still, while cameras film on."""

import sys
import time

# Below this, the two clocks may only have been read at different moments.
SHORTEST_SUSPENSION_S = 0.5


def suspended_since_boot_s() -> float:
    """On Windows the monotonic clock runs on through a suspension, so it misses nothing."""
    if sys.platform == "win32":
        return 0.0
    running_clock = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC_RAW
    # The greater of two readings, since a thread that is held up within one reads too little.
    return max(time.clock_gettime(running_clock) - time.monotonic() for _ in range(2))
