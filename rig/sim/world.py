"""What the simulated devices share: the LED, the 5 V line, and the faults that are switched on."""

import json
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from rig.arrays import Flags, Floats
from rig.sim.board import LAID, Pose, waved_pose
from rig.sim.faults import BENCH, FAULTS_FILE


class World:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.closing = threading.Event()
        self.line_low_until_s = 0.0
        self._began_s = time.monotonic()
        self._lit_spans_s: Floats = np.empty((0, 2))
        self._faults: dict[str, list[str]] = {}
        self._faults_read_s = 0.0

    def light(self, spans_s: list[tuple[float, float]]) -> None:
        """Replaces whatever the LED was still going to do."""
        now_s = time.monotonic()
        # A camera may render some way behind, but not ten minutes.
        past = [(on_s, min(off_s, now_s)) for on_s, off_s in self._lit_spans_s if now_s - 600 < on_s < now_s]
        self._lit_spans_s = np.array(past + spans_s).reshape(-1, 2)

    def lit_share(self, start_s: float, end_s: float) -> float:
        return float(np.diff(np.clip(self._lit_spans_s, start_s, end_s)).sum()) / (end_s - start_s)

    def is_lit(self, times_s: Floats) -> Flags:
        return np.asarray(np.searchsorted(self._lit_spans_s.ravel(), times_s) % 2 == 1)

    def board_at(self, time_s: float) -> Pose | None:
        if self.has_fault(BENCH, "board-laid"):
            return LAID
        # Whoever holds it keeps it clear of the flashes.
        is_held_up = self.has_fault(BENCH, "board-waved") and not self.lit_share(time_s - 0.25, time_s + 0.25)
        return waved_pose(time_s - self._began_s) if is_held_up else None

    @property
    def line_is_high(self) -> bool:
        return time.monotonic() >= self.line_low_until_s

    def has_fault(self, device: str, fault: str) -> bool:
        if time.monotonic() - self._faults_read_s > 0.05:
            self._faults_read_s = time.monotonic()
            with suppress(OSError, ValueError):
                self._faults = json.loads((self.folder / FAULTS_FILE).read_bytes())
        return fault in self._faults.get(device, ())

    def record_truth(self, name: str, truth: object) -> None:
        """For tests to compare with. The product never reads it."""
        path = self.folder / "truth" / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(truth), encoding="utf-8")
