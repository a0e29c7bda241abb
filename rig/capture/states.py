"""What the rig can be doing, and what may follow what.

The rig does one job at a time. A job is begun from IDLE and always ends there, whatever goes wrong. All that
must survive a restart, such as a take that awaits a decision, is in the study and not in this table.
"""

from dataclasses import dataclass
from enum import StrEnum

from rig.errors import RefusedError


class Phase(StrEnum):
    IDLE = "idle"
    RECOVERING = "recovering"
    CHECKING = "checking"
    STARTING = "starting"
    OPENING = "opening"
    RECORDING = "recording"
    CLOSING = "closing"
    COLLECTING = "collecting"
    IMPORTING = "importing"
    CLEARING = "clearing"
    CALIBRATING = "calibrating"


@dataclass
class Tally:
    """How far a job that goes through many clips has come."""

    done: int = 0
    total: int = 0


TAKE_PHASES = (Phase.STARTING, Phase.OPENING, Phase.RECORDING, Phase.CLOSING)
TRANSITIONS: dict[tuple[Phase, Phase], str] = {
    (Phase.IDLE, Phase.RECOVERING): "a take was interrupted",
    (Phase.IDLE, Phase.CHECKING): "preflight",
    (Phase.IDLE, Phase.STARTING): "take start",
    (Phase.IDLE, Phase.COLLECTING): "take collect, or a camera is back",
    (Phase.IDLE, Phase.IMPORTING): "import",
    (Phase.IDLE, Phase.CLEARING): "cards clear, an erasure, or withdrawn sound",
    (Phase.IDLE, Phase.CALIBRATING): "a step of a calibration",
    (Phase.STARTING, Phase.OPENING): "all devices roll",
    (Phase.STARTING, Phase.CLOSING): "a device did not start",
    (Phase.OPENING, Phase.RECORDING): "burst played, cue given",
    (Phase.OPENING, Phase.CLOSING): "the box failed",
    (Phase.RECORDING, Phase.CLOSING): "take stop, or the time limit",
    (Phase.CLOSING, Phase.COLLECTING): "unless put off",
    (Phase.RECOVERING, Phase.COLLECTING): "devices stopped",
}

DOING = {
    Phase.IDLE: "idle",
    Phase.RECOVERING: "recovering an interrupted take",
    Phase.CHECKING: "checking its devices",
    Phase.STARTING: "starting a take",
    Phase.OPENING: "starting a take",
    Phase.RECORDING: "recording",
    Phase.CLOSING: "ending a take",
    Phase.COLLECTING: "collecting clips",
    Phase.IMPORTING: "importing video",
    Phase.CLEARING: "deleting what must not be kept",
    Phase.CALIBRATING: "calibrating",
}


def check_transition(old: Phase, new: Phase) -> None:
    if new != Phase.IDLE and (old, new) not in TRANSITIONS:
        raise busy_error(old)


def busy_error(phase: Phase) -> RefusedError:
    remedy = "Stop the take first" if phase == Phase.RECORDING else "Try again when it has finished"
    return RefusedError(f"The rig is {DOING[phase]}. {remedy}.")


def diagram() -> str:
    """In Mermaid, for docs/architecture.md."""
    arrows = (f"    {old} --> {new}: {cause}" for (old, new), cause in TRANSITIONS.items())
    last = (Phase.CHECKING, Phase.CLOSING, Phase.COLLECTING, Phase.IMPORTING, Phase.CLEARING, Phase.CALIBRATING)
    endings = (f"    {phase} --> idle" for phase in last)
    return "\n".join(["stateDiagram-v2", *arrows, *endings])
