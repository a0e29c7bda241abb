"""A take as the player shows it: its views, and what lies on its timeline."""

from collections.abc import Iterator
from fractions import Fraction

from rig.dataset import Take, View
from rig.dataset.labels import Labels
from rig.labels.importing import vocabulary_of
from rig.study.derived import IDLE
from rig.study.masks import Shape
from rig.study.protocol import Protocol

Document = dict[str, object]
_FAULT_NAMES = {"frozen": "frozen picture", "no_signal": "no signal"}


def describe_take(protocol: Protocol, take: Take, fps: float) -> Document:
    """It names nobody, so that a rater can work blind."""
    return {
        "fps": fps,
        "frames": take.frame_count(fps),
        "duration_s": take.duration_s,
        "views": [_view(view) for view in take.views.values()],
        "vocabulary": [label.model_dump() for label in vocabulary_of(protocol, take)],
        "events": list(_events(take)),
        "cuts": take.cuts,
    }


def describe_labels(labels: Labels | None) -> Document | None:
    if labels is None:
        return None
    stored = labels.stored
    return stored.model_dump(include={"version", "rater", "origin", "is_finished"}) | {
        "is_verified": stored.is_verified,
        "intervals": [interval.model_dump() for interval in stored.intervals if interval.label != IDLE],
    }


def title_of(take: Take) -> str:
    return f"{take.participant}, {take.task} {take.run}, take {take.manifest.take}"


def quarter_turns(view: View) -> int:
    """Anticlockwise, to put an imported recording upright."""
    return Shape.of(view.segments[0].stream).rotation_degrees // 90 % 4


def _view(view: View) -> Document:
    width, height = view.size
    aspect = float(width * Fraction(Shape.of(view.segments[0].stream).pixel_aspect) / height)
    is_turned = quarter_turns(view) % 2
    return {
        "name": view.name,
        "width_px": height if is_turned else width,
        "aspect": 1 / aspect if is_turned else aspect,
        "fps": round(view.fps, 3),
    }


def _events(take: Take) -> Iterator[Document]:
    """A mark's note is left out, since it may name someone."""
    for time_s in take.events("mark"):
        yield {"name": "mark", "start_s": time_s, "end_s": time_s}
    for view in take.views.values():
        for segment in (segment for segment in view.segments if segment.stream.picture_faults):
            for fault in segment.stream.picture_faults:
                start_s, end_s = (segment.clock_s.take([fault.start, fault.stop], mode="clip") - view.cue_s).tolist()
                if end_s > 0 and start_s < take.duration_s:
                    yield {"name": f"{view.name}: {_FAULT_NAMES[fault.kind]}", "start_s": start_s, "end_s": end_s}
        for before, after in zip(view.segments, view.segments[1:], strict=False):
            start_s, end_s = float(before.clock_s[-1]) - view.cue_s, float(after.clock_s[0]) - view.cue_s
            yield {"name": f"{view.name}: not recorded", "start_s": start_s, "end_s": end_s}
