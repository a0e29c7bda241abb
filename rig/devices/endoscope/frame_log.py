"""The recorder's log: a row per stored frame, in display order."""

import heapq
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TextIO

from rig.devices.endoscope.files import LOG_COLUMNS, PictureState
from rig.study.manifest import PictureFault


class FrameLogWriter:
    def __init__(self, file: TextIO | None, period_s: float) -> None:
        self.drops = 0
        self._file, self._period_s = file, period_s
        self._waiting: list[tuple[float, float, bool, PictureState]] = []
        self._rows = 0
        self._last_pts_s: float | None = None
        self._write(*LOG_COLUMNS)

    def add(self, pts_s: float, arrival_s: float, is_repeat: bool, picture: PictureState) -> None:
        heapq.heappush(self._waiting, (pts_s, arrival_s, is_repeat, picture))

    def release(self, up_to_s: float) -> None:
        """With B-frames, a frame's place is known only once decoding has passed its time."""
        while self._waiting and self._waiting[0][0] <= up_to_s:
            pts_s, arrival_s, is_repeat, picture = heapq.heappop(self._waiting)
            dropped = 0
            if self._last_pts_s is not None and self._period_s:
                dropped = max(0, int((pts_s - self._last_pts_s) / self._period_s - 0.6))
            self._write(self._rows, f"{pts_s:.6f}", f"{arrival_s:.6f}", dropped, int(is_repeat), picture)
            self._rows, self.drops, self._last_pts_s = self._rows + 1, self.drops + dropped, pts_s

    def _write(self, *cells: object) -> None:
        if self._file:
            self._file.write(",".join(map(str, cells)) + "\n")
            self._file.flush()


@dataclass(frozen=True)
class FrameLog:
    columns: dict[str, list[str]]

    @classmethod
    def read(cls, path: Path, frames: int) -> "FrameLog":
        """Exactly `frames` rows. After a crash the log may be longer or shorter than the video, or torn."""
        lines = path.read_text("ascii", "replace").split("\n")[1:-1] if path.exists() else []
        rows = [cells for line in lines[:frames] if len(cells := line.split(",")) == len(LOG_COLUMNS)]
        rows += [[""] * len(LOG_COLUMNS)] * (frames - len(rows))
        return cls({name: [row[place] for row in rows] for place, name in enumerate(LOG_COLUMNS)})

    @property
    def lag_s(self) -> float | None:
        """Roughly the take clock minus the timestamps."""
        return (
            float(self.columns["arrival_s"][0]) - float(self.columns["pts_s"][0]) if self.columns["pts_s"][0] else None
        )

    @property
    def arrivals_s(self) -> tuple[float, float]:
        """When the first and the last frame came, on the take clock."""
        known = [cell for cell in self.columns["arrival_s"] if cell] or ["0"]
        return float(known[0]), float(known[-1])

    @property
    def drops(self) -> int:
        return sum(int(cell or 0) for cell in self.columns["dropped_before"])

    @property
    def repeats(self) -> list[bool]:
        return [cell == "1" for cell in self.columns["repeat"]]

    @property
    def picture_faults(self) -> list[PictureFault]:
        faults, start = [], 0
        for state, run in groupby(self.columns["picture"]):
            stop = start + sum(1 for _ in run)
            if state in ("no_signal", "frozen"):
                faults.append(PictureFault.model_validate({"kind": state, "start": start, "stop": stop}))
            start = stop
        return faults
