"""What the daemon tells its clients."""

import base64

from rig.calibration_workflow.progress import Progress
from rig.capture.next_step import NextStep
from rig.capture.states import Phase
from rig.checks import Check, Level
from rig.study.base import Model
from rig.study.consent import Standing
from rig.study.manifest import Delivery, Manifest
from rig.study.protocol import BriefingStep
from rig.study.records import ConsentEvent, Erasure, Participant
from rig.study.visits import TrialState


class TrialView(Model):
    task: str
    run: int
    title: str
    instructions: str
    state: TrialState
    is_flagged: bool


class FormView(Model):
    form: str
    title: str
    take: str | None = None
    # Of its answers; 0 while it has none.
    version: int


class SessionView(Model):
    participant: str
    group: str
    number: int
    next_step: NextStep
    briefing: list[BriefingStep]
    confirmed: list[str]
    overrides: dict[str, str]
    trials: list[TrialView]
    review: Manifest | None
    review_title: str
    # The number of the take that is accepted for the same trial, which accepting this one would reject.
    review_rival: int | None
    uncollected_takes: int
    next_trial: TrialView | None
    # The operator chose that trial, out of turn.
    is_trial_chosen: bool
    forms: list[FormView]


class DeviceView(Model):
    name: str
    level: Level
    state: str
    detail: str = ""
    # None for the trigger box.
    delivery: Delivery | None = None
    previews_in_takes: bool = False
    free_memory_bytes: int | None = None
    # The settings of zoom and focus that the rig can change.
    lens: dict[str, int | None] = {}

    @property
    def has_preview(self) -> bool:
        return self.delivery in ("download", "live")


class TakeView(Model):
    take_id: str
    title: str
    instructions: str
    number: int
    elapsed_s: int
    marks: int


class TransferView(Model):
    name: str
    stage: str
    done_bytes: int
    size_bytes: int


class Snapshot(Model):
    """All that changes while the rig works. `revision` rises when the study's records change."""

    number: int = 0
    step: str
    revision: int
    study: str
    simulated: bool
    light: str
    protocol_sha256: str
    # Why the protocol's file is not the one that is in use.
    protocol_problem: str | None
    phase: Phase
    # Jobs that the daemon began by itself: how many so far, and whether this is one.
    automatic_jobs: int
    is_job_automatic: bool
    failure: str | None
    # The name of the failure's class in `rig.errors`.
    failure_kind: str | None
    devices: list[DeviceView]
    checks: list[Check]
    alerts: list[Check]
    session: SessionView | None
    take: TakeView | None
    last_take_id: str | None
    transfers: list[TransferView]
    # How many clips a job that clears or imports has dealt with, and how many there are.
    tally: tuple[int, int] | None
    calibration: Progress
    imported: list[dict[str, str]]

    @property
    def hand_started(self) -> list[str]:
        return [device.name for device in self.devices if device.delivery == "import"]

    @property
    def run(self) -> str:
        """Names this run of the daemon; numbers start again with each."""
        return self.step.partition("-")[0]


class ParticipantRow(Model):
    id: str
    external_id: str | None
    group: str
    consent: Standing
    trials_done: int
    trials_skipped: int
    trials: int
    last_visit: str
    attention: str
    has_more_to_do: bool


class GroupRow(Model):
    id: str
    label: str
    target: int
    enrolled: int
    finished: int


class StudyView(Model):
    groups: list[GroupRow]
    participants: list[ParticipantRow]
    clips_to_clear: int
    # Those of them that are in no backup yet.
    clips_without_backup: int
    takes_without_backup: int
    # Where the study's backups are, and how many takes of each status were recorded today.
    backups: list[str]
    takes_today: dict[str, int]
    # By a backup's path, the participants whose erasure or withdrawal has not reached it.
    backups_owed: dict[str, list[str]]
    # Nobody real can be recorded until the consent form is replaced or waived.
    has_template_form: bool
    clips_to_collect: int
    # For each hand-started camera, how many takes await its card.
    cards_owed: dict[str, int]
    damage: list[str]


class ParticipantView(Model):
    participant: Participant
    consent: Standing
    events: list[ConsentEvent]
    granted: list[str]
    trials: list[TrialView]
    takes: list[Manifest]
    erasure: Erasure | None


class Thumbnail(Model):
    width: int
    height: int
    rgb_base64: str

    @property
    def rgb(self) -> bytes:
        return base64.b64decode(self.rgb_base64)


class Preview(Model):
    """`checksum` tells this picture from the next."""

    checksum: int
    jpeg_base64: str
