"""What every kind of camera offers the rest of the program.

A source's methods block, time out by themselves, and are called one at a time from a thread of its own. They raise
`DeviceError` with a cause and a remedy, but without the source's name. A take goes: check, arm, start, stop, collect.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from rig.arrays import Pixels
from rig.checks import Check
from rig.devices.frame_log import FrameLog
from rig.study.manifest import CardCopy, Delivery, Role, Stream
from rig.study.records import CardContents

SourceState = Literal["connecting", "away", "idle", "ready", "starting", "recording", "stopping", "by hand"]


@dataclass(frozen=True)
class SourceStatus:
    """A source is "away" if it does not answer, and "idle" if it is only opened when it is needed."""

    state: SourceState
    # For the operator: why it is away, or its rate, supplies and so on.
    detail: str = ""
    needs_attention: bool = False
    # It is filming because the rig told it to, perhaps under an earlier daemon.
    is_filming_for_rig: bool = False
    # A restart loses a camera's zoom and locks. None where there is nothing to lose.
    is_prepared: bool | None = None
    # The device's own word for what it is doing, for the self-test's report.
    native_state: str | None = None
    free_memory_bytes: int | None = None
    # Its frame rate, or the highest that it can have.
    rate_hz: float | None = None

    @property
    def is_at_hand(self) -> bool:
        return self.state not in ("connecting", "away")


@dataclass(frozen=True)
class TakeOrder:
    take_id: str
    # Where a source that records on this computer puts its files.
    folder: Path
    # The source must stop by itself at this time on the take clock, even if the daemon is gone.
    deadline_s: float
    # The trigger box starts and stops the cameras that are wired to it.
    is_wired: bool = False
    # How late its pictures arrived in the last take that measured it.
    latency_s: float | None = None


@dataclass(frozen=True)
class CardListings:
    """What was on a camera's card just before a take, and just before the next take on that card."""

    before: CardContents | None = None
    after: CardContents | None = None


@dataclass
class Transfer:
    """A source updates this as it collects."""

    done_bytes: int = 0
    size_bytes: int = 0
    stage: Literal["waiting", "downloading", "measuring", "done", "failed"] = "waiting"


@dataclass(frozen=True)
class CollectOrder:
    stream: Stream
    started_s: float
    # The folder of the take's `TakeOrder`, and one for files that may still hold sound.
    folder: Path
    downloads: Path
    listings: CardListings = CardListings()
    transfer: Transfer = field(default_factory=Transfer)
    # Raises unless the disk has room for the transfer.
    check_room: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Footage:
    """One file on this computer, as a source delivered it."""

    video: Path
    # Roughly the take clock minus the file's timestamps. It only saves time in finding the flashes.
    lag_hint_s: float | None = None
    # The original, if the camera keeps one. Without it, this file is the only copy.
    card: CardCopy | None = None
    # Several clips were added to the card, and only its flashes can show whether this one is the take's.
    may_be_foreign: bool = False
    log: FrameLog | None = None
    # Its timestamps are only the times at which the frames arrived.
    is_stamped_on_arrival: bool = False
    settings: dict[str, int | str] = field(default_factory=dict)


class Card(Protocol):
    """A camera's memory card, where the rig can reach it. Each call raises if another card has been put in."""

    def added_clips(self, listings: CardListings) -> list[CardCopy]:
        """The clips that came onto the card between two listings."""

    def find(self, clip: CardCopy, listings: CardListings) -> CardCopy | None:
        """Where a clip of this name and size is now."""

    def sha256_of(self, clip: CardCopy, transfer: Transfer) -> str:
        """Reads the clip once more."""

    def remove(self, clip: CardCopy) -> None: ...


class Source(Protocol):
    name: str
    role: Role
    delivery: Delivery
    # Tells this device from another that is later given its name.
    serial: str | None
    card: Card | None
    # As of the last call. Other threads read it at any time.
    status: SourceStatus
    # The longest that a picture can take to reach this computer.
    longest_latency_s: float
    # What a minute of filming needs on this computer's disk.
    disk_bytes_per_minute: float

    def stream(self) -> Stream:
        """Its entry in the manifest of a take that begins now. Does no I/O."""

    def recorded(self, stream: Stream) -> bool:
        """Whether a stream of an earlier take is this source's to collect. Does no I/O."""

    def alerts(self, filmed_s: float) -> list[Check]:
        """What the operator should know while it films. Does no I/O."""

    def poll(self) -> None:
        """Brings `status` up to date, and mends what it can. Called twice a second, and never raises."""

    def check(self, is_thorough: bool) -> list[Check]:
        """Gets ready to film, and says whether it is fit to. A thorough check may take seconds. Never raises."""

    def arm(self, order: TakeOrder) -> CardContents | None:
        """Does whatever must come before the start. Gives the listing of its card, if it has one."""

    def start(self, at_s: float) -> None:
        """Starts at this time on the take clock, or as soon after it as it can. Returns once it is filming."""

    def stop(self, at_s: float) -> None:
        """Returns once all that it saw until this time is recorded. It is safe to repeat, and never raises."""

    def collect(self, order: CollectOrder) -> list[Footage]:
        """The take's files, in the order in which they were filmed."""

    def preview(self) -> Pixels:
        """What it sees now, in RGB."""

    def close(self) -> None:
        """Lets go of the device. A take in progress goes on."""
