"""The lists and label maps that training code reads."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rig.export.cutting import Piece
from rig.export.jobs import Job, document
from rig.export.preset import Preset
from rig.study.derived import IDLE, Split
from rig.study.protocol import Protocol
from rig.tables import format_table

_NO_ERROR = "none"


@dataclass(frozen=True)
class Sample:
    piece: Piece
    part: str
    label: str

    @property
    def path(self) -> str:
        return self.piece.cut.name


def samples_of(pieces: Iterable[Piece], preset: Preset, split: Split) -> list[Sample]:
    samples = [
        Sample(piece, split.parts[piece.take.participant], preset.rename.get(label, label))
        for piece in pieces
        if piece.gesture
        for label in [piece.gesture, *(piece.errors if preset.errors == "rows" else [])]
    ]
    return _balanced(samples, preset.max_imbalance, split.seed) if preset.max_imbalance else samples


def _balanced(samples: list[Sample], max_imbalance: float, seed: int) -> list[Sample]:
    counts, rarest = Counter((one.part, one.label) for one in samples), dict[str, int]()
    for (part, _), count in counts.items():
        rarest[part] = min(rarest.get(part, count), count)
    room, kept = {key: int(max_imbalance * rarest[key[0]]) for key in counts}, set()
    for one in sorted(samples, key=lambda one: hashlib.sha256(f"{seed}/{one.path}".encode()).digest()):
        if room[one.part, one.label]:
            room[one.part, one.label] -= 1
            kept.add((one.path, one.label))
    return [one for one in samples if (one.path, one.label) in kept]


class Lists:
    def __init__(self, protocol: Protocol, preset: Preset, split: Split, samples: Sequence[Sample]) -> None:
        self._protocol, self._preset, self._split, self._samples = protocol, preset, split, samples
        errors = protocol.label_ids("error")
        ids = [*protocol.label_ids("gesture"), *[IDLE] * preset.idle, *errors * (preset.errors == "rows")]
        # A label that has since left the protocol comes last, and renumbers no other.
        names = list(
            dict.fromkeys([*(preset.rename.get(one, one) for one in ids), *sorted({one.label for one in samples})])
        )
        ordered = [*(one for one in preset.order if one in names), *(one for one in names if one not in preset.order)]
        self._classes = {name: number for number, name in enumerate(ordered)}
        used = sorted({error for one in samples for error in one.piece.errors})
        self._errors = {name: number for number, name in enumerate(dict.fromkeys([_NO_ERROR, *errors, *used]))}
        self._descriptions = {preset.rename.get(one.id, one.id): one.name for one in protocol.labels}

    def documents(self, unlabelled: Sequence[Piece]) -> Iterator[Job]:
        preset = self._preset
        yield from _label_map("", self._classes)
        if preset.style == "slam":
            yield from self._slam()
        yield from self._per_part("lists/gesture/" if preset.style == "slam" else "", self._line)
        if preset.style == "surgbench":
            yield from self._surgbench()
        if preset.errors == "lists" and len(self._errors) > 1:
            yield from _label_map("lists/error/", self._errors)
            groups = preset.error_groups
            judged = [sample for sample in self._samples if not groups or sample.piece.take.group in groups]
            error_lists = Lists(self._protocol, preset, self._split, judged)
            yield from error_lists._with_view_lists("lists/error/", self._error_line, has_all=True)
        yield from self._with_view_lists("lists/gesture/", self._line, has_all=False)
        for part in preset.shares if preset.unlabelled else ():
            own = (piece for piece in unlabelled if self._split.parts[piece.take.participant] == part)
            yield document(f"lists/unlabelled/{part}.csv", "".join(f"{piece.cut.name} -1\n" for piece in own))

    def _line(self, sample: Sample) -> str:
        return str(self._classes[sample.label])

    def _error_line(self, sample: Sample) -> str:
        return " ".join(str(self._errors[error]) for error in sample.piece.errors or [_NO_ERROR])

    def _in(self, part: str) -> list[Sample]:
        return [sample for sample in self._samples if sample.part == part]

    def _per_part(
        self, folder: str, labels: Callable[[Sample], str], views: Mapping[str, Sequence[str]] | None = None
    ) -> Iterator[Job]:
        for part in self._preset.shares:
            own = (one for one in self._in(part) if views is None or one.piece.view.name in views[part])
            yield document(f"{folder}{part}.csv", "".join(f"{one.path} {labels(one)}\n" for one in own))

    def _with_view_lists(self, folder: str, labels: Callable[[Sample], str], has_all: bool) -> Iterator[Job]:
        preset, views = self._preset, list(dict.fromkeys(one.piece.view.name for one in self._samples))
        if has_all:
            yield from self._per_part(folder, labels)
        if preset.cross_view:
            yield from self._per_part(f"{folder}cross-view/", labels, preset.cross_view)
        for view in views if preset.view_lists else ():
            yield from self._per_part(f"{folder}single-view/{view}/", labels, dict.fromkeys(preset.shares, (view,)))
        for part in preset.shares if preset.view_lists else ():
            clips = defaultdict[tuple[str, int, str], dict[str, str]](dict)
            for one in self._in(part):
                clips[one.piece.take.name, one.piece.number, labels(one)][one.piece.view.name] = one.path
            rows = ([*map(paths.get, views), label] for (_, _, label), paths in clips.items())
            yield document(f"{folder}multi-view/{part}.csv", format_table([*views, "label"], rows))

    def _slam(self) -> Iterator[Job]:
        """Its loader reads by position, takes the first row for a header, and looks below `clips/`."""
        for part in self._preset.shares:
            rows = ([one.piece.take.participant, one.path.removeprefix("clips/"), one.label] for one in self._in(part))
            yield document(f"{part}.csv", format_table(["patient", "file_path", "label"], rows))
        loops = (
            [one.path.removeprefix("clips/"), one.part, one.piece.part, real + 1]
            for one in self._samples
            if (real := one.piece.cut.stop - one.piece.cut.first) < one.piece.cut.length
        )
        yield document("looped_clips.csv", format_table(["loop_path", "phase", "part_id", "loop_start_frame"], loops))

    def _surgbench(self) -> Iterator[Job]:
        for part in self._preset.shares:
            entries = [
                {
                    "label": self._classes[one.label],
                    "label_description": self._descriptions.get(one.label, one.label),
                    "base_path": ".",
                    "relative_path": one.path,
                    "duration": round(one.piece.cut.length / one.piece.fps, 3),
                    "dataset_name": self._preset.name,
                    "task_type": "error_classification" if one.label in self._errors else "action_classification",
                }
                for one in self._in(part)
            ]
            yield document(f"{part}.json", json.dumps(entries, indent=1) + "\n")


def _label_map(folder: str, classes: dict[str, int]) -> Iterator[Job]:
    yield document(f"{folder}label_map.txt", "".join(f"{name}\n" for name in classes))
    yield document(f"{folder}label_map.json", json.dumps(classes, indent=1) + "\n")
