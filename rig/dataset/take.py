"""One take on one timeline: seconds from the cue to the stop, the same in every view."""

import csv
import io
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rig.arrays import Floats, Ints, Pixels
from rig.dataset.labels import Labels, read_labels
from rig.dataset.view import NO_FRAME, View, unchanged_text, views_of
from rig.errors import InputError
from rig.study.answers import read_answers
from rig.study.manifest import EVENTS_FILE, FLASHES_FILE, Manifest
from rig.study.masks import Masks, Span
from rig.study.protocol import choose
lazy from calibration.cameras import Camera
lazy from calibration.formats import ANIPOSE_FILE, read_cameras
lazy from rig.dataset.decoding import rgb_frames, threads

DEFAULT_FPS = 25.0
MAX_FPS = 240
_LONGEST_FLASH_S = 0.1
_BATCH_PIXELS = 1_000_000


@dataclass(frozen=True)
class Frame:
    """Where the view has no frame near the instant, `image` is black, `number` None and the times NaN."""

    # Height, width and RGB.
    image: Pixels
    number: int | None
    time_s: float
    residual_s: float


@dataclass(frozen=True)
class Instant:
    """`gesture` is None in a take whose gestures are not labelled."""

    time_s: float
    views: dict[str, Frame]
    gesture: str | None
    errors: list[str]


@dataclass(frozen=True)
class Window:
    instants: list[Instant]

    @property
    def images(self) -> dict[str, Pixels]:
        """By view: time, height, width and RGB."""
        return {name: np.stack([one.views[name].image for one in self.instants]) for name in self.instants[0].views}


def calibration_files(folder: Path) -> list[Path]:
    """The cameras' file, and each endoscope's in a folder under its name."""
    return [*folder.glob(ANIPOSE_FILE), *sorted(folder.glob(f"*/{ANIPOSE_FILE}"))]


def listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


class Take:
    def __init__(self, root: Path, manifest: Manifest, group: str, masks: Masks, sync_within_frames: float) -> None:
        self.root, self.manifest, self.group = root, manifest, group
        self.name, self.participant, self.status = manifest.stem, manifest.participant, manifest.status
        self.task, self.run = manifest.task, manifest.run
        self._masks, self._sync_within_frames = masks, sync_within_frames

    def __repr__(self) -> str:
        return f"<Take {self.name}>"

    @property
    def folder(self) -> Path:
        return self.root / self.manifest.folder

    @property
    def views(self) -> dict[str, View]:
        return self._sorted_streams[0]

    def view(self, name: str) -> View:
        if name not in self.views and (why := self.left_out.get(name)):
            raise InputError(f"{name} of {self.name} is left out: {why}. Use another view.")
        return self.views[choose("view", name, list(self.views))]

    @property
    def left_out(self) -> dict[str, str]:
        """Each stream that is in no view, and why."""
        return self._sorted_streams[1]

    @cached_property
    def _sorted_streams(self) -> tuple[dict[str, View], dict[str, str]]:
        return views_of(self.folder, self.manifest, self._masks, self._sync_within_frames)

    @cached_property
    def duration_s(self) -> float:
        """A take that was interrupted lasts until its closing burst or, without one, its last frame."""
        cue_s, stop_s = self.manifest.cue_s, self.manifest.stop_s
        if cue_s is None or stop_s is not None or self.status == "recording":
            return max(0.0, (stop_s or 0) - (cue_s or 0))
        filmed_s = max((float(view.times_s[-1]) for view in self.views.values()), default=0.0)
        return max(0.0, min([filmed_s, *self.events("recovered"), *self.events("closing_burst")]))

    def events(self, event: str) -> list[float]:
        """When an event of `events.csv` happened, such as "mark"."""
        return [time_s for time_s, row in self._timed_rows(EVENTS_FILE) if row["event"] == event]

    def _timed_rows(self, table: str) -> Iterator[tuple[float, dict[str, str]]]:
        for row in csv.DictReader(io.StringIO(unchanged_text(self.folder / table), newline="")):
            yield float(row["time_s"]) - (self.manifest.cue_s or 0), row

    @property
    def cuts(self) -> list[Span]:
        """The spans that someone has cut, in which every view is black."""
        return self._masks.cuts.get(self.manifest.take_id, [])

    def is_cut(self, start_s: float, end_s: float) -> bool:
        return any(start_s < cut_end_s and cut_start_s < end_s for cut_start_s, cut_end_s in self.cuts)

    def shows_burst(self, start_s: float, end_s: float) -> bool:
        """Whether the LED flashes in this span, as it does where a protocol asks for bursts in mid-take."""
        first, stop = np.searchsorted(self._flashes_s, [start_s - _LONGEST_FLASH_S, end_s])
        return bool(first < stop)

    @cached_property
    def _flashes_s(self) -> Floats:
        return np.array([time_s for time_s, _ in self._timed_rows(FLASHES_FILE) if 0 < time_s < self.duration_s])

    @property
    def is_labelled(self) -> bool:
        """Errors alone do not make it so."""
        return bool(self.labels and self.labels.gestures)

    @cached_property
    def labels(self) -> Labels | None:
        return read_labels(self.root, self.manifest.take_id)

    def answers(self, with_free_text: bool = False) -> dict[str, float | str]:
        """Those about it, its session and its participant, as "form.question", or "form.question.rater"."""
        stored = [*read_answers(self.root, self.participant), *read_answers(self.root, self.manifest.take_id)]
        return {
            ".".join(filter(None, [answers.form, question, answers.rater])): value
            for answers in stored
            if answers.session in (None, self.manifest.session)
            for question, value in {**answers.values, **(answers.free_text if with_free_text else {})}.items()
        }

    def forget_labels(self) -> None:
        """They are read again when they are next asked for."""
        vars(self).pop("labels", None)

    @property
    def moved(self) -> list[str]:
        """The views that have turned or zoomed since the calibration, which therefore leaves them out."""
        movements = {name: view.segments[0].stream.movement for name, view in self.views.items()}
        return [name for name, one in movements.items() if one and (one.has_turned or one.has_zoomed)]

    @property
    def calibration(self) -> dict[str, Camera]:
        """By view, for the pictures as they are given here: cropped. An endoscope's pose means nothing."""
        if self.manifest.calibration_id is None:
            return {}
        folder = self.root / "calibration" / self.manifest.calibration_id
        if not (paths := calibration_files(folder)):
            raise InputError(f"{folder} is missing, and {self.name} names it. Restore it from a backup.")
        return {
            camera.name: camera.cropped(view.mask.kept(*camera.size))
            for path in paths
            for camera in read_cameras(path)
            if (view := self.views.get(camera.name)) and camera.name not in self.moved
        }

    def frame_count(self, fps: float = DEFAULT_FPS) -> int:
        if not 0 < fps <= MAX_FPS:
            raise InputError(f"{fps} is no frame rate. Give one above 0 and up to {MAX_FPS}.")
        return max(0, math.ceil(self.duration_s * fps - 1e-6))

    def timeline(self, fps: float = DEFAULT_FPS) -> Floats:
        """The instants of the aligned export: frame n is n / fps after the cue."""
        return np.arange(self.frame_count(fps)) / fps

    def at(self, time_s: float, views: Sequence[str] | None = None, size: tuple[int, int] | None = None) -> Instant:
        """Every view, or the named ones, at one instant. `size` is width and height."""
        if not 0 <= time_s <= self.duration_s:
            raise InputError(f"{self.name} lasts from 0 to {self.duration_s:.2f} s, so it has no instant {time_s}.")
        return next(self.read(np.array([time_s]), views, size))

    def instants(
        self,
        fps: float = DEFAULT_FPS,
        start_s: float = 0.0,
        end_s: float = math.inf,
        views: Sequence[str] | None = None,
        size: tuple[int, int] | None = None,
    ) -> Iterator[Instant]:
        times_s = self.timeline(fps)
        return self.read(times_s[(times_s >= start_s) & (times_s < end_s)], views, size)

    def windows(
        self,
        frames: int = 16,
        stride: int | None = None,
        fps: float = DEFAULT_FPS,
        views: Sequence[str] | None = None,
        size: tuple[int, int] | None = None,
    ) -> Iterator[Window]:
        """A window of `frames` instants every `stride` instants; by default, end to end."""
        recent: deque[Instant] = deque(maxlen=frames)
        for count, instant in enumerate(self.instants(fps, views=views, size=size), start=1):
            recent.append(instant)
            if count >= frames and (count - frames) % (stride or frames) == 0:
                yield Window(list(recent))

    def read(
        self, times_s: Floats, views: Sequence[str] | None = None, size: tuple[int, int] | None = None
    ) -> Iterator[Instant]:
        """Any instants, in any order. The next few are decoded while the caller works."""
        chosen = [self.view(name) for name in listed(views) or self.views]
        names, found = [view.name for view in chosen], [view.nearest(times_s) for view in chosen]
        batch = max(1, _BATCH_PIXELS // max((view.size[0] * view.size[1] for view in chosen), default=1))

        def begin(first: int) -> list[Future[list[Pixels]]]:
            return [
                threads().submit(rgb_frames, view, frames[first : first + batch], size)
                for view, (frames, _) in zip(chosen, found, strict=True)
            ]

        coming = begin(0)
        for first in range(0, len(times_s), batch):
            images = [job.result() for job in coming]
            coming = begin(first + batch) if first + batch < len(times_s) else []
            for place, time_s in enumerate(times_s[first : first + batch].tolist(), start=first):
                frames = (_frame(own[place - first], time_s, place, *at) for own, at in zip(images, found, strict=True))
                instant = Instant(time_s, dict(zip(names, frames, strict=True)), None, [])
                if labels := self.labels:
                    instant = replace(instant, gesture=labels.gesture_at(time_s), errors=labels.errors_at(time_s))
                yield instant


def _frame(image: Pixels, time_s: float, place: int, numbers: Ints, residuals_s: Floats) -> Frame:
    number, residual_s = int(numbers[place]), float(residuals_s[place])
    return Frame(image, None if number == NO_FRAME else number, time_s + residual_s, residual_s)
