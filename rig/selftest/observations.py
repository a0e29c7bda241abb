"""What the self-test saw, before it is judged."""

from dataclasses import dataclass, field
from pathlib import Path

from rig.checks import Check
from rig.study.manifest import Manifest, Stream


@dataclass(frozen=True)
class TrialTake:
    manifest: Manifest
    folder: Path
    pressed_s: float | None
    # By camera: its own word for its state at every look, None for no answer; and how many live pictures it gave.
    statuses: dict[str, list[str | None]]
    live_pictures: dict[str, int] | None

    def stream(self, name: str) -> Stream | None:
        return next((one for one in self.manifest.streams if one.name == name and one.file), None)

    def video(self, stream: Stream) -> Path:
        return self.folder / str(stream.file)


@dataclass
class Observations:
    checks: list[Check] = field(default_factory=list)
    # A long one, one with live view, and one after the power cycle, as far as the test came.
    takes: list[TrialTake] = field(default_factory=list)
    download_bytes_per_s: dict[str, float] = field(default_factory=dict)
    restarted: set[str] = field(default_factory=set)
    link_without_5v: dict[str, bool] = field(default_factory=dict)
    problem_after_deleting: dict[str, str | None] = field(default_factory=dict)
