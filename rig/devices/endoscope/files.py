"""The files through which the daemon and the recorder talk.

They are files, not pipes, so that the recorder can outlive a daemon and the next one can end it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rig.devices.config import EndoscopeConfig
from rig.study.base import Model

PictureState = Literal["ok", "no_signal", "frozen"]
LOG_COLUMNS = ("frame", "pts_s", "arrival_s", "dropped_before", "repeat", "picture")


class Job(Model):
    """Without `video`, the recorder only watches, and ends with the process that started it."""

    config: EndoscopeConfig
    video: Path | None = None
    log: Path | None = None
    limit_s: float


class RecorderStatus(Model):
    # "opening", then "running"; once ended, why.
    state: Literal["opening", "running", "stopped", "ended", "failed"] = "opening"
    problem: str | None = None
    pid: int
    heartbeat_s: float
    codec: str | None = None
    width: int | None = None
    height: int | None = None
    measured_fps: float | None = None
    frames: int = 0
    size_bytes: int = 0
    drops: int = 0
    repeats: int = 0
    picture: PictureState = "ok"


@dataclass(frozen=True)
class Mailbox:
    folder: Path

    @property
    def job(self) -> Path:
        return self.folder / "job.json"

    @property
    def status(self) -> Path:
        return self.folder / "status.json"

    @property
    def preview(self) -> Path:
        return self.folder / "preview.npy"

    @property
    def stop(self) -> Path:
        return self.folder / "stop"

    @property
    def lock(self) -> Path:
        """Held for as long as the recorder lives."""
        return self.folder / "recorder.lock"

    @property
    def messages(self) -> Path:
        return self.folder / "recorder.log"
