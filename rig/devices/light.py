"""What flashes a take's code: the trigger box's LED, or a patch on a screen. Calls block, and raise `DeviceError`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from rig.arrays import Floats


@dataclass(frozen=True)
class Burst:
    """Each edge on the light's own clock and on the take clock. The first one rises."""

    own_times_s: Floats
    times_s: Floats
    # How far `times_s` can be from the truth.
    error_s: float


class Light(Protocol):
    # How often it has restarted since it was first reached.
    resets: int

    def check(self) -> None:
        """Connects if need be, and raises unless it can flash now."""

    def play(self, states_us: Sequence[int]) -> Burst:
        """Returns when it is dark again."""

    def light(self, duration_s: float) -> None: ...

    def beep(self, duration_s: float) -> None: ...

    def drop_5v(self, duration_s: float) -> None:
        """Starts or stops the cameras that are wired to it."""

    def close(self) -> None: ...
