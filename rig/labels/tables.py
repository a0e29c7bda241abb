"""From the lines of a table, in any format that we know, to sheets of labels."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from rig.arrays import Floats
from rig.dataset import Study, Take
from rig.errors import InputError
from rig.labels.columns import Columns, columns_in
from rig.labels.importing import Entry, Sheet
from rig.labels.tiers import chosen_tiers
from rig.labels.times import FrameRate, FrameRates, Reading, Unit, from_view, is_timecode, seconds_in, timeline_in_words
from rig.labels.tool_formats import MARKED_FORMATS, UNMARKED_FORMATS, Reader
from rig.tables import Row, table_in

_NO_LABEL = {"", "-", "none", "n/a", "na"}
_RATE_COLUMN = re.compile(r"(fps|frame_?rate)\w*")
# One way of ending rows must be this many times as common as the other, to settle which is meant.
_CLEAR_MAJORITY = 3


def _plain(path: Path, lines: list[str]) -> list[Row] | None:
    return table_in(path, lines, lambda names: columns_in(path, names) is not None)


_PLAIN = "a table"
_FORMATS: dict[str, Reader] = {**MARKED_FORMATS, _PLAIN: _plain, **UNMARKED_FORMATS}


class TableReader:
    def __init__(self, study: Study, reading: Reading, tell: Callable[[str], None]) -> None:
        self._study, self._reading, self._tell, self._rates = study, reading, tell, FrameRates(study, reading)
        # For the table that is being read, which may have thousands of takes.
        self._ends_rule: tuple[list[Row], bool] | None = None

    def read(self, path: Path, lines: list[str], sheet_name: str = "") -> list[Sheet] | None:
        """None if the lines are no table of labels."""
        found = ((kind, rows) for kind, reader in _FORMATS.items() if (rows := reader(path, lines)) is not None)
        kind, rows = next(found, (None, []))
        if not rows:
            return [] if kind else None
        names = list(rows[0].cells)
        columns = columns_in(path, names)
        assert columns, "each format gives a label, a start and an end"
        if kind != _PLAIN and "tier" in names:
            rows = self._of_chosen_tiers(path, rows)
        read = (*columns.labels, columns.start, columns.end)
        used = ("", "tier", "id", columns.take, *read)
        if unused := [name for name in names if name not in used and not _RATE_COLUMN.fullmatch(name)]:
            self._tell(f"{path}: read {', '.join(read)}; ignored {', '.join(unused)}.")
        titles = [sheet_name, *lines[: rows[0].line - 2]] if kind == _PLAIN else [sheet_name]
        sheets, unit = [], (kind == _PLAIN and self._reading.unit) or columns.unit(path)  # A tool's format has its own.
        for take, own in self._by_take(path, rows, columns, sheet_name, kind == _PLAIN).items():
            stated = [f"{row.cells[name]} fps" for name in filter(_RATE_COLUMN.fullmatch, names) for row in own]
            edges_s, how = self._edges_s(own, rows, columns, unit, take, [*titles, *set(stated)])
            entries = _entries(own, columns, edges_s)
            sheets.append(Sheet(path, take, entries, ("error",) * columns.has_errors, reading=f"{kind}, {how}"))
        return sheets

    def _of_chosen_tiers(self, path: Path, rows: list[Row]) -> list[Row]:
        texts: dict[str, list[str]] = {}
        for row in rows:
            texts.setdefault(row.cells["tier"], []).append(row.cells["label"])
        tiers = chosen_tiers(path, texts, self._study.protocol, self._reading, self._tell)
        return [row for row in rows if row.cells["tier"] in tiers]

    def _by_take(
        self, path: Path, rows: list[Row], columns: Columns, sheet_name: str, is_hand_made: bool
    ) -> dict[Take, list[Row]]:
        named, by_name = "", dict[str, list[Row]]()
        for row in rows:
            named = row.cells.get(columns.take) or named  # Spreadsheets name a take in the first of its rows only.
            by_name.setdefault(named, []).append(row)
        given = self._study.take(self._reading.take) if self._reading.take else None
        takes: dict[Take, list[Row]] = {}
        for name, own in by_name.items():
            # The column may hold what is no take's name, such as a video's.
            take = self._named_in(name) or self._named_in(sheet_name)
            if given and (len(by_name) > 1 or take not in (None, given)):
                raise InputError(f"{path} names other takes than {given.name}, or several. Leave out --take.")
            take = take or given or (self._named_in(str(path.resolve())) if len(by_name) == 1 else None)
            if take is None:
                raise InputError(
                    f"{path}: there is no take {name or path.name!r}, or consent for it is withdrawn. "
                    "Name the take with --take, or in a column `take`."
                )
            if take in takes and not is_hand_made:
                raise InputError(f"{path} has several observations of {take.name}. Export the one that counts.")
            takes.setdefault(take, []).extend(own)
        return takes

    def _named_in(self, text: str) -> Take | None:
        with suppress(InputError):
            return self._study.take(text) if text else None
        return None

    def _edges_s(
        self, rows: list[Row], whole_table: list[Row], columns: Columns, unit: Unit, take: Take, remarks: list[str]
    ) -> tuple[Floats, str]:
        """The starts and the ends on the aligned timeline, and in words how they were read."""
        path, reading, rate = rows[0].path, self._reading, None
        timecodes = [
            text for row in rows for name in (columns.start, columns.end) if is_timecode(text := row.cells[name])
        ]
        if unit == "frames" or timecodes:
            rate = self._rates.of(path, take, remarks, is_drop_frame=any(";" in text for text in timecodes))
        edges = _numbers(rows, columns, unit, rate)
        how = f"timecodes at {rate}" if timecodes else f"in {unit}"
        if columns.gives_duration:
            edges[1] += edges[0]
        if unit == "frames":
            is_included = not columns.gives_duration and self._includes_end(whole_table, columns)
            edges += np.array([[0], [is_included]]) - reading.first_frame
            how = (
                f"frames from {reading.first_frame} at {rate}, with the end frame {'in' if is_included else 'ex'}cluded"
            )
            _refuse_impossible_frames(rows, edges[1], take, rate)
        if reading.view:
            edges_s = from_view(edges, unit, take, reading.view)
        else:
            edges_s = edges / {"seconds": 1, "ms": 1000, "frames": rate.fps if rate else 1}[unit]
        return edges_s, f"{how}, {timeline_in_words(reading)}"

    def _includes_end(self, rows: list[Row], columns: Columns) -> bool:
        """Rows that run 0-49, 50-99 name last frames. Rows that run 0-50, 50-100 name the first that is outside."""
        if self._reading.end_frame or "last" in columns.end:
            return self._reading.end_frame != "excluded"
        if self._ends_rule is None or self._ends_rule[0] is not rows:
            starts, ends = _numbers(rows, columns, "frames", None)
            steps = starts[1:] - ends[:-1]
            included, excluded = int((steps == 1).sum() + (starts == ends).sum()), int((steps == 0).sum())
            if max(included, excluded) < max(1, _CLEAR_MAJORITY * min(included, excluded)):
                raise InputError(
                    f"{rows[0].path} does not show whether the frame in {columns.end} belongs to its label. "
                    "Give --end-frame included or --end-frame excluded."
                )
            self._ends_rule = rows, included > excluded
        return self._ends_rule[1]


def _numbers(rows: list[Row], columns: Columns, unit: Unit, rate: FrameRate | None) -> Floats:
    def number(row: Row, column: str) -> float:
        if unit == "seconds":
            return seconds_in(row, column, rate)
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", row.cells[column]):
            raise row.error(f"{column} is {row.cells[column]!r}. Write it without a thousands separator.")
        return row.number(column)

    return np.array([[number(row, column) for row in rows] for column in (columns.start, columns.end)])


def _refuse_impossible_frames(rows: list[Row], ends: Floats, take: Take, rate: FrameRate | None) -> None:
    """Only where the rate is assumed, since then such a frame shows that it is wrong."""
    if rate and rate.is_assumed and ends.max() > (count := take.frame_count(rate.fps)) + 2:
        raise rows[int(ends.argmax())].error(
            f"it ends at frame {ends.max():.0f}, but {take.name} has only {count} at {rate}. "
            "Give the true rate with --fps, or the view whose frames these are with --view."
        )


def _entries(rows: list[Row], columns: Columns, edges_s: Floats) -> list[Entry]:
    entries = []
    for row, start_s, end_s in zip(rows, *edges_s.tolist(), strict=True):
        texts = [row.cells[name] for name in columns.labels if row.cells[name].casefold() not in _NO_LABEL]
        if texts or not any(row.cells[name] for name in columns.labels):
            entries += [Entry(f"{row.path}, line {row.line}", text, start_s, end_s) for text in texts or [""]]
    return entries
