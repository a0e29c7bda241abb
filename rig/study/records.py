"""What a study stores about itself and its participants. There is no place for a name."""

from datetime import date, datetime
from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import AwareDatetime, Field, model_validator

from rig.study.base import Inside, Key, Label, Model, Pseudonym, Sha256, Text
from rig.study.manifest import ENDOSCOPE, Role, Stream

CALIBRATION_FILE = "calibration.json"


class StudyInfo(Model):
    # From format 2 on, the ledger lists every record.
    schema_version: Literal[1, 2] = 2
    name: Text
    created_utc: AwareDatetime
    # Unknown until the first take; a study never holds both kinds.
    simulated: bool | None = None
    enrolled: int = 0
    takes_begun: int = 0


class Skip(Model):
    task: Label
    run: int
    reason: Text


class Participant(Model):
    """After erasure only this record and the consent events remain, without covariates or external id."""

    schema_version: Literal[1] = 1
    id: Pseudonym
    group: Key
    covariates: dict[Key, Text] = {}
    # The lab's own id for them, such as REDCap's. It is in no export.
    external_id: Text | None = None
    enrolled_utc: AwareDatetime
    task_order: list[Label]
    skips: list[Skip] = []
    # "stopped": no more recording, but what was recorded keeps its consent.
    state: Literal["active", "stopped", "erased"] = "active"


class ConsentEvent(Model):
    """Supersedes the event before it. A scope that is absent counts as no."""

    id: Text
    kind: Literal["consent", "withdrawal"]
    form_id: Key
    form_version: int
    form_sha256: Sha256
    language: Text
    ethics_reference: Text
    scopes: dict[Key, bool]
    method: Literal["paper", "electronic"]
    taken_by: Text
    entered_utc: AwareDatetime
    # As the paper form gives them. Without a date, it was signed on the day on which it was entered.
    signed_on: date | None = None
    form_number: Text | None = None
    witness: Text | None = None


def form_file(sha256: str) -> PurePosixPath:
    return PurePosixPath("consent", "forms", f"{sha256}.txt")


class ConsentHistory(Model):
    schema_version: Literal[1] = 1
    participant: Pseudonym
    events: list[ConsentEvent] = []


class Session(Model):
    schema_version: Literal[1] = 1
    participant: Pseudonym
    number: int = Field(ge=1)
    operator: Text
    started_utc: AwareDatetime
    ended_utc: AwareDatetime | None = None
    # Checklist step, and who confirmed it.
    confirmed: dict[Key, Text] = {}
    # Device or check, and why recording may go on despite it.
    overrides: dict[Label, Text] = {}


class CardContents(Model):
    card_id: Text
    clips: list[str]


class CardListing(Model):
    """The clips on each camera's card just before a take, by serial."""

    schema_version: Literal[1] = 1
    # The take's own.
    sequence: int = 0
    started_utc: AwareDatetime
    cards: dict[str, CardContents]

    @property
    def order(self) -> tuple[int, datetime]:
        return self.sequence, self.started_utc


def listing_file(take_id: str) -> PurePosixPath:
    return PurePosixPath("cards", f"{take_id}.json")


class CardClip(Model):
    """Without `path`, the clip is whatever `take_id` added to the card. Without `serial`, the rig cannot reach it."""

    camera: Label
    serial: Text
    take_id: Text
    path: Text | None
    size_bytes: int | None


class CalibratedView(Model):
    """Cameras share one world. An endoscope moves, so it has only a lens, in a folder under its name."""

    name: Label
    role: Role = "camera"
    serial: Text | None = None
    zoom_step: int | None = None
    width: int
    height: int
    focal_px: float

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, data: Any) -> Any:
        """Records from before 0.3 name no roles."""
        return {"role": "endoscope"} | data if isinstance(data, dict) and data.get("name") == ENDOSCOPE else data


class CalibrationRecord(Model):
    schema_version: Literal[1] = 1
    id: Label
    # New takes name the calibration with the highest.
    sequence: int = 0
    created_utc: AwareDatetime
    board: Text
    has_origin: bool
    refit_of: Label | None = None
    held_out_px: float
    held_out_mm: float | None
    warnings: list[Text]
    views: list[CalibratedView]
    files: dict[Inside, Sha256]

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath("calibration", self.id)

    def view(self, name: str) -> CalibratedView | None:
        return next((view for view in self.views if view.name == name), None)

    def mismatch(self, stream: Stream) -> str | None:
        """Why this calibration does not hold for a stream. It claims nothing about endoscopes or imported footage."""
        if stream.role == "endoscope" or stream.delivery == "import":
            return None
        if (view := self.view(stream.view)) is None:
            return "It is not in the calibration."
        if (view.serial or "").upper() != (stream.serial or "").upper():
            return "Another camera had this name when the rig was calibrated."
        if view.zoom_step != stream.settings.get("zoom_step"):
            return f"The calibration is for zoom step {view.zoom_step}."
        return None


class Withdrawal(Model):
    """What is left to do, outside the study, once someone's consent has narrowed."""

    exports_to_recall: list[Text] = []
    backups: list[Text] = []
    removes_sound: bool = False

    def summary(self) -> str:
        lines = [
            self.removes_sound and "The sound is removed from their videos. Cards keep it until they are cleared.",
            f"Exports to recall: {', '.join(self.exports_to_recall) or 'none'}.",
            self.backups and f"Backups to update: {', '.join(self.backups)}.",
        ]
        return "\n".join(line for line in lines if isinstance(line, str))


class Erasure(Model):
    """The plan of an erasure and, once `completed_utc` is set, its receipt."""

    schema_version: Literal[1] = 1
    participant: Pseudonym
    requested_utc: AwareDatetime
    requested_by: Text
    take_ids: list[Text]
    files: int
    size_bytes: int
    clips_on_cards: list[CardClip]
    # All their clips, wherever they are now, so that none is imported again.
    clips: list[CardClip]
    imported_sha256: list[Sha256] = []
    deleted_from_cards: int = 0
    exports_to_recall: list[Text]
    backups: list[Text] = []
    completed_utc: AwareDatetime | None = None

    def summary(self, has_begun: bool) -> str:
        reachable = [clip for clip in self.clips_on_cards if clip.serial]
        cameras = ", ".join(sorted({clip.camera for clip in reachable}))
        by_hand = sorted({clip.camera for clip in self.clips_on_cards if not clip.serial})
        deleted = self.deleted_from_cards
        lines = [
            f"{'Deleted' if has_begun else 'To delete'} for {self.participant}: {len(self.take_ids)} takes, "
            "rejected and "
            f"partial ones included, with their notes and labels ({self.files} files, {self.size_bytes / 1e6:.0f} MB).",
            deleted and f"Deleted from cards: {deleted} clips.",
            cameras
            and (
                f"On the cards of {cameras}: {len(reachable)} clips, deleted as soon as the daemon reaches each card."
            ),
            *(
                f"The card of {name} holds their footage. Import what others are owed from it, format it, "
                f"and then run `rig cards forget {name}`."
                for name in by_hand
            ),
            f"Exports to recall: {', '.join(self.exports_to_recall) or 'none'}.",
            f"Update every backup, which then loses the takes. Known backups: {', '.join(self.backups) or 'none'}.",
            f"What remains: the pseudonym, the consent record, and the receipt erasures/{self.participant}.json.",
        ]
        return "\n".join(line for line in lines if line)
