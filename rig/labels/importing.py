"""Checking what annotators made, and keeping it as a new version of a take's labels."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from rig.dataset import Study, Take
from rig.dataset.labels import read_labels, versions_of
from rig.errors import InputError, RefusedError
from rig.labels.raters import files_of
from rig.study.base import nearest
from rig.study.derived import IDLE, MAX_INTERVALS, UNNAMED_RATER, Interval, Labelling, derived_lock, keep
from rig.study.protocol import AnnotationLabel, Protocol

# Boundaries set by hand miss each other by a frame, and the end of the video by a little more.
_FRAME_S, _OVERRUN_S = 0.0405, 1.0
_SHORTEST_S = 0.0005
_FEWEST_TO_COMPARE = 2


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
    take: Take
    entries: list[Entry]
    replaces: tuple[str, ...] = ()
    elan_base: int | None = None
    elan_project: str | None = None
    # In words, how its times were understood.
    reading: str = ""


def vocabulary_of(protocol: Protocol, take: Take) -> list[AnnotationLabel]:
    """A label that has since left the protocol stays valid in a take that has it."""
    known = {IDLE, *(label.id for label in protocol.labels)}
    retired = (
        {one.label: one.tier for one in take.labels.stored.intervals if one.label not in known} if take.labels else {}
    )
    return [*protocol.labels, *(AnnotationLabel(id=name, name=name, tier=tier) for name, tier in retired.items())]


def checked_intervals(
    protocol: Protocol, take: Take, sheets: Sequence[Sheet], stored: Sequence[Interval]
) -> list[Interval]:
    """What the sheets say, with those of the `stored` intervals that they leave as they are."""
    if len(projects := [str(sheet.path) for sheet in sheets if sheet.elan_project]) > 1:
        raise InputError(
            f"{' and '.join(projects)} are projects of one take, {take.name}, as two annotators would make them. "
            "Keep the one that counts, and move the rest away."
        )
    entries = [entry for sheet in sheets for entry in sheet.entries]
    if len(entries) > MAX_INTERVALS:
        raise InputError(
            f"{sheets[0].path} has more than {MAX_INTERVALS:,} intervals for one take. Join equal neighbours."
        )
    vocabulary = [AnnotationLabel(id=IDLE, name=IDLE), *vocabulary_of(protocol, take)]
    by_sheet = [
        {one: entry for entry in sheet.entries for one in _intervals(vocabulary, take, entry)} for sheet in sheets
    ]
    found = {interval: entry for own in by_sheet for interval, entry in own.items()}
    _refuse_second_opinions(take, by_sheet, sheets)
    tiers = {tier for sheet in sheets for tier in sheet.replaces} | {one.tier for one in found}
    kept = [one for one in stored if one.tier not in tiers]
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
    if gestures and reached_s < (end_s := round(take.duration_s, 6)):
        gestures.append(Interval(tier="gesture", label=IDLE, start_s=reached_s, end_s=end_s))
    return [*_with_idle_joined(gestures), *(one for one in ordered if one.tier == "error")]


def _refuse_second_opinions(take: Take, by_sheet: Sequence[Iterable[Interval]], sheets: Sequence[Sheet]) -> None:
    """Files may share a take out by tier or by time, but two that label the same stretch are two annotators'."""
    for tier in ("gesture", "error"):
        spans = [
            (min(one.start_s for one in own), max(one.end_s for one in own), str(sheet.path))
            for intervals, sheet in zip(by_sheet, sheets, strict=True)
            if (own := [one for one in intervals if one.tier == tier])
        ]
        for (_, end_s, first), (start_s, _, second) in pairwise(sorted(spans)):
            if start_s < end_s - _FRAME_S:
                raise InputError(f"{first} and {second} both have {tier}s of {take.name}. Import the one that counts.")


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
    texts = (
        [entry.text] if matching_labels(vocabulary, entry.text) else re.split(r"[;,+|/\s]+", entry.text.strip(" ;,"))
    )
    for text in texts:
        matches = matching_labels(vocabulary, text)
        if len(matches) > 1:
            raise InputError(f"{entry.where}: {text!r} could be {' or '.join(one.id for one in matches)}. Use the id.")
        if not matches:
            hint = nearest(entry.text, [label.id for label in vocabulary])
            raise InputError(f"{entry.where}: the protocol has no label {entry.text!r}. {hint}")
        start_s, end_s = round(entry.start_s, 6), round(min(entry.end_s, take.duration_s), 6)
        yield Interval(tier=matches[0].tier, label=matches[0].id, start_s=start_s, end_s=end_s)


def matching_labels(vocabulary: Sequence[AnnotationLabel], text: str) -> list[AnnotationLabel]:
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


@dataclass(frozen=True)
class ImportedLabels:
    take: Take
    labelling: Labelling
    is_new: bool
    # How many intervals of the version before it are not in it, not counting idle ones.
    replaced: int = 0


def import_sheets(
    study: Study, sheets: Sequence[Sheet], replace: bool = False, rater: str | None = None
) -> list[ImportedLabels]:
    """As the reference, or as a rater's own labels. Nothing is kept unless every sheet is sound."""
    by_take: dict[Take, list[Sheet]] = {}
    for sheet in sheets:
        by_take.setdefault(sheet.take, []).append(sheet)
    with derived_lock(study.root):  # Before the stored labels are read, so that no other import is lost.
        results = [_next_version(study.protocol, take, own, replace, rater) for take, own in by_take.items()]
        new = (result.labelling for result in results if result.is_new)
        keep(study.root, {name: data for one in new for name, data in files_of(study.root, one).items()})
    return results


def _next_version(
    protocol: Protocol, take: Take, sheets: Sequence[Sheet], replace: bool, rater: str | None
) -> ImportedLabels:
    take_id, project = take.manifest.take_id, next((sheet for sheet in sheets if sheet.elan_project), sheets[0])
    if not take.folder.exists():
        raise RefusedError(f"{take.name} was moved or erased just now. Import again.")
    versions = (read_labels(take.root, take_id, version, rater) for version in versions_of(take.root, take_id, rater))
    stored = [labels.stored for labels in versions if labels]
    intervals = checked_intervals(protocol, take, sheets, stored[-1].intervals if stored else [])
    labelling = Labelling(
        take_id=take_id,
        version=stored[-1].version + 1 if stored else 1,
        intervals=intervals,
        elan_base=project.elan_base,
        elan_project=project.elan_project,
        rater=rater or UNNAMED_RATER,
        origin="rater" if rater else "import",
    )
    if not stored:
        return ImportedLabels(take, labelling, is_new=True)
    latest = stored[-1]
    if _are_alike(latest.intervals, intervals) and (latest.is_finished or not rater):
        return ImportedLabels(take, latest, is_new=False)
    if project.elan_project and not (replace or rater) and project.elan_base != latest.version:
        if any(one.version >= (project.elan_base or 0) and _are_alike(one.intervals, intervals) for one in stored):
            return ImportedLabels(take, latest, is_new=False)  # Nobody has worked in the project since.
        if not _carries_on(labelling, stored):
            raise RefusedError(
                f"{project.path} lacks the work in version {latest.version} of its take's labels, which came from "
                "another file or another annotator. Import it with --replace to overrule that, or move it away and "
                "export the project again."
            )
    return ImportedLabels(take, labelling, is_new=True, replaced=len(_work_in(latest) - _work_in(labelling)))


def _carries_on(new: Labelling, stored: list[Labelling]) -> bool:
    """Whether a project is a later state of the latest version, and not someone else's work beside it."""
    latest, base = stored[-1], [version for version in stored if version.version == new.elan_base]
    added = _work_in(latest).difference(*map(_work_in, base))
    removed = set().union(*map(_work_in, base)) - _work_in(latest)
    if added <= _work_in(new) and not removed & _work_in(new):
        return True
    # A second annotator's file may have been saved in the first one's place. Then hardly any interval is the same.
    is_all_new = len(added) >= _FEWEST_TO_COMPARE and not added & _work_in(new)
    return (latest.elan_project, latest.elan_base) == (new.elan_project, new.elan_base) and not is_all_new


def _work_in(labelling: Labelling) -> set[tuple[str, int, int]]:
    """In ELAN's whole milliseconds."""
    spans = ((one.label, round(one.start_s * 1000), round(one.end_s * 1000)) for one in labelling.intervals)
    return {span for span in spans if span[0] != IDLE}


def _are_alike(ours: list[Interval], theirs: list[Interval]) -> bool:
    """ELAN keeps whole milliseconds."""
    return len(ours) == len(theirs) and all(
        one.label == other.label and max(abs(one.start_s - other.start_s), abs(one.end_s - other.end_s)) < 0.00051
        for one, other in zip(ours, theirs, strict=True)
    )
