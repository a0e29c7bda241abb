"""The log of LED edges, and the bursts in it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rig.arrays import Flags, Floats, Ints
from rig.errors import InputError
from rig.tables import read_table

MAX_EDGES = 200_000
MIN_BURST_EDGES = 6
_LONGEST_PIECE_S = 6.0
_LEVEL_WORDS = {"on": 1.0, "true": 1.0, "high": 1.0, "off": 0.0, "false": 0.0, "low": 0.0}


@dataclass(frozen=True)
class Edges:
    """Instants at which a light changed, in order; `rising` says which turned it on."""

    times_s: Floats
    rising: Flags

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, which: slice | Flags) -> Edges:
        return Edges(self.times_s[which], self.rising[which])

    @property
    def start_s(self) -> float:
        return float(self.times_s[0])

    @property
    def end_s(self) -> float:
        return float(self.times_s[-1])

    def offsets_to(self, other: Edges, shift_s: float | Floats = 0.0) -> Floats:
        """From each shifted edge to the nearest of the same direction in `other`. One row per shift."""
        shifted = self.times_s + np.asarray(shift_s)[..., None]
        offsets = np.empty_like(shifted)
        for direction in (True, False):
            targets = np.concatenate([[-np.inf], other.times_s[other.rising == direction], [np.inf]])
            times = shifted[..., self.rising == direction]
            after = np.searchsorted(targets, times)
            later, earlier = targets[after] - times, targets[after - 1] - times
            offsets[..., self.rising == direction] = np.where(later < -earlier, later, earlier)
        return np.asarray(offsets)

    def shifts_onto(self, other: Edges) -> Floats:
        """Shifts worth trying: those that lay one of a few edges, spread over these, onto one of `other`."""
        probes = np.unique(np.linspace(0, len(self) - 1, 5).astype(int))
        return np.concatenate(
            [other.times_s[other.rising == self.rising[probe]] - self.times_s[probe] for probe in probes]
        )

    def fits_elsewhere_in(self, whole: Edges, tolerance_s: float) -> bool:
        """Whether these edges, a part of `whole`, would also match it at another offset."""
        sample = self[:: -(-len(self) // 64) | 1]  # An odd stride keeps both directions.
        shifts = sample.shifts_onto(whole)
        shifts = shifts[np.abs(shifts) > 2 * tolerance_s]
        return any(
            (np.abs(sample.offsets_to(whole, batch)) < tolerance_s).mean(axis=1).max() >= 0.8
            for batch in np.split(shifts, range(4096, len(shifts), 4096))
            if len(batch)
        )


@dataclass(frozen=True)
class FlashLog(Edges):
    """Edges that alternate. Before the first, the LED is in the state that the first edge ends."""

    @classmethod
    def read(cls, path: Path) -> FlashLog:
        rows = read_table(path, ["time_s", "level"])
        if len(rows) > MAX_EDGES:
            raise InputError(f"{path} has more than {MAX_EDGES:,} edges. Keep only this take's.")
        levels: dict[float, bool] = {}
        for row in rows:
            word = row.cells["level"].lower()
            level = _LEVEL_WORDS[word] if word in _LEVEL_WORDS else row.number("level")
            if level not in (0, 1):
                raise row.error(f"level is {word!r}. Write 1 for on and 0 for off.")
            if levels.setdefault(row.number("time_s"), bool(level)) != level:
                raise row.error("the LED is both on and off at this time. Save the times with all decimals.")
        times_s = np.array(sorted(levels))
        rising = np.array([levels[time_s] for time_s in times_s], bool)
        changes = np.diff(rising, prepend=False)  # A row that repeats the level is a state, not an edge.
        if changes.sum() < 2:
            raise InputError(f"{path} holds no flash. It needs a row per LED edge: time_s and level, 1 or 0.")
        return cls(times_s[changes], rising[changes])

    def lit_share(self, middle_s: Floats, exposure_s: float | Floats) -> Floats:
        """The share of each exposure during which the LED was on."""
        knots_s, lit_s = self._time_lit
        end = np.interp(middle_s + exposure_s / 2, knots_s, lit_s)
        return np.asarray((end - np.interp(middle_s - exposure_s / 2, knots_s, lit_s)) / exposure_s)

    @cached_property
    def _time_lit(self) -> tuple[Floats, Floats]:
        knots_s = np.concatenate([[self.start_s - 1e4], self.times_s, [self.end_s + 1e4]])
        lit = np.concatenate([~self.rising[:1], self.rising])
        return knots_s, np.concatenate([[0], np.cumsum(np.diff(knots_s) * lit)])

    @cached_property
    def after_pauses(self) -> Ints:
        gaps_s = np.diff(self.times_s)
        return np.flatnonzero(gaps_s > max(0.5, 6 * float(np.median(gaps_s)))) + 1

    @cached_property
    def bursts(self) -> list[Edges]:
        """Runs of edges between pauses. A long or lone run is cut up, so that its pieces give drift."""
        runs = [run for run in np.split(np.arange(len(self)), self.after_pauses) if len(run) >= MIN_BURST_EDGES]
        if not runs and len(self) >= MIN_BURST_EDGES:
            runs = [np.arange(len(self))]
        bursts = []
        for run in runs:
            wanted = int(np.ceil((self.times_s[run[-1]] - self.times_s[run[0]]) / _LONGEST_PIECE_S))
            count = max(1, min(max(wanted, 3 - len(runs)), len(run) // 16))
            bursts += [self[piece[0] : piece[-1] + 1] for piece in np.array_split(run, count)]
        return bursts
