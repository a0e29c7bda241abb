"""How far a guided calibration has come, as the daemon tells its clients."""

from collections.abc import Sequence
from typing import Literal

from rig.study.base import Model
from rig.study.records import CalibrationRecord

Step = Literal["record", "fit", "origin", "save", "refit", "discard"]


class Coverage(Model):
    name: str
    views: int
    share: float
    # Rows of cells: "#" covered, "." not, and " " outside a round picture.
    cells: list[str]
    shared_views: dict[str, int]


class Draft(Model):
    """A fit that has not been saved."""

    held_out_px: float
    held_out_mm: float | None
    warnings: list[str]
    has_origin: bool
    refitted: list[str]


class Progress(Model):
    board: str
    rounds: int = 0
    coverage: Sequence[Coverage] = ()
    advice: list[str] = []
    draft: Draft | None = None
    next_step: Step = "record"
    # While a step runs: which, what people at the bench should do, and for how long yet.
    running: Step | None = None
    cue: Literal["wait", "move", "working"] = "working"
    seconds_left: int = 0
    current: CalibrationRecord | None = None
