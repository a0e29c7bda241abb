"""What the daemon and a recorder tell each other.

They talk through files, so that the recorder can outlive a daemon and the next one can end it. Only the job goes
through a pipe, since it may hold a password. These are plain dataclasses, which keep each recorder small.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rig.devices.frame_log import PictureState


@dataclass(frozen=True)
class RecorderJob:
    """Without `video`, the recorder only watches, and ends with the process that started it."""

    source: str = field(repr=False)
    driver: str
    deadline_s: float
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    input_format: str | None = None
    controls: dict[str, float] = field(default_factory=dict)
    video: str | None = None
    # False when a recording is reopened in mid-take, where any picture is better than none.
    insists_on_mode: bool = True


@dataclass(frozen=True)
class RecorderStatus:
    pid: int
    heartbeat_s: float
    # "opening", then "running"; once it has ended, why.
    state: Literal["opening", "running", "stopped", "ended", "failed"] = "opening"
    problem: str | None = None
    is_recording: bool = False
    width: int | None = None
    height: int | None = None
    measured_fps: float | None = None
    has_wrong_rate: bool = False
    frames: int = 0
    size_bytes: int = 0
    bytes_per_s: float | None = None
    drops: int = 0
    picture: PictureState = "ok"
    # A webcam's settings as they were read back, and those that it would not take.
    controls: dict[str, int] = field(default_factory=dict)
    refused_controls: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RecordingFacts:
    """Saved beside a recording for whoever collects it."""

    is_stamped_on_arrival: bool = False
    controls: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Mailbox:
    folder: Path

    @property
    def status(self) -> Path:
        return self.folder / "status.json"

    @property
    def preview(self) -> Path:
        return self.folder / "preview.npy"

    @property
    def watched(self) -> Path:
        """Holds the time at which someone last wanted previews at their full rate."""
        return self.folder / "watched"

    @property
    def stop(self) -> Path:
        """Holds a time on the take clock. The recorder stores each frame that should have arrived by then."""
        return self.folder / "stop"

    @property
    def lock(self) -> Path:
        """Held for as long as the recorder lives."""
        return self.folder / "recorder.lock"

    @property
    def messages(self) -> Path:
        return self.folder / "recorder.log"


def log_beside(video: Path) -> Path:
    return video.with_suffix(".csv")


def facts_beside(video: Path) -> Path:
    return video.with_suffix(".json")


def publish(path: Path, data: bytes) -> None:
    """A reader sees the old content or the new, and never a part."""
    partial = path.with_suffix(".part")
    partial.write_bytes(data)
    partial.replace(path)
