"""What a label file's times mean: their unit, their frame rate, and the timeline that they are on."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from rig.arrays import Floats
from rig.dataset import Study, Take
from rig.dataset.take import DEFAULT_FPS, MAX_FPS
from rig.errors import InputError
from rig.study.base import read_json
from rig.study.copies import registered_exports
from rig.study.derived import ExportContents
from rig.study.home import EXPORT_FILE
from rig.study.manifest import IMPORTED_FROM
from rig.tables import Row

Unit = Literal["seconds", "ms", "frames"]
EndFrame = Literal["included", "excluded"]

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d{1,2}(?:[.,]\d+)?)(?:([:;])(\d{2,3}))?( AM)?", re.IGNORECASE)
_STATED_RATE = re.compile(
    r"(?<![\d.])(\d{1,3}(?:[.,]\d+)?)[ _-]?fps|(?:fps|frame[ _]?rate)[\W_]{0,4}(\d{1,3}(?:\.\d+)?)", re.IGNORECASE
)
_NTSC_FPS = 30000 / 1001
# An export keeps its files at most this many folders deep.
_EXPORT_DEPTH = 3


@dataclass(frozen=True)
class Reading:
    """What the user has said about the files. Times are on the aligned timeline, or in the stored video of `view`."""

    fps: float | None = None
    unit: Unit | None = None
    first_frame: int = 0
    view: str | None = None
    take: str | None = None
    end_frame: EndFrame | None = None
    tiers: tuple[str, ...] = ()


@dataclass(frozen=True)
class FrameRate:
    fps: float
    reason: str
    is_assumed: bool = False

    def __str__(self) -> str:
        return f"{self.fps:.4g} fps ({self.reason})"


class FrameRates:
    """Works out the rate at which a file counts frames, and refuses where that is in doubt."""

    def __init__(self, study: Study, reading: Reading) -> None:
        self._study, self._reading = study, reading

    def of(self, path: Path, take: Take, remarks: Iterable[str], is_drop_frame: bool) -> FrameRate:
        """`remarks` are the file's own words, such as its title."""
        if self._reading.fps:
            return FrameRate(self._reading.fps, "as given")
        if self._reading.view:
            return FrameRate(take.view(self._reading.view).fps, "the view's own")
        stated = {fps: "as the file says" for text in (*remarks, path.name) for fps in _rates_in(text)}
        stated = dict.fromkeys(_rates_of_folder(path), "as its folder says") | stated
        if not stated and is_drop_frame:
            return FrameRate(_NTSC_FPS, "as its drop-frame timecodes say")
        stated = stated or dict.fromkeys(self._exported[take.manifest.take_id], "as the take was exported")
        if len(stated) > 1:
            rates = " or at ".join(str(FrameRate(fps, reason)) for fps, reason in stated.items())
            raise InputError(f"{path} could count frames at {rates}. Give --fps.")
        if stated:
            return FrameRate(*stated.popitem())
        for view in take.views.values():
            if IMPORTED_FROM in view.segments[0].stream.settings and abs(view.fps - DEFAULT_FPS) > 0.005:
                raise InputError(
                    f"{path} could count the recording's own frames, at {view.fps:.4g} fps, or aligned ones, at "
                    f"{DEFAULT_FPS:g}. Give --view {view.name} for the first, or --fps {DEFAULT_FPS:g} for the second."
                )
        return FrameRate(DEFAULT_FPS, "the default", is_assumed=True)

    @cached_property
    def _exported(self) -> dict[str, set[float]]:
        rates = defaultdict(set)
        for export in registered_exports(self._study.root):
            for take_id in export.take_ids if export.fps else ():
                rates[take_id].add(float(export.fps or 0))
        return rates


def _rates_in(text: str) -> set[float]:
    rates = (float("".join(found).replace(",", ".")) for found in _STATED_RATE.findall(text))
    return {
        _NTSC_FPS * round(fps / 30) if round(fps, 2) in (29.97, 59.94) else fps for fps in rates if 0 < fps <= MAX_FPS
    }


def _rates_of_folder(path: Path) -> set[float]:
    folders = path.resolve().parents[:_EXPORT_DEPTH]
    for folder in folders:
        with suppress(InputError):
            if fps := read_json(ExportContents, folder / EXPORT_FILE).fps:
                return {fps}
    return next(filter(None, (_rates_in(folder.name) for folder in folders)), set())


def is_timecode(text: str) -> bool:
    """After a third colon come a timecode's frames or, with three digits, milliseconds."""
    return (clock := _CLOCK.fullmatch(text)) is not None and len(clock[5] or "") == 2


def seconds_in(row: Row, column: str, rate: FrameRate | None) -> float:
    """`rate` is needed for a timecode."""
    if ":" not in (text := row.cells[column]):
        return row.number(column)
    if not (clock := _CLOCK.fullmatch(text)):
        raise row.error(f"{column} is {text!r}. Write seconds, or a time such as 01:23.5.")
    hours, minutes, seconds, mark, rest, morning = clock.groups()
    whole_minutes = 60 * (int(hours or 0) % (12 if morning else 1000)) + int(minutes)
    clock_s = 60 * whole_minutes + float(seconds.replace(",", "."))
    if not is_timecode(text):
        return clock_s + int(rest or 0) / 1000
    assert rate
    if int(rest) >= (counted_fps := round(rate.fps)):
        raise row.error(f"{text} names frame {rest}, which no second has at {rate}. Give the true rate with --fps.")
    # Drop-frame timecode skips two numbers in thirty each minute, except in every tenth.
    skipped = counted_fps // 15 * (whole_minutes - whole_minutes // 10) if mark == ";" and rate.fps % 1 else 0
    return (clock_s * counted_fps + int(rest) - skipped) / rate.fps


def from_view(edges: Floats, unit: Unit, take: Take, name: str) -> Floats:
    """From a view's stored video to the aligned timeline. An edge before the cue is moved to it."""
    view = take.view(name)
    if len(view.segments) > 1:
        raise InputError(f"{view.name} of {take.name} is in several files. Label its aligned export instead.")
    times_s, pts_s = view.times_s, view.segments[0].pts_s
    known = np.arange(len(times_s)) if unit == "frames" else (pts_s - pts_s[0]) * (1000 if unit == "ms" else 1)
    beyond_s = np.maximum(edges - known[-1], 0) / {"seconds": 1, "ms": 1000, "frames": view.fps}[unit]
    return np.asarray(np.maximum(np.interp(edges, known, times_s) + beyond_s, 0))


def timeline_in_words(reading: Reading) -> str:
    return f"in the stored video of {reading.view}" if reading.view else "from the cue"
