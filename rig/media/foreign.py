"""A recording from elsewhere, in any format and perhaps in parts, as files of which every frame can be read.

It is copied without decoding where that gives such a file. Otherwise it is encoded again.
"""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rig.errors import MediaError
from rig.media.clip import Clip, as_fraction, open_video
from rig.media.cursor import Cursor
from rig.media.excerpt import Chapters
from rig.media.picture import Picture
from rig.media.remux import VIDEO_SUFFIXES, copy_video_only
from rig.media.writer import Appearance, VideoWriter, delivery_encoding

# A longer step between two frames is a jump of the recorder's clock, and no pause.
LONGEST_GAP_S = 60
MOST_FORMATS = 50
# Recorders cut these at any byte, even in mid-picture.
_BYTE_STREAMS = {"mpegts", "mpeg", "h264", "hevc", "mpegvideo"}
_VISUALLY_LOSSLESS_CRF = 14
_TIME_BASE = Fraction(1, 90_000)


@dataclass(frozen=True)
class Stretch:
    """A part of the recording that has one format. `start_s` counts from the recording's first frame."""

    clip: Clip
    start_s: float
    pixel_aspect: Fraction


@dataclass(frozen=True)
class Stored:
    stretches: list[Stretch]
    was_encoded: bool = False
    closed_jumps: int = 0


def store_recording(parts: Sequence[Path], folder: Path, scratch: Path) -> Stored:
    """From its first whole picture on, without sound or tags. Files in `scratch` may have the sound."""
    parts = _joined(parts, scratch)
    with suppress(MediaError):
        if stretch := _copied([Clip.open(part) for part in parts], folder):
            return Stored([stretch])
    return _encoded(parts, folder)


def _joined(parts: Sequence[Path], scratch: Path) -> Sequence[Path]:
    with open_video(parts[0]) as (container, _):
        if len(parts) == 1 or container.format.name not in _BYTE_STREAMS:
            return parts
    if len({part.suffix.lower() for part in parts}) > 1:
        return parts
    with (joined := scratch / parts[0].name).open("wb") as target:
        for part in parts:
            with part.open("rb") as source:
                shutil.copyfileobj(source, target)
    return [joined]


def _copied(clips: list[Clip], folder: Path) -> Stretch | None:
    first, chapters = clips[0], Chapters(clips)
    steps_s = np.concatenate([np.diff(clip.pts_s) for clip in clips])
    if not len(first.keyframe_pts) or (steps_s <= 0).any() or (steps_s > LONGEST_GAP_S).any():
        return None
    expected = sum(map(len, clips))
    if len(clips) == 1 and first.keyframe_pts[0] <= first.pts[0]:
        suffix = first.path.suffix.lower()
        target = folder / f"copy{suffix if suffix in VIDEO_SUFFIXES else '.mkv'}"
        copy_video_only(first.path, target, target.suffix)
    elif len(set(map(_format_of, clips))) == 1 and not any(clip.has_hidden_frames for clip in clips):
        expected -= int((first.pts < first.keyframe_pts[0]).sum())
        chapters.copy(float(chapters.keyframes_s[0]), chapters.end_s, target := folder / f"copy{chapters.suffix}")
    else:
        return None
    copy = Clip.open(target)
    return Stretch(copy, 0.0, first.pixel_aspect) if len(copy) == expected and _reads_frame_for_frame(copy) else None


def _format_of(clip: Clip) -> tuple[object, ...]:
    with open_video(clip.path) as (_, stream):
        return clip.codec, clip.width, clip.height, clip.pixel_aspect, stream.cctx.extradata


def _reads_frame_for_frame(clip: Clip) -> bool:
    """From start to end, all in one size, and with the same pictures after a seek."""
    samples = dict.fromkeys(np.linspace(0, len(clip) - 1, 5).astype(int).tolist(), b"")
    with open_video(clip.path) as (container, stream):
        stream.cctx.thread_type = "AUTO"
        for expected, found in itertools.zip_longest(range(len(clip)), clip.decode_from(container, stream, 0)):
            if found is None or (found[0], found[1].width, found[1].height) != (expected, clip.width, clip.height):
                return False
            if expected in samples:
                samples[expected] = Picture(found[1]).planes()[0].tobytes()
    with closing(Cursor(clip)) as cursor:
        return all(cursor.picture(number).planes()[0].tobytes() == samples[number] for number in reversed(samples))


@dataclass(frozen=True)
class _Frame:
    picture: Picture
    time_s: float
    follows_jump: bool
    size: tuple[int, int]
    rate: Fraction
    appearance: Appearance


def _encoded(parts: Sequence[Path], folder: Path) -> Stored:
    stretches, jumps = list[Stretch](), 0
    for (size, rate, appearance), run in itertools.groupby(
        _frames(parts), lambda one: (one.size, one.rate, one.appearance)
    ):
        if len(stretches) == MOST_FORMATS:
            raise MediaError(f"{parts[0].name} changes its format over {MOST_FORMATS} times. Convert it to one size.")
        encoding = replace(delivery_encoding(appearance, _VISUALLY_LOSSLESS_CRF, "veryfast", 0), time_base=_TIME_BASE)
        first = next(run)
        with VideoWriter(path := folder / f"encoded-{len(stretches)}.mp4", size[0], size[1], rate, encoding) as writer:
            for frame in itertools.chain([first], run):
                writer.write(frame.picture.i420(*size), frame.time_s - first.time_s)
                jumps += frame.follows_jump
        stretches.append(Stretch(Clip.open(path), first.time_s, appearance.pixel_aspect))
    if not stretches:
        raise MediaError(f"{parts[0].name} holds no whole picture. Check that it plays.")
    return Stored(stretches, was_encoded=True, closed_jumps=jumps)


def _frames(parts: Sequence[Path]) -> Iterator[_Frame]:
    """On one clock that starts at 0 and always rises."""
    time_s, reformatter = None, VideoReformatter()
    for part in parts:
        with open_video(part) as (container, stream):
            stream.cctx.thread_type = "AUTO"
            rate, stated_s = as_fraction(stream.guessed_rate or stream.average_rate) or Fraction(25), None
            for frame in itertools.dropwhile(lambda frame: not frame.key_frame, _decodable(container, stream)):
                step_s = None if stated_s is None or frame.time is None else frame.time - stated_s
                is_jump = step_s is not None and not -1 < step_s <= LONGEST_GAP_S
                step_s = step_s if step_s and step_s > 1e-4 and not is_jump else float(1 / rate)
                time_s, stated_s = 0.0 if time_s is None else time_s + step_s, frame.time
                picture = Picture(frame, reformatter)
                pixel_aspect = as_fraction(stream.sample_aspect_ratio) or Fraction(1)
                appearance = Appearance(picture.is_bt709, pixel_aspect, picture.rotation_degrees)
                yield _Frame(picture, time_s, is_jump, (frame.width // 2 * 2, frame.height // 2 * 2), rate, appearance)


def _decodable(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in container.demux(stream):
        with suppress(av.FFmpegError):  # That frame is lost, and leaves a gap in the timestamps.
            yield from stream.decode(packet)
