"""Checking what annotators made, and keeping it as a new version of a take's labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rig.dataset import Study, Take
from rig.dataset.labels import labels_file, read_labels, versions_of
from rig.errors import InputError, RefusedError
from rig.study.base import nearest
from rig.study.derived import IDLE, MAX_INTERVALS, Interval, Labelling, derived_lock, keep
from rig.study.protocol import AnnotationLabel, Protocol

# Boundaries set by hand miss each other by a frame, and the end of the video by a little more.
_FRAME_S, _OVERRUN_S = 0.0405, 1.0
_SHORTEST_S = 0.0005


@dataclass(frozen=True)
class Entry:
    where: str
    text: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Sheet:
    """One file's labels for one take. A tier that it does not mention, nor `replaces`, stays as it was."""

    path: Path
    take: str
    entries: list[Entry]
    replaces: tuple[str, ...] = ()
    elan_base: int | None = None


def vocabulary_of(protocol: Protocol, take: Take) -> list[AnnotationLabel]:
    """A label that has since left the protocol stays valid in a take that has it."""
    known = {IDLE, *(label.id for label in protocol.labels)}
    retired = (
        {one.label: one.tier for one in take.labels.stored.intervals if one.label not in known} if take.labels else {}
    )
    return [*protocol.labels, *(AnnotationLabel(id=name, name=name, tier=tier) for name, tier in retired.items())]


def checked_intervals(protocol: Protocol, take: Take, sheets: Sequence[Sheet]) -> list[Interval]:
    if len(projects := [str(sheet.path) for sheet in sheets if sheet.elan_base is not None]) > 1:
        raise InputError(
            f"{' and '.join(projects)} are projects of one take, {take.name}, as after it was moved. "
            "Keep the one that has the latest work, and move the rest away."
        )
    entries = [entry for sheet in sheets for entry in sheet.entries]
    if len(entries) > MAX_INTERVALS:
        raise InputError(
            f"{sheets[0].path} has more than {MAX_INTERVALS:,} intervals for one take. Join equal neighbours."
        )
    vocabulary = [AnnotationLabel(id=IDLE, name=IDLE), *vocabulary_of(protocol, take)]
    found = {interval: entry for entry in entries for interval in _intervals(vocabulary, take, entry)}
    tiers = {tier for sheet in sheets for tier in sheet.replaces} | {one.tier for one in found}
    kept = [one for one in take.labels.stored.intervals if one.tier not in tiers] if take.labels else []
    ordered = sorted([*found, *kept], key=lambda one: (one.start_s, one.end_s, one.label))
    gestures, reached_s = list[Interval](), 0.0
    for one in (one for one in ordered if one.tier == "gesture"):
        if one.start_s < reached_s - _FRAME_S or one.end_s <= reached_s:
            overlap = (
                f"{one.label} begins at {one.start_s:.2f} s, while {gestures[-1].label} lasts until {reached_s:.2f} s"
            )
            raise InputError(f"{found[one].where}: {overlap}. Gestures cannot overlap; move one of them.")
        if one.start_s > reached_s + _FRAME_S / 2:
            gestures.append(Interval(tier="gesture", label=IDLE, start_s=reached_s, end_s=one.start_s))
            reached_s = one.start_s
        gestures.append(one.changed(start_s=reached_s))
        reached_s = one.end_s
    if reached_s < (end_s := round(take.duration_s, 6)):
        gestures.append(Interval(tier="gesture", label=IDLE, start_s=reached_s, end_s=end_s))
    return [*_with_idle_joined(gestures), *(one for one in ordered if one.tier == "error")]


def _intervals(vocabulary: list[AnnotationLabel], take: Take, entry: Entry) -> Iterator[Interval]:
    if not entry.text.strip():
        raise InputError(f"{entry.where}: the label is empty. Give it one, or delete the interval.")
    if not 0 <= entry.start_s < entry.end_s - _SHORTEST_S:
        raise InputError(f"{entry.where}: it runs from {entry.start_s:g} to {entry.end_s:g} s. Check both times.")
    if entry.end_s > take.duration_s + _OVERRUN_S or entry.start_s >= take.duration_s - _SHORTEST_S:
        raise InputError(
            f"{entry.where}: it lasts until {entry.end_s:.2f} s, but {take.name} ends at {take.duration_s:.2f} s. "
            "Check the take, and give --unit if the times are not seconds from the cue."
        )
    texts = [entry.text] if _matches(vocabulary, entry.text) else re.split(r"[;,+|/\s]+", entry.text.strip(" ;,"))
    for text in texts:
        matches = _matches(vocabulary, text)
        if len(matches) > 1:
            raise InputError(f"{entry.where}: {text!r} could be {' or '.join(one.id for one in matches)}. Use the id.")
        if not matches:
            hint = nearest(entry.text, [label.id for label in vocabulary])
            raise InputError(f"{entry.where}: the protocol has no label {entry.text!r}. {hint}")
        start_s, end_s = round(entry.start_s, 6), round(min(entry.end_s, take.duration_s), 6)
        yield Interval(tier=matches[0].tier, label=matches[0].id, start_s=start_s, end_s=end_s)


def _matches(vocabulary: list[AnnotationLabel], text: str) -> list[AnnotationLabel]:
    """By id, by name, or by both, as in "S7 - tie a knot"."""
    words = re.findall(r"\w+", text.casefold())

    def is_spelt(*parts: str) -> bool:
        return words == re.findall(r"\w+", " ".join(parts).casefold())

    by_id = [label for label in vocabulary if is_spelt(label.id)]
    return by_id[-1:] or [label for label in vocabulary if is_spelt(label.name) or is_spelt(label.id, label.name)]


def _with_idle_joined(gestures: list[Interval]) -> list[Interval]:
    joined: list[Interval] = []
    for one in gestures:
        if joined and joined[-1].label == one.label == IDLE:
            one = one.changed(start_s=joined.pop().start_s)
        joined.append(one)
    return joined


def import_sheets(
    study: Study, sheets: Sequence[Sheet], replace: bool = False
) -> Iterator[tuple[Take, Labelling, bool]]:
    """Each take with its labels, and whether they are new. Nothing is kept unless every sheet is sound."""
    by_take: dict[Take, list[Sheet]] = {}
    for sheet in sheets:
        try:
            by_take.setdefault(study.take(sheet.take), []).append(sheet)
        except InputError as error:
            raise InputError(f"{sheet.path}: {error} Name the take with --take, or in a column `take`.") from error
    checked = {take: checked_intervals(study.protocol, take, own) for take, own in by_take.items()}
    with derived_lock(study.root):
        versions = {take: _next_version(take, by_take[take][0], own, replace) for take, own in checked.items()}
        for take, (labelling, is_new) in versions.items():
            if is_new:
                keep(study.root, labels_file(labelling.take_id, labelling.version), labelling)
            yield take, labelling, is_new


def _next_version(take: Take, sheet: Sheet, intervals: list[Interval], replace: bool) -> tuple[Labelling, bool]:
    take_id, base = take.manifest.take_id, sheet.elan_base
    if not take.folder.exists():
        raise RefusedError(f"{take.name} was moved or erased just now. Import again.")
    stored = [one.stored for at in versions_of(take.root, take_id) if (one := read_labels(take.root, take_id, at))]
    latest = stored[-1] if stored else None
    if latest and _are_alike(latest.intervals, intervals):
        return latest, False
    if latest and base is not None and not replace and base not in (latest.version, latest.elan_base):
        if any(one.version >= base and _are_alike(one.intervals, intervals) for one in stored):
            return latest, False  # Nobody has worked in the project since.
        raise RefusedError(
            f"{sheet.path} lacks the changes of version {latest.version} of its take's labels, which came from "
            "elsewhere. Import it with --replace to overrule them, or move it away and export the project again."
        )
    version = latest.version + 1 if latest else 1
    return Labelling(take_id=take_id, version=version, intervals=intervals, elan_base=base), True


def _are_alike(ours: list[Interval], theirs: list[Interval]) -> bool:
    """ELAN keeps whole milliseconds."""
    return len(ours) == len(theirs) and all(
        one.label == other.label and max(abs(one.start_s - other.start_s), abs(one.end_s - other.end_s)) < 0.00051
        for one, other in zip(ours, theirs, strict=True)
    )
