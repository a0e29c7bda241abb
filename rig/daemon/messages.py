"""Everything that can be asked of the daemon. A request is one JSON object; docs/commands.md has the rules."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rig.calibration_workflow.progress import Step
from rig.study.base import Model, Text
from rig.study.consent import Signing

MAX_REQUEST_BYTES = 64 * 1024
Name = Annotated[Text, Field(max_length=300)]
PathText = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class Command(Model):
    # What a key press means depends on the step, so these are refused once the step has passed.
    needs_step: ClassVar[bool] = False


class Status(Command):
    """With `after`, the answer waits up to a second for a newer snapshot."""

    name: Literal["status"]
    after: int | None = None


class Overview(Command):
    name: Literal["overview"]


class GetProtocol(Command):
    name: Literal["protocol"]


class GetParticipant(Command):
    name: Literal["participant"]
    participant: Name


class GetTake(Command):
    name: Literal["take"]
    take: Name | None = None


class GetPictures(Command):
    """Live pictures or, with `take`, one from each of its clips."""

    name: Literal["views"]
    take: Name | None = None
    width_px: int = Field(default=96, ge=8, le=640)


class GetPreview(Command):
    """One source's live picture at its full size. With `after`, the answer waits a moment for another picture."""

    name: Literal["preview"]
    source: Name
    after: int | None = None


class GetReferencePicture(Command):
    """What a source saw when it was calibrated."""

    name: Literal["reference-picture"]
    source: Name


class GetWebAddress(Command):
    """Starts serving the pages if need be."""

    name: Literal["web-address"]


class GetLightAddress(Command):
    """Of the page that flashes. `for_phone` opens that page, and nothing else, to the local network."""

    name: Literal["light-address"]
    for_phone: bool = False


class SetLens(Command):
    """Sets a source's zoom and focus, and saves them in the rig file."""

    name: Literal["set-lens"]
    source: Name
    settings: dict[Name, int] = Field(max_length=10)


class Enrol(Command):
    name: Literal["enrol"]
    group: Name | None = None
    covariates: dict[Name, Name] = Field(default={}, max_length=50)
    external_id: Name | None = None


class Consent(Command):
    name: Literal["consent"]
    participant: Name
    grant: list[Name] = Field(max_length=50)
    method: Literal["paper", "electronic"] = "paper"
    signing: Signing = Signing()


class Withdraw(Command):
    """Without scopes, from further recording."""

    name: Literal["withdraw"]
    participant: Name
    scopes: list[Name] = Field(default=[], max_length=50)


class Erase(Command):
    """Without `confirm`, only a preview."""

    name: Literal["erase"]
    participant: Name
    confirm: Name | None = None


class StartSession(Command):
    """With `task` and `run`, that trial comes next, even if it has been recorded."""

    name: Literal["start-session"]
    participant: Name
    task: Name | None = None
    run: int | None = None


class EndSession(Command):
    name: Literal["end-session"]


class Confirm(Command):
    name: Literal["confirm"]
    step: Name


class AnswerForm(Command):
    """One of the operator's forms, about the open session unless `take` is given. Without `answers`, it only reads."""

    name: Literal["answer"]
    form: Name
    take: Name | None = None
    answers: dict[Name, Text] | None = Field(default=None, max_length=50)


class Override(Command):
    name: Literal["override"]
    device: Name
    reason: Text = ""
    undo: bool = False


class SkipTrial(Command):
    """The trial that is due, unless one is named."""

    needs_step = True
    name: Literal["skip"]
    reason: Text
    task: Name | None = None
    run: int | None = None


class Decide(Command):
    """On the take that awaits review, unless one is named."""

    needs_step = True
    name: Literal["accept", "reject"]
    take: Name | None = None
    reason: Text | None = None


class Move(Command):
    name: Literal["move"]
    take: Name
    participant: Name | None = None
    task: Name | None = None
    run: int | None = None
    reason: Text


class Preflight(Command):
    name: Literal["preflight"]


class StartTake(Command):
    needs_step = True
    name: Literal["start-take"]
    task: Name | None = None
    run: int | None = None
    practice: bool = False


class StopTake(Command):
    needs_step = True
    name: Literal["stop-take"]
    collect_later: bool = False


class Mark(Command):
    """`seconds_ago` lets a note be typed after the moment that it is about."""

    needs_step = True
    name: Literal["mark"]
    note: Text = ""
    seconds_ago: float = Field(default=0, ge=0, le=3600)


class Collect(Command):
    name: Literal["collect"]


class ClearCards(Command):
    """Only the clips of takes that a backup holds, unless `without_backup`."""

    name: Literal["clear-cards"]
    without_backup: bool = False


class AcceptRecords(Command):
    name: Literal["accept-records"]


class ForgetCards(Command):
    name: Literal["forget-cards"]
    camera: Name


class Import(Command):
    """A card's clips or, with `participant`, a recording that becomes a take."""

    name: Literal["import"]
    source: PathText
    # The rest of a recording that is in several files. All their hashes must fit into one setting of its stream.
    further_parts: list[PathText] = Field(default=[], max_length=29)
    camera: Name | None = None
    participant: Name | None = None
    task: Name | None = None
    run: int | None = None


class Calibrate(Command):
    """`seconds` is how long the board is filmed for."""

    name: Literal["calibrate"]
    step: Step
    board: Name | None = None
    seconds: float = Field(default=20, ge=1, le=120)


class UseCalibration(Command):
    name: Literal["use-calibration"]
    source: PathText


class ShutDown(Command):
    name: Literal["shut-down"]


StudyCommand = (
    Overview | GetProtocol | GetParticipant | GetTake | Enrol | Consent | Withdraw | Erase
    | StartSession | EndSession | Confirm | Override | SkipTrial | Decide | Move | ForgetCards | UseCalibration
    | AcceptRecords | AnswerForm
)  # fmt: skip
BenchCommand = (
    Status
    | GetPictures
    | GetPreview
    | GetReferencePicture
    | GetWebAddress
    | GetLightAddress
    | SetLens
    | Preflight
    | StartTake
    | StopTake
    | Mark
    | Collect
    | ClearCards
    | Import
    | Calibrate
    | ShutDown
)


class Request(Model):
    """`step` comes from a snapshot. It names this run of the daemon, and the step within it."""

    version: Literal[1] = 1
    id: str = Field(min_length=1, max_length=64)
    secret: str = Field(default="", max_length=128)
    step: str = Field(default="", max_length=64)
    operator: Name = Field(min_length=1)
    command: Annotated[StudyCommand | BenchCommand, Field(discriminator="name")]
