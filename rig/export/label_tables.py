"""Tables of labelled intervals, as people save them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from rig.arrays import Floats
from rig.dataset import Study
from rig.errors import InputError
from rig.export.labelling import Entry, Sheet
from rig.tables import Row, find_table

Unit = Literal["seconds", "ms", "frames"]

_TIME = r"(\w+_)?({})(?:time|frame|sec|ms|stamp)*s?(?:_\w+)?"
_START = re.compile(_TIME.format("start|starting|begin|beginning|onset|from|first"))
_END = re.compile(_TIME.format("end|ending|stop|offset|until|last|to"))
_DURATION = re.compile(r"()(duration|length)\w*")
_TIMES = (_START, _END, _DURATION)
_LABEL = re.compile(
    r"(label|action|annotation|class|phase|behaviou?r|activity|code)s?(_?(id|name|type|\d))?|id"
    r"|(?!\w*(comment|note|remark|description|count|severity))(\w+_)?(?P<tier>gesture|error)\w*"
)
_OTHER_UNIT = re.compile(r"\w*_(min|mins|minutes|h|hours|us|ns|cs|samples)(_\w+)?")
_TAKE = re.compile(r"(take|file|video|recording)(_?(id|name))?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d{1,2}(?:[.,]\d+)?)(?:[:;](\d{2,3}))?( AM)?", re.IGNORECASE)
_NO_LABEL = {"", "-", "none", "n/a", "na"}


@dataclass(frozen=True)
class Reading:
    """How to read a table's times. They are on the aligned timeline, or in the stored video of `view`."""

    fps: float = 25.0
    unit: Unit | None = None
    first_frame: int = 0
    view: str | None = None
    take: str | None = None


def read_label_table(path: Path, study: Study, reading: Reading, tell: Callable[[str], None]) -> list[Sheet]:
    def is_header(names: list[str]) -> bool:
        if (columns := _columns(names)) is None:
            return False
        _refuse_ambiguous(path, names, *columns)
        return True

    rows = find_table(path, is_header, "label, start and end")
    if not rows:
        raise InputError(f"{path} has no intervals below its header. Check that it is the right file.")
    names, by_take = list(rows[0].cells), dict[str, list[Row]]()
    start, end, labels = _columns(names) or ("", "", [])
    take_column = next((name for name in names if _TAKE.fullmatch(name)), "")
    if unused := [name for name in names if name not in ("", "tier", "id", start, end, take_column, *labels)]:
        tell(f"{path}: read {', '.join([*labels, start, end])}; ignored {', '.join(unused)}.")
    named = path.name
    for row in rows:
        named = row.cells.get(take_column) or named  # Spreadsheets name a take in the first of its rows only.
        by_take.setdefault(named, []).append(row)
    if reading.take and (len(by_take) > 1 or (take_column and _is_another(study, named, reading.take))):
        raise InputError(f"{path} names other takes in its column {take_column}. Leave out --take.")
    takes = {reading.take or name: own for name, own in by_take.items()}
    tiers = tuple(found["tier"] for name in labels if (found := _LABEL.fullmatch(name)) and found["tier"] == "error")
    return [Sheet(path, take, _entries(own, study, take, reading), tiers) for take, own in takes.items()]


def _is_another(study: Study, named: str, take: str) -> bool:
    """The column may also hold what is no take's name, such as a video's."""
    with suppress(InputError):
        return study.take(named) is not study.take(take)
    return False


def _columns(names: list[str]) -> tuple[str, str, list[str]] | None:
    """Start, end or duration, and labels. Of several ways to write one time, the first is used."""
    start, end, duration = (next(filter(kind.fullmatch, names), None) for kind in _TIMES)
    labels = [name for name in names if _LABEL.fullmatch(name) and not any(kind.fullmatch(name) for kind in _TIMES)]
    labels = [name for name in labels if name != "id"] or labels  # Beside a label, an id numbers the rows.
    return (start, stop, labels) if start and (stop := end or duration) and labels else None


def _refuse_ambiguous(path: Path, names: list[str], start: str, end: str, labels: list[str]) -> None:
    if twice := [name for name in (start, end, *labels) if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}. Rename one, as in error and error 2.")
    for kind, what in ((_START, "start"), (_END, "end")):
        meanings = {found.groups(): name for name in names if (found := kind.fullmatch(name))}
        if len(meanings) > 1:
            raise InputError(f"{path}: the {what} could be {' or '.join(meanings.values())}. Rename the other column.")


def _entries(rows: list[Row], study: Study, take: str, reading: Reading) -> list[Entry]:
    start_column, end_column, label_columns = _columns(list(rows[0].cells)) or ("", "", [])
    unit = reading.unit or _unit_of(start_column)
    if not reading.unit and _unit_of(end_column) != unit:
        raise InputError(f"{rows[0].path}: {start_column} and {end_column} are in different units. Use one.")
    starts, ends = (
        np.array([_number(row, name, unit, reading.fps) for row in rows]) for name in (start_column, end_column)
    )
    if _DURATION.fullmatch(end_column):
        ends += starts
    elif unit == "frames":
        # 0-49, 50-99 names last frames; 0-50, 50-100 names the first that is outside.
        ends += "last" in end_column or np.isin(ends + 1, starts).sum() > np.isin(ends, starts).sum()
    edges = np.array([starts, ends], float) - reading.first_frame * (unit == "frames")
    if reading.view:
        edges_s = _from_view(edges, unit, study, take, reading.view)
    else:
        edges_s = edges / {"seconds": 1, "ms": 1000, "frames": reading.fps}[unit]
    entries = []
    for row, start_s, end_s in zip(rows, *edges_s.tolist(), strict=True):
        texts = [row.cells[name] for name in label_columns if row.cells[name].casefold() not in _NO_LABEL]
        if texts or not any(row.cells[name] for name in label_columns):
            entries += [Entry(f"{row.path}, line {row.line}", text, start_s, end_s) for text in texts or [""]]
    return entries


def _unit_of(column: str) -> Unit:
    if "frame" in column:
        return "frames"
    return "ms" if re.search(r"(?<!ss)_(ms|msec|milliseconds)$", column) else "seconds"


def _number(row: Row, column: str, unit: Unit, fps: float) -> float:
    if unit != "seconds" or ":" not in (text := row.cells[column]):
        if unit != "seconds" and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", row.cells[column]):
            raise row.error(f"{column} is {row.cells[column]!r}. Write it without a thousands separator.")
        if _OTHER_UNIT.fullmatch(column):
            raise row.error(f"{column} is not in seconds, milliseconds or frames. Convert it, and rename it.")
        return row.number(column)
    if not (clock := _CLOCK.fullmatch(text)):
        raise row.error(f"{column} is {text!r}. Write seconds, or a time such as 01:23.5.")
    hours, minutes, seconds, rest, morning = clock.groups()
    # After a third colon come a timecode's frames or, with three digits, milliseconds.
    part_s = int(rest) / (1000 if len(rest) == 3 else fps) if rest else 0
    return (
        3600 * (int(hours or 0) % (12 if morning else 1000))
        + 60 * int(minutes)
        + float(seconds.replace(",", "."))
        + part_s
    )


def _from_view(edges: Floats, unit: Unit, study: Study, take_name: str, name: str) -> Floats:
    """An edge before the cue is moved to it, since a stored video begins earlier."""
    take = study.take(take_name)
    view = take.view(name)
    if len(view.segments) > 1:
        raise InputError(f"{view.name} of {take.name} is in several files. Label its aligned export instead.")
    times_s, pts_s = view.times_s, view.segments[0].pts_s
    known = np.arange(len(times_s)) if unit == "frames" else (pts_s - pts_s[0]) * (1000 if unit == "ms" else 1)
    beyond_s = np.maximum(edges - known[-1], 0) / {"seconds": 1, "ms": 1000, "frames": view.fps}[unit]
    return np.asarray(np.maximum(np.interp(edges, known, times_s) + beyond_s, 0))
