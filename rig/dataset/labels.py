"""A take's stored labels, and what they say of an instant."""

import os
import re
from bisect import bisect_right, insort
from pathlib import Path

from rig.errors import InputError
from rig.study.base import read_json
from rig.study.derived import Labelling, labels_folder

# An interval that was typed as a frame's time must hold that frame.
ROUNDING_S = 1e-6
# A frame and a half at 25 fps.
_SLIP_S = 0.06
_FILE_NAME = re.compile(r"(?:(?P<rater>[a-z][a-z0-9_]*)-)?(?P<version>[0-9]+)\.json")


class Labels:
    def __init__(self, stored: Labelling) -> None:
        self.stored, self.version = stored, stored.version
        self.gestures = [one for one in stored.intervals if one.tier == "gesture"]
        self.errors = [one for one in stored.intervals if one.tier == "error"]
        self._starts_s = [one.start_s for one in self.gestures]
        # Between two neighbouring edges, the errors stay the same.
        self._edges_s = sorted({edge_s for one in self.errors for edge_s in (one.start_s, one.end_s)})
        self._errors_from: list[set[str]] = [set() for _ in range(len(self._edges_s) + 1)]
        for one in self.errors:
            for place in range(bisect_right(self._edges_s, one.start_s), bisect_right(self._edges_s, one.end_s)):
                self._errors_from[place].add(one.label)

    def gesture_at(self, time_s: float) -> str | None:
        """None outside the take."""
        place = bisect_right(self._starts_s, time_s + ROUNDING_S) - 1
        return self.gestures[place].label if place >= 0 and time_s <= self.gestures[place].end_s else None

    def errors_at(self, time_s: float) -> list[str]:
        return sorted(self._errors_from[bisect_right(self._edges_s, time_s + ROUNDING_S)])

    def errors_during(self, start_s: float, end_s: float) -> list[str]:
        """Not one that only reaches in by a frame, as boundaries that are set by hand do."""
        found = set()
        for error in self.errors:
            overlap_s = min(end_s, error.end_s) - max(start_s, error.start_s)
            if overlap_s > _SLIP_S or overlap_s >= min(error.end_s - error.start_s, end_s - start_s) / 2 > 0:
                found.add(error.label)
        return sorted(found)


def versions_by_rater(root: Path, take_id: str) -> dict[str | None, list[int]]:
    """Each rater's own versions, and under None those of the reference, which exports use."""
    try:
        names = os.listdir(root / labels_folder(take_id))  # noqa: PTH208  Three times as fast, and run for every take.
    except FileNotFoundError:
        return {}
    versions: dict[str | None, list[int]] = {}
    for found in filter(None, map(_FILE_NAME.fullmatch, names)):
        insort(versions.setdefault(found["rater"], []), int(found["version"]))
    return versions


def versions_of(root: Path, take_id: str, rater: str | None = None) -> list[int]:
    return versions_by_rater(root, take_id).get(rater, [])


def labels_file(take_id: str, version: int, rater: str | None = None) -> str:
    return f"{labels_folder(take_id)}/{f'{rater}-' if rater else ''}{version:03}.json"


def read_labels(root: Path, take_id: str, version: int | None = None, rater: str | None = None) -> Labels | None:
    """The newest version of the reference, unless a version or a rater is named."""
    versions = versions_of(root, take_id, rater)
    if version is not None and version not in versions:
        raise InputError(f"This take's labels have no version {version}. There are {len(versions)}, from 1.")
    if not versions:
        return None
    return Labels(read_json(Labelling, root / labels_file(take_id, version or versions[-1], rater)))


def rater_named(text: str) -> str:
    """In lower case, since some disks would take two spellings for one file."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name := text.strip().lower()):
        raise InputError(f"{text!r} is no rater's name. Use a letter and then letters or digits, as in ab or rater2.")
    return name
