"""What a recorder noted about each frame as it arrived."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from rig.arrays import Floats, Ints

PictureState = Literal["ok", "no_signal", "frozen"]


class LoggedFrame(NamedTuple):
    pts_s: float
    # On the take clock.
    arrival_s: float
    repeat: bool
    picture: str

    def as_line(self) -> str:
        return f"{self.pts_s:.6f},{self.arrival_s:.6f},{self.repeat:d},{self.picture}\n"


HEADER = ",".join(LoggedFrame._fields) + "\n"


@dataclass(frozen=True)
class FrameLog:
    """In the order of arrival. After a crash it may have a row more or fewer than its video has frames."""

    frames: list[LoggedFrame]

    @classmethod
    def read(cls, path: Path) -> FrameLog:
        header, *lines = path.read_text("ascii", "replace").split("\n") if path.exists() else [""]
        frames = []
        for line in lines[:-1]:  # The last is empty, or torn.
            row = dict(zip(header.split(","), line.split(","), strict=False))
            try:
                frames.append(
                    LoggedFrame(float(row["pts_s"]), float(row["arrival_s"]), row["repeat"] == "1", row["picture"])
                )
            except KeyError, ValueError:  # A power cut can leave garbage at the end.
                break
        return cls(frames)

    def in_display_order(self, count: int) -> list[LoggedFrame | None]:
        """A row for each of a video's `count` frames, with None where the log has ended."""
        known = sorted(self.frames[:count], key=lambda frame: frame.pts_s)
        return [*known, *[None] * (count - len(known))]

    @property
    def least_delay_s(self) -> float | None:
        """Arrival minus timestamp, for the frame that came soonest in the first half minute or so."""
        return min((frame.arrival_s - frame.pts_s for frame in self.frames[:1000]), default=None)


def dropped_before(pts_s: Floats) -> Ints:
    """How many frames are missing before each one, going by the gaps between their timestamps."""
    steps_s = np.diff(pts_s, prepend=pts_s[:1])
    if not (steps_s > 0).any():
        return np.zeros(len(pts_s), int)
    return np.maximum(0, steps_s / np.median(steps_s[steps_s > 0]) - 0.6).astype(int)


def spans_by_picture(frames: list[LoggedFrame | None]) -> list[tuple[str, int, int]]:
    """Each run of frames whose picture was not in order: its state, its first frame and the one after its last."""
    spans, start = [], 0
    for state, run in groupby(frame.picture if frame else "ok" for frame in frames):
        stop = start + sum(1 for _ in run)
        if state in ("no_signal", "frozen"):
            spans.append((state, start, stop))
        start = stop
    return spans
