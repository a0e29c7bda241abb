"""The tables that other tools write, each turned into rows with a label, a start and an end."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from rig.errors import InputError
from rig.labels.columns import label_columns
from rig.labels.times import seconds_in
from rig.tables import Row, table_in

_VIA_HEADER, _VIA_ATTRIBUTES = "# CSV_HEADER =", "# ATTRIBUTE ="
# What VIA's timelines are called, where they are not named after a label.
_VIA_TIMELINES = {"_default", "default", "gesture", "gestures", "error", "errors"}
_BORIS_MEDIA = ("source", "media_file", "media_file_name", "media_file_path")
_JIGSAWS_LINE = re.compile(r"\s*(\d+)\s+(\d+)\s+([^\W\d].*?)\s*")
_ELAN_TIME = re.compile(r"\d[\d:.,]*")
# A point event lasts for one frame of the aligned timeline.
_POINT_S = 0.04

type Reader = Callable[[Path, list[str]], list[Row] | None]


def _via(path: Path, lines: list[str]) -> list[Row] | None:
    if not any(line.startswith(_VIA_HEADER) for line in lines[:50]):
        return None
    found = []
    try:
        attributes: dict[str, Any] = next(
            (json.loads(line.partition("=")[2]) for line in lines if line.startswith(_VIA_ATTRIBUTES)), {}
        )
        unmarked = [line.removeprefix(_VIA_HEADER) for line in lines]
        for row in table_in(path, unmarked, lambda names: {"file_list", "metadata"} <= set(names)) or ():
            cells = row.cells
            if "temporal_coordinates" in cells:
                edges = json.loads(cells["temporal_coordinates"])
            else:
                edges = [cells["temporal_segment_start"], cells["temporal_segment_end"]]
            for attribute, value in json.loads(cells["metadata"]).items() if len(edges) == 2 else ():  # Else a region.
                options = attributes.get(attribute, {}).get("options") or {}
                label = " ".join(options.get(part, part) for part in value.split(",")) if options else value
                if label.lower() not in _VIA_TIMELINES:
                    found.append(_interval(row, label, *edges, take=" ".join(json.loads(cells["file_list"]))))
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{path} is not as VIA writes it ({error}). Export it from VIA again.") from error
    return found


def _boris(path: Path, lines: list[str]) -> list[Row] | None:
    """Aggregated events have a row each. Tabular events have one for the start and one for the stop."""

    def is_header(names: list[str]) -> bool:
        has_times = "time" in names or {"start_s", "stop_s"} <= set(names)
        return {"behavior", "subject"} <= set(names) and has_times and bool({"behavior_type", "status"} & set(names))

    if (rows := table_in(path, lines, is_header)) is None:
        return None
    found, begun = [], dict[tuple[str, ...], Row]()
    for row in rows:
        cells = row.cells
        if cells.get("time_offset_s", "").strip("0.,NA"):
            raise row.error("the observation has a time offset. Set that to 0 in BORIS, and export it again.")
        observation, kind = cells.get("observation_id", ""), (cells.get("status") or cells["behavior_type"]).upper()
        media = next((cells[name] for name in _BORIS_MEDIA if cells.get(name)), "")
        named = {"take": f"{observation} {media}".strip()}
        key = observation, cells["subject"], cells["behavior"]
        start_column = "start_s" if "start_s" in cells else "time"
        if kind == "POINT":
            start_s = seconds_in(row, start_column, None)
            found.append(_interval(row, cells["behavior"], start_s, start_s + _POINT_S, **named))
        elif start_column == "start_s":
            found.append(_interval(row, cells["behavior"], cells["start_s"], cells["stop_s"], **named))
        elif kind == "START" and key not in begun:
            begun[key] = row
        elif kind == "STOP" and key in begun:
            found.append(_interval(row, cells["behavior"], begun.pop(key).cells["time"], cells["time"], **named))
        else:
            raise row.error(f"this {kind} of {cells['behavior']} has no partner. Fix the unpaired events in BORIS.")
    for row in begun.values():
        raise row.error(f"{row.cells['behavior']} never stops. Fix the unpaired events in BORIS.")
    return found


def _elan_text(path: Path, lines: list[str]) -> list[Row] | None:
    """A tier, perhaps a participant, then the begin, end and duration in each chosen format, and the annotation."""
    found = []
    for number, cells in enumerate(csv.reader(lines, delimiter="\t"), start=1):
        if not any(cells) or cells[0].startswith("#"):
            continue
        places = [place for place, cell in enumerate(cells) if _ELAN_TIME.fullmatch(cell.strip())]
        if len(places) < 2 or places[0] not in (1, 2) or places != list(range(places[0], places[-1] + 1)):
            return None
        if len(cells) == places[-1] + 1:  # No annotation follows, so this is some other table.
            return None
        times, (label, *files) = [cells[place].strip() for place in places], cells[places[-1] + 1 :]
        # Milliseconds come without a point.
        times = [str(int(time) / 1000) if time.isdecimal() else time for time in times]
        row = Row(path, number, {})
        end = _end_among(row, times)
        found.append(_interval(row, label.strip(), times[0], end, tier=cells[0].strip(), take=" ".join(files).strip()))
    return found or None


def _end_among(row: Row, times: list[str]) -> str:
    """The first time that is not just the begin in another format."""
    comparable = [time for time in times if time.count(":") < 3] or times
    if comparable is times:  # Timecodes alone.
        return times[1]
    cells = Row(row.path, row.line, dict(zip(comparable, comparable, strict=True)))
    begin_s, *later_s = (seconds_in(cells, time, None) for time in comparable)
    return next(
        (time for time, time_s in zip(comparable[1:], later_s, strict=True) if abs(time_s - begin_s) > 1e-4), times[0]
    )


def _jigsaws(path: Path, lines: list[str]) -> list[Row] | None:
    matches = {number: _JIGSAWS_LINE.fullmatch(line) for number, line in enumerate(lines, start=1) if line.strip()}
    rows = [
        Row(path, number, {"first_frame": found[1], "last_frame": found[2], "label": found[3]})
        for number, found in matches.items()
        if found
    ]
    return rows if rows and len(rows) == len(matches) else None


def _per_frame(path: Path, lines: list[str]) -> list[Row] | None:
    """As Cholec80's phases, or our own frame tables. A row holds until the next, which may be several frames on."""
    rows = table_in(path, lines, lambda names: "frame" in names and bool(label_columns(names)))
    return None if rows is None else list(_runs(rows))


def _runs(rows: list[Row]) -> Iterator[Row]:
    column = "time_s" if rows and all(row.cells.get("time_s") for row in rows) else "frame"
    places = [row.number(column) for row in rows]
    for row, earlier, later in zip(rows[1:], places, places[1:], strict=False):
        if later < earlier or (later == earlier and column == "frame"):
            raise row.error("its frame does not come after the one above. Sort the rows, with one for each frame.")
    steps = sorted(later - earlier for earlier, later in pairwise(places))
    step = steps[len(steps) // 2] if steps else 1
    labels = [[row.cells[name] for name in label_columns(list(row.cells))] for row in rows]
    if column == "frame" and steps and steps[-1] > 1 and all(above != below for above, below in pairwise(labels)):
        raise rows[-1].error("these rows may mark only where each label begins. Give them a start and an end.")
    # Where rows are left out, the label ends.
    following = pairwise([*places, math.inf])
    ends = [later if later - place < 1.5 * step else place + step for place, later in following]
    for name in label_columns(list(rows[0].cells)) if rows else ():
        spans: list[tuple[Row, float, float]] = []
        for row, start, end in zip(rows, places, ends, strict=True):
            if spans and spans[-1][0].cells[name] == row.cells[name] and spans[-1][2] == start:
                spans[-1] = *spans[-1][:2], end
            else:
                spans.append((row, start, end))
        for row, start, end in (span for span in spans if span[0].cells[name] and span[2] > 0):
            edges = (
                {"start": max(start, 0), "end": end}
                if column == "time_s"
                else {"first_frame": start, "last_frame": end - 1}
            )
            yield Row(
                row.path, row.line, {"label": row.cells[name]} | {key: f"{edge:.6f}" for key, edge in edges.items()}
            )


def _interval(row: Row, label: str, start: object, end: object, **more: str) -> Row:
    return Row(row.path, row.line, {"label": label, "start": str(start), "end": str(end), **more})


# These are tried before the plain table with a header, which their own headers resemble.
MARKED_FORMATS: dict[str, Reader] = {"VIA's table": _via, "BORIS's table": _boris}
UNMARKED_FORMATS: dict[str, Reader] = {
    "a label for each frame": _per_frame,
    "JIGSAWS's table": _jigsaws,
    "ELAN's text export": _elan_text,
}
