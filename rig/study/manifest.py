"""The manifest: everything about one take, and the names of its files."""

import itertools
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, Literal, get_args

from pydantic import AwareDatetime, Field, model_validator

from rig.study.base import FileName, Key, Label, Model, Pseudonym, Sha256, Text

MANIFEST_FILE = "manifest.json"
CHECKSUMS_FILE = "SHA256SUMS"
FLASHES_FILE = "flashes.csv"
EVENTS_FILE = "events.csv"
FLASH_COLUMNS = ("time_s", "level")
EVENT_COLUMNS = ("time_s", "event", "note")
# The view that `[endoscope]` in a rig file, or an imported recording, is named.
ENDOSCOPE = "endo"
# What an override can name, beside the views.
BOX, HOST = "box", "host"
PRACTICE_RUN = 0
# The setting of an imported stream that holds the hash of the file that it came from.
IMPORTED_FROM = "source_sha256"
# The setting that holds its pixels' shape, which PyAV cannot write into Matroska's own header.
PIXEL_ASPECT = "pixel_aspect"
# The setting that holds the turn that its file asks players for.
ROTATION = "rotation_degrees"

Role = Literal["camera", "endoscope"]
# How video reaches the study: fetched from the camera's card, recorded as it arrives, or through `rig import`.
Delivery = Literal["download", "live", "import"]
Verdict = Literal["pass", "coarse", "fail", "unchecked"]
Status = Literal["recording", "uncollected", "recorded", "incomplete", "accepted", "rejected", "practice"]
STATUSES: list[str] = list(get_args(Status))
UNDECIDED: tuple[Status, ...] = ("recorded", "incomplete")


class Sync(Model):
    verdict: Verdict
    reason: Text | None = None
    offset_s: float | None = None
    drift_ppm: float | None = None
    error_bound_s: float | None = None
    bursts_seen: int | None = None
    # The picture row that the times hold for, and how much later the bottom row is exposed than the top one.
    row_px: float | None = None
    readout_s: float | None = None


class CardCopy(Model):
    """The camera's own file. Its hash differs from the stream's where the sound was dropped."""

    path: Text
    size_bytes: int
    received_sha256: Sha256 | None = None
    cleared: bool = False


class PictureFault(Model):
    """Frames `start` up to, not including, `stop`."""

    kind: Literal["no_signal", "frozen"]
    start: int
    stop: int


class Movement(Model):
    """Against the calibration's reference picture. There are no figures where the two have too little in common."""

    turn_degrees: float | None = None
    zoom_percent: float | None = None
    has_turned: bool
    has_zoomed: bool

    @property
    def warning(self) -> str | None:
        if self.turn_degrees is None:
            return "Its picture is no longer like the calibration's."
        changes = {f"turned by {self.turn_degrees:.1f}°": self.has_turned}
        changes[f"zoomed by {self.zoom_percent or 0:+.1f} %"] = self.has_zoomed
        found = " and ".join(change for change, applies in changes.items() if applies)
        return f"It has {found} since the calibration." if found else None


class Stream(Model):
    """One stored file of a view. Its name only tells it from the take's other streams."""

    name: Label
    view: Label
    role: Role
    delivery: Delivery
    # "pending": the rig has yet to collect it. "awaited": someone has yet to import it. "missing": there is none.
    state: Literal["pending", "awaited", "saved", "missing"] = "pending"
    # A recording that was reopened is a stream of its own: this names the one before it, and the gap.
    continues: Label | None = None
    gap_s: float | None = None
    # The stream that was damaged in transfer, of which this is the good copy.
    replaces: Label | None = None
    problem: Text | None = None
    model: Text | None = None
    serial: Text | None = None
    settings: dict[Key, int | Text] = {}
    card: CardCopy | None = None
    file: FileName | None = None
    frames_file: FileName | None = None
    measurement_file: FileName | None = None
    # Tells the card files that this was cut from, so that they are known when they are offered again.
    source_fingerprints: list[Sha256] = []
    size_bytes: int | None = None
    sha256: Sha256 | None = None
    codec: Text | None = None
    width: int | None = None
    height: int | None = None
    rate: Text | None = None
    frames: int | None = None
    drops: int | None = None
    repeats: int | None = None
    picture_faults: list[PictureFault] = []
    audio: bool = False
    # From the exposure of a live source's frame until it reached this computer.
    latency_s: float | None = None
    movement: Movement | None = None
    sync: Sync = Sync(verdict="fail", reason="Not collected yet.")

    def cleared_from_card(self) -> Stream:
        return self.changed(card=self.card.changed(cleared=True) if self.card else None)

    def as_missing(self, problem: str) -> Stream:
        return self.changed(state="missing", problem=problem, sync=Sync(verdict="fail", reason="There is no video."))

    @property
    def files(self) -> list[str]:
        return [name for name in (self.file, self.frames_file, self.measurement_file) if name]

    @property
    def is_on_card(self) -> bool:
        """Whether a camera's card holds its footage, or may."""
        return not self.card.cleared if self.card else self.delivery != "live" and self.state in ("pending", "awaited")

    @property
    def is_clearable(self) -> bool:
        return self.state == "saved" and self.delivery == "download" and self.is_on_card

    @property
    def complaint(self) -> str | None:
        """What an operator must know before accepting this stream."""
        if self.state == "awaited":
            return None
        if self.state != "saved":
            return self.problem or "The clip has not been collected yet."
        return self.problem or self.sync.reason


class ConsentBasis(Model):
    kind: Literal["consent", "waiver"]
    # The consent event's id, or the committee's reference.
    reference: Text
    form_sha256: Sha256 | None = None
    scopes: list[Key]


class Manifest(Model):
    schema_version: Literal[2] = 2
    take_id: str = Field(pattern=r"^[0-9a-f-]{36}$")
    participant: Pseudonym
    session: int = Field(ge=1)
    task: Label
    run: int = Field(ge=0)
    take: int = Field(ge=1)
    status: Status
    reason: Text | None = None
    # Accepted although something was wrong; `reason` or `overrides` says why.
    flagged: bool = False
    interruption: Text | None = None
    simulated: bool
    operator: Text
    consent: ConsentBasis
    protocol_sha256: Sha256
    software_version: Text
    calibration_id: Label | None = None
    # Counts the study's takes from 1, since the wall clock can step back. It is 0 in a take of format 1.
    sequence: int = 0
    # The operator chose to record a trial again that had an accepted take.
    is_repeat: bool = False
    # Null only in a hand-over, which carries no dates.
    started_utc: AwareDatetime | None
    # On the take clock, as are all times in the take's tables.
    started_s: float
    cue_s: float | None = None
    stop_s: float | None = None
    # How long the computer was suspended during the take. The take clock includes that time.
    suspended_s: float = 0
    # How far the flashes' times may be from the take clock. It is a part of every stream's error bound.
    flash_error_s: float | None = None
    trigger: Literal["scheduled", "wired"] = "scheduled"
    # A screen shows each flash some tens of milliseconds late. That shifts all views alike against the cue.
    light: Literal["box", "screen"] = "box"
    collect_later: bool = False
    sync_required: bool = True
    keep_audio: bool = False
    overrides: dict[Label, Text] = {}
    unconfirmed_steps: list[Key] = []
    streams: list[Stream]

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("schema_version") != 1:
            return data
        try:
            return data | {"schema_version": 2, "streams": _streams_of_format_1(data["streams"])}
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError("its streams are damaged") from error

    @property
    def date(self) -> datetime:
        return self.started_utc or datetime.fromtimestamp(0, UTC)

    @property
    def order(self) -> tuple[int, datetime]:
        """Sorts takes as they were begun."""
        return self.sequence, self.date

    @property
    def folder(self) -> PurePosixPath:
        name = f"task-{self.task}_run-{self.run:02}_take-{self.take:02}"
        return session_folder(self.participant, self.session) / name

    @property
    def incoming_folder(self) -> PurePosixPath:
        """Where files are recorded and downloaded. They enter the take's folder only when they are final."""
        return self.folder.with_name(f"incoming-{self.take_id}")

    def unreadable_name(self, name: str) -> str:
        """Of a recording that cannot be read. It is kept beside the take's folder."""
        return f"unreadable-{self.take_id}-{name}"

    @property
    def stem(self) -> str:
        return "_".join(self.folder.parts)

    def file_name(self, stream: str, ending: str) -> str:
        return f"{self.stem}_recording-{stream}_{ending}"

    @property
    def files(self) -> set[str]:
        """All that the checksums must list."""
        return {MANIFEST_FILE, FLASHES_FILE, EVENTS_FILE} | {name for stream in self.streams for name in stream.files}

    @property
    def is_practice(self) -> bool:
        return self.run == PRACTICE_RUN

    @property
    def is_whole(self) -> bool:
        return not self.interruption and all(stream.state in ("saved", "awaited") for stream in self.streams)

    @property
    def is_flawed(self) -> bool:
        return bool(self.interruption) or any(stream.complaint for stream in self.streams)

    @property
    def complaints(self) -> list[str]:
        """Accepting these needs a reason. A device that was overridden and left out already has one."""
        streams = [stream for stream in self.streams if stream.view not in self.overrides or stream.state != "missing"]
        found = [f"{stream.name}: {stream.complaint}" for stream in streams if stream.complaint]
        return [self.interruption, *found] if self.interruption else found

    @property
    def absent_views(self) -> list[str]:
        return [stream.view for stream in self.streams if stream.state == "missing"]

    @property
    def awaited_views(self) -> list[str]:
        return [stream.view for stream in self.streams if stream.state == "awaited"]

    @property
    def warnings(self) -> list[str]:
        """These never hold up a take."""
        return [f"{one.name}: {one.movement.warning}" for one in self.streams if one.movement and one.movement.warning]

    def with_stream(self, stream: Stream) -> Manifest:
        return self.changed(streams=[stream if old.name == stream.name else old for old in self.streams])


def further_stream_name(view: str, taken: Iterable[str], is_replacement: bool = False) -> str:
    """Such as endo2 for a recording that was reopened, or C1b for a good copy, unless another stream has that name."""
    used = {name.lower() for name in taken}
    endings = ("b" * (number - 1) if is_replacement else str(number) for number in itertools.count(2))
    names = (view[: 32 - len(ending)] + ending for ending in endings)
    return next(name for name in names if name.lower() not in used)


def _streams_of_format_1(streams: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Format 1 had one endoscope, and told a camera's second copy only by its serial and a "b" after its name."""
    upgraded: dict[str, dict[str, Any]] = {}
    for stream in streams:
        name = stream["name"]
        original = upgraded.get(name.removesuffix("b"))
        if stream["role"] == "endoscope":
            added = {"view": ENDOSCOPE, "delivery": "import" if IMPORTED_FROM in stream.get("settings", {}) else "live"}
        elif original and _is_the_same_camera(original, stream):
            added = {"view": original["view"], "delivery": "download", "replaces": original["name"]}
        else:
            added = {"view": name, "delivery": "download"}
        upgraded[name] = stream | added
    return list(upgraded.values())


def _is_the_same_camera(original: dict[str, Any], stream: dict[str, Any]) -> bool:
    """A hand-over has no serials, but there the damaged stream's problem names its replacement."""
    if original.get("serial"):
        return bool(original["serial"] == stream.get("serial"))
    return f"Use {stream['name']}." in (original.get("problem") or "")


def pseudonym_in(name: str) -> str:
    """Understands P7, p007 and sub-P007."""
    digits = name.strip().upper().removeprefix("SUB-").removeprefix("P")
    return f"P{int(digits):03}" if digits.isdecimal() and len(digits) < 10 else name


def participant_folder(participant: str) -> PurePosixPath:
    return PurePosixPath(f"sub-{participant}")


def session_folder(participant: str, number: int) -> PurePosixPath:
    return participant_folder(participant) / f"ses-{number:02}"
