"""The log of LED edges, and the bursts in it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rig.arrays import Flags, Floats, Ints
from rig.errors import InputError
from rig.tables import Row, find_table

MAX_EDGES = 200_000
MIN_BURST_EDGES = 6
_LONGEST_PIECE_S = 6.0
_LEVEL_WORDS = {"on": 1.0, "true": 1.0, "high": 1.0, "off": 0.0, "false": 0.0, "low": 0.0}
_TIME_WORDS = {"t", "time", "times", "timestamp", "timestamps", "stamp", "elapsed"}
_LEVEL_NAMES = ("level", "state", "led", "light", "on", "lit", "value", "status", "ttl", "output", "signal")
_SECONDS_BY_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "usec", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanos", "nanosecond", "nanoseconds"), 1e-9),
}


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

    def are_multiples_of(self, step_s: float) -> bool:
        return bool(np.abs(self.times_s / step_s - np.round(self.times_s / step_s)).max() < 1e-3)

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

    # How far all of its times may be from the clock that they stand for.
    error_s: float = 0.0
    # Where a frame is woven from two fields, the time from one field's exposure to the other's.
    field_delay_s: float = 0.0

    @classmethod
    def read(cls, path: Path) -> FlashLog:
        rows = find_table(path, lambda names: bool(_time_columns(names) and _level_columns(names)), "time_s, level")
        if len(rows) > MAX_EDGES:
            raise InputError(f"{path} has more than {MAX_EDGES:,} edges. Keep only this take's.")
        levels: dict[float, bool] = {}
        time_column, unit_s, level_column = _columns_of(path, rows) if rows else ("", 1.0, "")
        for row in rows:
            word = row.cells[level_column].lower()
            level = _LEVEL_WORDS[word] if word in _LEVEL_WORDS else row.number(level_column)
            if level not in (0, 1):
                raise row.error(f"{level_column} is {word!r}. Write 1 for on and 0 for off.")
            if levels.setdefault(row.number(time_column) * unit_s, bool(level)) != level:
                raise row.error("the LED is both on and off at this time. Save the times with all decimals.")
        times_s = np.array(sorted(levels))
        rising = np.array([levels[time_s] for time_s in times_s], bool)
        changes = np.diff(rising, prepend=False)  # A row that repeats the level is a state, not an edge.
        if changes.sum() < 2:
            raise InputError(f"{path} holds no flash. It needs a row per LED edge: time_s and level, 1 or 0.")
        edges = Edges(times_s[changes], rising[changes])
        return cls(edges.times_s, edges.rising, error_s=0.0005 * edges.are_multiples_of(0.001))

    def inverted(self) -> FlashLog:
        """As if 0 meant on. The first edge is then the log's start, or the end of a flash whose start is unknown."""
        return FlashLog(self.times_s[1:], ~self.rising[1:], self.error_s)

    def between(self, start_s: float, end_s: float) -> FlashLog:
        part = slice(*np.searchsorted(self.times_s, [start_s, end_s]))
        return FlashLog(self.times_s[part], self.rising[part], self.error_s)

    def lit_share(self, middle_s: Floats, exposure_s: float | Floats) -> Floats:
        """The share of each exposure during which the LED was on."""
        if self.field_delay_s:
            first, second = (self._lit(middle_s + side * self.field_delay_s, exposure_s) for side in (-0.5, 0.5))
            return (first + second) / 2
        return self._lit(middle_s, exposure_s)

    def _lit(self, middle_s: Floats, exposure_s: float | Floats) -> Floats:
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


def _time_columns(names: list[str]) -> list[str]:
    """Such as `time_s`, `millis` or `Timestamp (us)`."""
    known = _TIME_WORDS | _SECONDS_BY_UNIT.keys() | {"in"}
    return [name for name in names if (words := set(name.split("_"))) & _TIME_WORDS or words <= known]


def _level_columns(names: list[str]) -> list[str]:
    return [name for name in names if set(name.split("_")) & set(_LEVEL_NAMES) and name not in _time_columns(names)]


def _columns_of(path: Path, rows: list[Row]) -> tuple[str, float, str]:
    """The column of times, the seconds in its unit, and the column of levels."""
    names = list(rows[0].cells)
    times, levels = _time_columns(names), _level_columns(names)
    for own, found in (("time_s", times), ("level", levels)):
        if own in found:
            found[:] = [own]
        elif len(found) > 1:
            raise InputError(f"{path} has the columns {' and '.join(found)}. Rename the one to use to {own}.")
    unit_s = next((_SECONDS_BY_UNIT[word] for word in times[0].split("_") if word in _SECONDS_BY_UNIT), None)
    if unit_s is None and all(row.number(times[0]).is_integer() for row in rows):
        raise InputError(f"{path} does not give the unit of {times[0]}. Rename that column to time_ms or time_us.")
    return times[0], unit_s or 1.0, levels[0]
