"""What was measured in one stream's video. It is stored so that the take can be judged again without decoding."""

from typing import Literal

from rig.study.base import Model


class BurstTiming(Model):
    """At `clip_time_s`, the take clock is `lag_s` ahead of the clip's, to within `error_s`."""

    clip_time_s: float
    lag_s: float
    sd_s: float
    error_s: float


class Reservation(Model):
    """Something that keeps the stream from passing, and how far it could move a frame."""

    reason: str
    error_s: float


class ClipClock(Model):
    """When each frame was exposed by the clip's own clock. A repeated picture has the time of the one before it."""

    period_s: float
    frame_error_s: float
    drift_limit: float
    scale: float
    times_us: list[int]


class RollingShutter(Model):
    """`duration_s` runs from the top row's exposure to the bottom row's, in a picture of this height and period."""

    duration_s: float
    error_s: float
    height_px: int
    period_s: float


class Measurement(Model):
    """Without bursts there are no times, and `failure` says why."""

    schema_version: Literal[1] = 1
    failure: str = ""
    bursts: list[BurstTiming] = []
    doubts: list[Reservation] = []
    clock: ClipClock | None = None
    # The bursts are timed at the LED's row of the picture.
    led_row_px: float | None = None
    height_px: int = 0
    readout: RollingShutter | None = None

    def to_json(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"  # Not indented, since it has a number for every frame.
