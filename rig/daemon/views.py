"""What the daemon tells its clients."""

import base64
from typing import Literal

from rig.calibrate.progress import Progress
from rig.capture.checks import Check, Level
from rig.capture.states import Phase
from rig.study.base import Model
from rig.study.consent import Standing
from rig.study.manifest import BOX, ENDOSCOPE, Manifest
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


class SessionView(Model):
    participant: str
    group: str
    number: int
    next_step: Literal["consent", "briefing", "preflight", "record", "review", "collect", "close"]
    # What would come next if there were another trial to record.
    step_towards_recording: Literal["consent", "briefing", "preflight", "record"]
    briefing: list[BriefingStep]
    confirmed: list[str]
    overrides: dict[str, str]
    trials: list[TrialView]
    review: Manifest | None
    review_title: str
    uncollected_takes: int

    @property
    def next_trial(self) -> TrialView | None:
        return next((trial for trial in self.trials if trial.state == "to do"), None)


class DeviceView(Model):
    name: str
    level: Level
    state: str
    detail: str = ""

    @property
    def is_endoscope(self) -> bool:
        return self.name == ENDOSCOPE

    @property
    def has_view(self) -> bool:
        return self.name != BOX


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
    phase: Phase
    # Jobs that the daemon began by itself: how many so far, and whether this is one.
    chores: int
    is_doing_chores: bool
    failure: str | None
    failure_status: int
    devices: list[DeviceView]
    checks: list[Check]
    alerts: list[Check]
    session: SessionView | None
    take: TakeView | None
    last_take_id: str | None
    transfers: list[TransferView]
    cards_cleared: tuple[int, int] | None
    calibration: Progress
    imported: list[dict[str, str]]

    @property
    def run(self) -> str:
        """Names this run of the daemon; numbers start again with each."""
        return self.step.partition("-")[0]


class ParticipantRow(Model):
    id: str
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
    clips_to_collect: int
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
