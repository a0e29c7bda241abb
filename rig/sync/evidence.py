"""What was measured in one clip, before it is judged beside the others."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rig.arrays import Floats
from rig.sync.timing.frame_clock import FrameClock
from rig.sync.timing.shutter import Readout

ONE_PLACE_ONLY = (
    "The light changes in one part of the clip only, so a lost frame cannot be ruled out. Flash at both ends."
)
AMBIGUOUS = "Pattern ambiguous: the flashes seen fit more than one offset. Use a longer, irregular pattern."
# The frames before the first flash, or after the last, are trusted for this long.
LONGEST_UNCHECKED_S = 3.0


@dataclass(frozen=True)
class Anchor:
    """At `clip_time_s`, the shared clock is `lag_s` ahead of the clip's, give or take `error_s` at the most."""

    clip_time_s: float
    lag_s: float
    sd_s: float
    error_s: float


@dataclass(frozen=True)
class AnchorPair:
    """From one anchor to the next."""

    span_s: float
    slip_s: float
    error_s: float

    def lost_frame_counts(self, period_s: float, drift: float, drift_error: float) -> range:
        """How many frames may be missing in between; negative for frames added."""
        unexplained_s = self.slip_s - drift * self.span_s
        slack_s = self.error_s + drift_error * self.span_s
        return range(
            int(np.ceil((unexplained_s - slack_s) / period_s)), int(np.floor((unexplained_s + slack_s) / period_s)) + 1
        )


def anchor_pairs(anchors: list[Anchor]) -> list[AnchorPair]:
    return [
        AnchorPair(
            later.clip_time_s - earlier.clip_time_s, later.lag_s - earlier.lag_s, earlier.error_s + later.error_s
        )
        for earlier, later in zip(anchors, anchors[1:], strict=False)
    ]


@dataclass(frozen=True)
class Doubt:
    """Something that keeps a clip from passing, and how far it could move a frame."""

    reason: str
    error_s: float


@dataclass(frozen=True)
class Glimpse:
    """One burst as a view saw it, for people to look at."""

    lit_frame: int
    position_px: tuple[float, float]
    times_s: Floats
    brightness: Floats
    expected: Floats


@dataclass(frozen=True)
class Evidence:
    """Without anchors there are no times, and `failure` says why."""

    path: Path
    pts_s: Floats = field(default_factory=lambda: np.empty(0))
    clock: FrameClock | None = None
    anchors: list[Anchor] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    glimpses: list[Glimpse] = field(default_factory=list)
    failure: str = ""
    # An LED flashes in it, but not this log's code.
    shows_another_code: bool = False
    # The anchors hold for the light's row of the picture.
    led_row_px: float | None = None
    height_px: int = 0
    readout: Readout | None = None
    # How far all of the log's times may be from the clock that they stand for.
    log_error_s: float = 0.0


def count_of_frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"
