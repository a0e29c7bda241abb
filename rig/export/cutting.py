"""Which clips a take gives, and what is wrong in each."""

import csv
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rig.arrays import Floats
from rig.dataset import Take, View
from rig.dataset.labels import ROUNDING_S
from rig.export.preset import Preset
from rig.export.render import Cut
from rig.study.derived import IDLE

_FEWEST_FRAMES = 2


@dataclass(frozen=True)
class Piece:
    """One view's clip. Without a gesture, it is a whole take that has no labels."""

    take: Take
    view: View
    number: int
    fps: float
    cut: Cut
    gesture: str | None
    errors: list[str]
    # Its place among the pieces of its gesture, from 1.
    part: int = 1

    @property
    def span_s(self) -> tuple[float, float]:
        return self.cut.first / self.fps, self.cut.stop / self.fps


def fps_for(take: Take, preset: Preset) -> float:
    own = next((view.fps for view in take.views.values()), preset.min_fps)
    return float(np.clip(round(own), preset.min_fps, preset.max_fps))


def pieces_of(take: Take, views: list[View], preset: Preset, tell: Callable[[str], None]) -> Iterator[Piece]:
    """None that shows a burst in mid-take, and none in a view that has a gap for most of it."""
    fps, left_out = fps_for(take, preset), 0
    for view in views:
        is_filmed = ~np.isnan(view.nearest(take.timeline(fps))[1])
        if not take.is_labelled and preset.unlabelled:
            name = f"unlabelled/{take.manifest.file_name(view.name, 'video.mp4')}"
            yield Piece(take, view, 0, fps, Cut(name, 0, len(is_filmed), len(is_filmed)), None, [])
        for number, (first, stop, gesture, part) in enumerate(_spans(take, preset, fps), start=1):
            span_s = first / fps, stop / fps
            if take.shows_burst(*span_s) or take.is_cut(*span_s) or is_filmed[first:stop].mean() < 0.5:
                left_out += 1
            elif take.labels:
                name = f"clips/{take.participant}/{take.manifest.file_name(view.name, f'clip-{number:04}.mp4')}"
                errors = take.labels.errors_during(first / fps, stop / fps)
                cut = Cut(name, first, stop, preset.clip_frames or stop - first)
                yield Piece(take, view, number, fps, cut, gesture, errors, part)
    if left_out:
        tell(f"Clips of {take.name} that show a burst, a cut or a gap, and are left out: {left_out}.")


def _spans(take: Take, preset: Preset, fps: float) -> Iterator[tuple[int, int, str, int]]:
    for interval in take.labels.gestures if take.labels else ():
        first, stop = (math.ceil((edge_s - ROUNDING_S) * fps) for edge_s in (interval.start_s, interval.end_s))
        stop = min(stop, take.frame_count(fps))
        if stop - first >= _FEWEST_FRAMES and (preset.idle or interval.label != IDLE):
            length = preset.clip_frames or stop - first
            for part, start in enumerate(range(first, stop, length), start=1):
                if part == 1 or stop - start >= preset.min_leftover_frames:
                    yield start, min(start + length, stop), interval.label, part


def artefacts_of(take: Take, view: View) -> dict[str, Floats]:
    """By kind, the times of the frames that have it."""
    times_s, repeats, first = view.times_s, [], 0
    faults = {kind: np.zeros(len(times_s), bool) for kind in ("no_signal", "frozen")}
    for segment in view.segments:
        with segment.table.open(encoding="utf-8", newline="") as lines:
            rows = csv.reader(lines)
            column = next(rows).index("repeat")
            repeats += [row[column] == "1" for row in rows]
        for fault in segment.stream.picture_faults:
            faults[fault.kind][first + fault.start : first + fault.stop] = True
        first = len(repeats)
    steps_s = np.diff(times_s)
    period_s = float(np.median(steps_s[steps_s > 0])) if steps_s.any() else 1 / view.fps
    is_gap = steps_s > 1.5 * period_s
    edges_s = [
        times_s[:-1][is_gap] + period_s,
        times_s[1:][is_gap] - period_s,
        times_s[[0, -1]] + [-period_s, period_s],
    ]
    return {
        "drop": np.sort(np.concatenate(edges_s)),
        "repeat": times_s[np.array(repeats, bool)],
        **{kind: times_s[flags] for kind, flags in faults.items()},
        "mark": np.sort(take.events("mark")),
    }
