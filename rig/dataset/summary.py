"""Takes as rows, and a study in figures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rig.dataset.labels import Labels
from rig.dataset.take import DEFAULT_FPS, Take
from rig.dataset.view import View
from rig.study.derived import Interval
from rig.study.protocol import Protocol
from rig.tables import as_text_cell

Row = dict[str, object]
_VERDICTS = ["pass", "unchecked", "coarse", "fail"]


def worst_verdict(take: Take) -> str | None:
    """Of the views that have been collected."""
    streams = [] if take.status in ("recording", "uncollected") else take.manifest.streams
    return max((one.sync.verdict for one in streams if one.state != "awaited"), key=_VERDICTS.index, default=None)


def take_row(take: Take) -> Row:
    manifest = take.manifest
    return {
        "take": str(manifest.folder),
        "participant": take.participant,
        "group": take.group,
        "task": take.task,
        "run": take.run,
        "status": take.status,
        "flagged": manifest.flagged,
        "seconds": round(take.duration_s, 2),
        "views": " ".join(take.views),
        "sync": worst_verdict(take),
        "labelled": take.is_labelled,
        "calibration": manifest.calibration_id,
        "moved": " ".join(take.moved),
        "rater": take.labels.stored.rater if take.labels else None,
        "verified": bool(take.labels and take.labels.stored.is_verified),
    }


def answer_rows(takes: Sequence[Take], with_free_text: bool = False) -> list[Row]:
    """A row for each take, and a column for each question that any of them has an answer to."""
    answers = [take.answers(with_free_text) for take in takes]
    columns = sorted({name for own in answers for name in own})
    return [{name: _as_cell(own.get(name)) for name in columns} for own in answers]


def _as_cell(value: float | str | None) -> object:
    if isinstance(value, str):
        return as_text_cell(value)
    return int(value) if value is not None and value.is_integer() else value


def frame_rows(view: View, labels: Labels) -> list[Row]:
    """One labelling, carried to the stored frames of any view. Those outside the take have no gesture."""
    rows: list[Row] = []
    for frame, time_s in enumerate(view.times_s.tolist()):
        segment, number = view.locate(frame)
        labelled = {"gesture": labels.gesture_at(time_s), "errors": " ".join(labels.errors_at(time_s))}
        rows.append({"stream": segment.stream.name, "frame": number, "time_s": round(time_s, 6), **labelled})
    return rows


def statistics(protocol: Protocol, takes: Sequence[Take]) -> dict[str, list[Row]]:
    groups, people = defaultdict(list), defaultdict(list)
    by_group: dict[tuple[str, ...], list[Interval]] = defaultdict(list)
    by_person: dict[tuple[str, ...], list[Interval]] = defaultdict(list)
    for take in takes:
        groups[take.group].append(take)
        people[take.participant].append(take)
        for interval in take.labels.stored.intervals if take.labels else ():
            by_group[interval.label, take.group].append(interval)
            by_person[take.participant, interval.label].append(interval)
    order = {label.id: place for place, label in enumerate(protocol.labels)}
    return {
        "groups": [
            {"group": name, "participants": len({take.participant for take in own}), **_footage(own)}
            for name, own in [*sorted(groups.items()), ("all", takes)]
        ],
        "participants": [{"participant": name, "group": own[0].group, **_footage(own)} for name, own in people.items()],
        "labels": [
            {"label": label, "group": group, **_time(by_group[label, group])}
            for label, group in sorted(by_group, key=lambda key: (order.get(key[0], len(order)), key))
        ],
        "labels_by_participant": [
            {"participant": person, "label": label, **_time(by_person[person, label])}
            for person, label in sorted(by_person, key=lambda key: (key[0], order.get(key[1], len(order))))
        ],
    }


def _footage(takes: Sequence[Take]) -> Row:
    """`frames` counts instants at the aligned rate, as data sets state them, and `view_frames` every view's."""
    seconds = sum(take.duration_s for take in takes)
    labelled_s = sum(take.duration_s for take in takes if take.is_labelled)
    return {
        "takes": len(takes),
        "hours": round(seconds / 3600, 4),
        "frames": sum(take.frame_count(DEFAULT_FPS) for take in takes),
        "view_frames": sum(take.frame_count(DEFAULT_FPS) * len(take.views) for take in takes),
        "share_labelled": round(labelled_s / seconds, 3) if seconds else None,
    }


def _time(intervals: Iterable[Interval]) -> Row:
    lengths_s = [one.end_s - one.start_s for one in intervals]
    return {"count": len(lengths_s), "seconds": round(sum(lengths_s), 2)}
