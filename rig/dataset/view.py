"""One view of a take: when each of its frames was exposed, and which of them shows a given instant."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import numpy as np

from rig.arrays import Flags, Floats, Ints
from rig.dataset.labels import ROUNDING_S
from rig.errors import InputError
from rig.study.disk import check_unchanged
from rig.study.manifest import CHECKSUMS_FILE, Manifest, Stream, Sync
from rig.study.masks import Mask, Masks, Span
from rig.study.store import read_checksums

NO_FRAME = -1
# Across a longer gap, the nearest frame would pass for an instant that it does not show.
_FARTHEST_PERIODS = 2.5
_USUAL_FPS = 25


@dataclass(frozen=True)
class Segment:
    """One file of a view. A recording that was reopened has several."""

    video: Path
    stream: Stream
    # When its first frame is taken to be, if nothing was measured.
    assumed_start_s: float
    mask: Mask
    # On the take clock.
    cuts_s: tuple[Span, ...] = ()

    @property
    def table(self) -> Path:
        return self.video.with_name(str(self.stream.frames_file))

    @property
    def pts_s(self) -> Floats:
        return self._times[0]

    @property
    def clock_s(self) -> Floats:
        return self._times[1]

    @property
    def cut_frames(self) -> Flags:
        """Every frame that is the nearest one to some instant in a cut."""
        clock_s = self.clock_s
        # A picture that is repeated has one time, so all its frames go together.
        own_s, reach_s = np.unique(clock_s), _FARTHEST_PERIODS / min(fps_of(self.stream), _USUAL_FPS)
        middles_s = np.concatenate([[-np.inf], (own_s[1:] + own_s[:-1]) / 2, [np.inf]])
        from_s, until_s = np.maximum(middles_s[:-1], own_s - reach_s), np.minimum(middles_s[1:], own_s + reach_s)
        is_cut = np.zeros(len(own_s), bool)
        for start_s, end_s in self.cuts_s:
            is_cut |= (until_s >= start_s - ROUNDING_S) & (from_s < end_s - ROUNDING_S)
        return is_cut[np.searchsorted(own_s, clock_s)]

    @property
    def _times(self) -> tuple[Floats, Floats]:
        return _read_times(self.table, (self.stream.sha256, self.stream.sync), self.stream.frames, self.assumed_start_s)


@dataclass(frozen=True)
class View:
    name: str
    segments: tuple[Segment, ...]
    cue_s: float

    @property
    def mask(self) -> Mask:
        return self.segments[0].mask

    @property
    def is_endoscope(self) -> bool:
        return self.segments[0].stream.role == "endoscope"

    @property
    def stored_size(self) -> tuple[int, int]:
        stream = self.segments[0].stream
        return stream.width or 0, stream.height or 0

    @property
    def size(self) -> tuple[int, int]:
        """Width and height after the crop."""
        return self.mask.kept(*self.stored_size)[2:]

    @property
    def fps(self) -> float:
        return fps_of(self.segments[0].stream)

    @property
    def times_s(self) -> Floats:
        """The middle of each frame's exposure, in seconds from the cue. Frames count on through all segments."""
        return np.concatenate([segment.clock_s - self.cue_s for segment in self.segments])

    def row_times_s(self, row_px: float) -> Floats:
        """As `times_s`, for one row of the cropped picture. NaN where the camera's readout is unknown."""
        delays_s = []
        for segment in self.segments:
            sync, height_px = segment.stream.sync, segment.stream.height or 1
            top_px = segment.mask.kept(segment.stream.width or 0, height_px)[1]
            is_known = sync.readout_s is not None and sync.row_px is not None
            delay_s = (sync.readout_s or 0) * (top_px + row_px - (sync.row_px or 0)) / height_px if is_known else np.nan
            delays_s.append(np.full(len(segment.clock_s), delay_s))
        return self.times_s + np.concatenate(delays_s)

    def nearest(self, instants_s: Floats) -> tuple[Ints, Floats]:
        """The frame for each instant, and its time less the instant. In a gap or cut, -1 and NaN."""
        clocks_s, wanted_s = [segment.clock_s for segment in self.segments], instants_s + self.cue_s
        times_s = clocks_s[0] if len(clocks_s) == 1 else np.concatenate(clocks_s)
        after = np.minimum(np.searchsorted(times_s, wanted_s), len(times_s) - 1)
        before = np.maximum(after - 1, 0)
        frames = np.where(wanted_s - times_s[before] <= times_s[after] - wanted_s, before, after)
        residuals_s = times_s[frames] - wanted_s
        is_near = np.abs(residuals_s) <= _FARTHEST_PERIODS / min(self.fps, _USUAL_FPS)
        if self.segments[0].cuts_s:
            is_near &= ~np.concatenate([segment.cut_frames for segment in self.segments])[frames]
        return np.where(is_near, frames, NO_FRAME), np.where(is_near, residuals_s, np.nan)

    def locate(self, frame: int) -> tuple[Segment, int]:
        """The file that holds a frame, and its number there."""
        for segment in self.segments[:-1]:
            if frame < (count := segment.stream.frames or 0):
                return segment, frame
            frame -= count
        return self.segments[-1], frame


def fps_of(stream: Stream) -> float:
    return float(Fraction(stream.rate or "0")) or _USUAL_FPS


def segment_of(folder: Path, take: Manifest, stream: Stream, mask: Mask, masks: Masks) -> Segment:
    """A cut that reaches the cue or the stop also takes in what was filmed beyond it."""
    cue_s, stop_s = take.cue_s or 0.0, take.stop_s or math.inf
    cuts_s = tuple(
        (
            cue_s + start_s if start_s > 0 else -math.inf,
            cue_s + end_s if cue_s + end_s < stop_s - ROUNDING_S else math.inf,
        )
        for start_s, end_s in masks.cuts.get(take.take_id, [])
    )
    return Segment(folder / str(stream.file), stream, cue_s, mask, cuts_s)


def views_of(
    folder: Path, take: Manifest, masks: Masks, sync_within_frames: float
) -> tuple[dict[str, View], dict[str, str]]:
    """The views that can be used, and why each other stream cannot."""
    views: dict[str, View] = {}
    left_out = dict(_unusable(take, masks, sync_within_frames))
    for stream in take.streams:
        name = stream.view
        if stream.name in left_out or (mask := masks.for_stream(stream)) is None:
            continue
        segment = segment_of(folder, take, stream, mask, masks)
        if stream.continues and name in views:
            views[name] = replace(views[name], segments=(*views[name].segments, segment))
        else:  # A clip that was fetched again replaces the one that was damaged in transfer.
            views[name] = View(name, (segment,), take.cue_s or 0.0)
    return views, left_out


def _unusable(take: Manifest, masks: Masks, sync_within_frames: float) -> Iterator[tuple[str, str]]:
    saved = [stream for stream in take.streams if stream.state == "saved"]
    lone = next((one for one in saved if one.role == "endoscope"), saved[0] if saved else None)
    for stream in take.streams:
        bound_frames = (stream.sync.error_bound_s or 0) * fps_of(stream)
        if stream.state == "awaited":
            yield stream.name, "its card has not been imported"
        elif stream.state != "saved":
            yield stream.name, "it has no video"
        elif masks.for_stream(stream) is None:
            yield stream.name, f"{stream.view} has a mask, but none for {stream.width}x{stream.height}; see `rig mask`"
        elif take.cue_s is None:
            yield stream.name, "the take never began"
        elif stream.sync.verdict == "fail":
            yield stream.name, "its sync failed"
        elif bound_frames > sync_within_frames:
            yield stream.name, f"its sync is only good to {bound_frames:.1f} frames"
        elif stream.sync.verdict == "unchecked" and lone and stream.view != lone.view:
            yield stream.name, "the take has no sync, so only one view is kept"


def unchanged_text(path: Path) -> str:
    """One of a take's tables."""
    return check_unchanged(path, read_checksums(path.with_name(CHECKSUMS_FILE)).get(path.name)).read_bytes().decode()


@lru_cache(maxsize=64)
def _read_times(
    table: Path, _version: tuple[str | None, Sync], frames: int | None, assumed_start_s: float
) -> tuple[Floats, Floats]:
    """Timestamps, and times on the take clock. Without sync, those are only as good as the first frame's arrival.

    The stream's hash and sync are part of the cache's key, since a take that is judged again gets a new table.
    """
    try:
        lines = unchanged_text(table).splitlines()
        header, cells = (line.split(",") for line in lines[:2])
        first = dict(zip(header, cells, strict=True))
        names = ("pts_s", "time_s") if first["time_s"] else ("pts_s", "pts_s")
        columns = [header.index(name) for name in names]
        pts_s, times_s = np.ascontiguousarray(np.loadtxt(lines, delimiter=",", skiprows=1, usecols=columns, ndmin=2).T)
        if len(pts_s) != frames:
            raise ValueError(f"it has {len(pts_s)} rows for {frames} frames")
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{table} cannot be used ({error}). Run `rig verify`, and restore it.") from error
    if not first["time_s"]:
        times_s = pts_s - pts_s[0] + float(first.get("arrival_s") or assumed_start_s)
    return pts_s, times_s
