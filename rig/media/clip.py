"""A stored video: what frames it holds, and frame-exact access to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from rig.arrays import Floats, Ints, Pixels
from rig.errors import MediaError
from rig.media.picture import Picture

# Muxers round, and some real files step backwards by a microsecond.
_SAME_INSTANT_S = 0.001
_RATE_TOLERANCE = 0.02


def as_fraction(value: av.AVRational) -> Fraction:
    """0 where FFmpeg does not know it."""
    return Fraction(value.num, value.den) if value else Fraction(0)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        # An absolute path cannot be mistaken for a protocol such as "concat:".
        with av.open(str(path.absolute())) as container:
            if not container.streams.video:
                raise MediaError(f"{path.name} holds no video. Check that it is the right file.")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise MediaError(
            f"{path.name} is unreadable as video ({error.strerror}). Copy it again from its source."
        ) from error


@dataclass(frozen=True)
class Clip:
    """Frames are numbered from 0 in display order. Those that an edit list hides do not count."""

    path: Path
    codec: str
    width: int
    height: int
    rate: Fraction
    pixel_aspect: Fraction
    has_audio: bool
    # As a trim without re-encoding leaves them.
    has_hidden_frames: bool
    has_b_frames: bool
    # The container was never closed, or lists frames that are not there.
    is_cut_short: bool
    # AVI stamps B-frames in the order of decoding, and a bare stream stamps nothing. Such frames can only be counted.
    must_be_counted: bool
    time_base: Fraction
    pts: Ints
    keyframe_pts: Ints

    @classmethod
    def open(cls, path: Path, known_pts_s: Floats | None = None) -> Clip:
        """`known_pts_s`, from a frame table, spares reading the file through."""
        with open_video(path) as (container, stream):
            is_bare = bool(container.format.flags & av.format.Flags.no_timestamps.value)
            if is_bare:
                entries = _entries_by_count(container, stream)
            elif known_pts_s is None:
                entries = _entries_from_index(container, stream) or _entries_from_packets(container, stream)
            else:
                entries = _keyframes_from_index(container, stream)
            table = np.array(entries, np.int64).reshape(-1, 3)
            pts = np.sort(table[table[:, 2] == 0, 0])
            if known_pts_s is not None and stream.time_base:
                pts = np.round(known_pts_s / float(stream.time_base)).astype(np.int64)
            if not len(pts) or not stream.time_base or not stream.cctx:
                raise MediaError(f"{path.name} is unreadable: it has no timed frames. Copy it again.")
            return cls(
                path=path,
                codec=stream.cctx.name,
                width=stream.cctx.width,
                height=stream.cctx.height,
                rate=as_fraction(stream.average_rate or stream.guessed_rate),
                pixel_aspect=as_fraction(stream.sample_aspect_ratio) or Fraction(1),
                has_hidden_frames=bool(table[:, 2].any()),
                has_audio=bool(container.streams.audio),
                has_b_frames=bool(stream.cctx.has_b_frames),
                is_cut_short=(container.duration is None and not is_bare)
                or (known_pts_s is None and "mov" in container.format.name and len(table) < len(stream.index_entries)),
                must_be_counted=is_bare or (container.format.name == "avi" and bool(stream.cctx.has_b_frames)),
                time_base=as_fraction(stream.time_base),
                pts=pts,
                keyframe_pts=np.sort(table[table[:, 1] == 1, 0]),
            )

    def __len__(self) -> int:
        return len(self.pts)

    @property
    def pts_s(self) -> Floats:
        return self.pts * float(self.time_base)

    @property
    def period_s(self) -> float:
        """The mean step from frame to frame, leaving gaps out."""
        steps_s = np.diff(self.pts_s)
        ordinary_s = steps_s[steps_s < 1.5 * np.median(steps_s)] if len(steps_s) else steps_s
        return float(ordinary_s.mean()) if len(ordinary_s) else 1 / float(self.rate or 25)

    @property
    def true_rate(self) -> Fraction:
        """A stream may state any rate, or none."""
        is_stated_rightly = abs(float(self.rate) * self.period_s - 1) < _RATE_TOLERANCE
        return self.rate if is_stated_rightly else Fraction(round(100 / self.period_s), 100)

    @property
    def duration_s(self) -> float:
        return float((self.pts[-1] - self.pts[0]) * self.time_base) + self.period_s

    def keyframe_near(self, share: float) -> int:
        """A frame that is quick to reach, about this share of the way through."""
        keyframes = np.searchsorted(self.pts, self.keyframe_pts[self.keyframe_pts >= self.pts[0]])
        return int(min(keyframes, key=lambda number: abs(number - share * len(self)), default=0))

    def pictures(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, Picture]]:
        """Frames `start` to `stop` with their numbers. A frame that the decoder drops is left out."""
        stop = len(self) if stop is None else min(stop, len(self))
        if start >= stop:
            return
        with open_video(self.path) as (container, stream):
            stream.cctx.thread_count = 1  # Callers run one clip per core.
            for number, frame in self.decode_from(container, stream, start):
                if start <= number < stop:
                    yield number, Picture(frame)
                if number + 1 >= stop:
                    return

    def picture(self, number: int) -> Picture:
        for _, picture in self.pictures(number, number + 1):
            return picture
        raise MediaError(f"{self.path.name}: frame {number} is unreadable. Copy the file again.")

    def decode_from(
        self, container: InputContainer, stream: VideoStream, start: int, is_rewound: bool = True
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """From a frame at or before `start`."""
        if self.must_be_counted:
            if not is_rewound:
                container.seek(0)
            yield from enumerate(container.decode(stream))
            return
        keyframe = int(np.searchsorted(self.keyframe_pts, self.pts[start], "right")) - 1
        step_back = 1
        while True:
            if keyframe > 0 or step_back > 1 or not is_rewound:
                # Well before the start, except in an AVI, which refuses that.
                target = self.keyframe_pts[keyframe] if keyframe > 0 else self.pts[0] - 1 / self.time_base
                container.seek(int(max(target, 0) if container.format.name == "avi" else target), stream=stream)
            frames = self._numbered(container.decode(stream))
            first = next(frames, None)
            # Some containers seek by decode time, or only roughly, and land late.
            if keyframe <= 0 or (first is not None and first[0] <= start):
                break
            keyframe, step_back = keyframe - step_back, step_back * 2
        if first is not None:
            yield first
            yield from frames

    def _numbered(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        tolerance = int(_SAME_INSTANT_S / self.time_base)
        number = -1
        for frame in frames:
            pts = frame.pts if frame.pts is not None else frame.dts
            number += 1
            if pts is not None and (number >= len(self) or abs(int(self.pts[number]) - pts) > tolerance):
                number = int(np.searchsorted(self.pts, pts - tolerance))
            yield number, frame


def middle_picture(path: Path, width_px: int) -> Pixels:
    """A keyframe near the middle, without reading the rest."""
    with open_video(path) as (container, stream):
        container.seek((container.start_time or 0) + (container.duration or 0) // 2)
        for frame in container.decode(stream):
            return Picture(frame).rgb(width_px)
    raise MediaError(f"{path.name} is unreadable: it has no picture. Copy it again.")


def _entries_from_index(container: InputContainer, stream: VideoStream) -> list[tuple[int, bool, bool]]:
    """A whole MOV or MP4 without reordering lists its frames up front, which spares reading it."""
    index = stream.index_entries
    if "mov" not in container.format.name or not len(index) or len(index) != stream.frames:
        return []
    last = index[len(index) - 1]
    if not stream.cctx or stream.cctx.has_b_frames or last.pos + last.size > (container.size or 0):
        return []
    if index[0].timestamp != stream.start_time:
        return []
    return [(entry.timestamp, entry.is_keyframe, entry.is_discard) for entry in index]


def _keyframes_from_index(container: InputContainer, stream: VideoStream) -> list[tuple[int, bool, bool]]:
    if "matroska" in container.format.name:
        container.seek(0)  # Its index is read at the first seek.
    return [(entry.timestamp, True, False) for entry in stream.index_entries if entry.is_keyframe]


def _entries_from_packets(container: InputContainer, stream: VideoStream) -> list[tuple[int, bool, bool]]:
    entries = []
    for packet in container.demux(stream):
        pts = packet.pts if packet.pts is not None else packet.dts
        if packet.size and pts is not None and not packet.is_corrupt:
            entries.append((pts, packet.is_keyframe, packet.is_discard))
    return entries


def _entries_by_count(container: InputContainer, stream: VideoStream) -> list[tuple[int, bool, bool]]:
    """At the rate that a bare stream states, or else at FFmpeg's default."""
    step = 1 / ((as_fraction(stream.guessed_rate) or 25) * as_fraction(stream.time_base))
    packets = (packet for packet in container.demux(stream) if packet.size)
    return [(round(number * step), packet.is_keyframe, False) for number, packet in enumerate(packets)]
