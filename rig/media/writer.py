"""Encoding pictures into a new video file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import BinaryIO, Self, cast

import av
import numpy as np
from av.video.stream import VideoStream

from rig.arrays import Pixels

# Less search for motion, of which a bench has little. Unlike superfast, it keeps the look-ahead that halves the size.
BRISK = {"preset": "veryfast", "x264-params": "subme=1:me=dia:partitions=i8x8,i4x4"}


@dataclass(frozen=True)
class Encoding:
    codec: str = "libx264"
    pixel_format: str = "yuv420p"
    options: Mapping[str, str] = field(default_factory=dict)
    container: str | None = None
    container_options: Mapping[str, str] = field(default_factory=dict)
    time_base: Fraction | None = None
    audio_rate_hz: int | None = None
    threads: int = 1
    pixel_aspect: Fraction = Fraction(1)
    rotation_degrees: int = 0


@dataclass(frozen=True)
class Appearance:
    """How a player is to show the stored pixels."""

    is_bt709: bool = False
    pixel_aspect: Fraction = Fraction(1)
    rotation_degrees: int = 0


def delivery_encoding(appearance: Appearance, crf: int, preset: str, threads: int) -> Encoding:
    """H.264 in MP4 that any player shows as it is: limited range, and tagged so."""
    matrix = "bt709" if appearance.is_bt709 else "smpte170m"
    tags = {"color_range": "tv", "colorspace": matrix, "color_primaries": matrix, "color_trc": matrix}
    options = {"crf": str(crf), "g": "50", **(BRISK if preset == "brisk" else {"preset": preset}), **tags}
    return Encoding(
        "libx264",
        "yuv420p",
        options,
        "mp4",
        {"movflags": "faststart"},
        threads=threads,
        pixel_aspect=appearance.pixel_aspect,
        rotation_degrees=appearance.rotation_degrees,
    )


class VideoWriter:
    """Takes I420 pictures: the Y plane, then U and V at half size, as one array 1.5 pictures high."""

    def __init__(self, path: Path | BinaryIO, width: int, height: int, rate: Fraction, encoding: Encoding) -> None:
        self._container = av.open(
            str(path.absolute()) if isinstance(path, Path) else path,
            "w",
            encoding.container,
            container_options=dict(encoding.container_options),
        )
        self._rate = rate
        self._time_base = encoding.time_base or 1 / rate
        video = cast(VideoStream, self._container.add_stream(encoding.codec, rate, dict(encoding.options)))
        video.cctx.width, video.cctx.height, video.cctx.pix_fmt = width, height, encoding.pixel_format
        video.time_base = video.cctx.time_base = self._time_base
        video.cctx.thread_count = encoding.threads
        video.cctx.thread_type = "FRAME"
        if encoding.pixel_aspect != 1:
            video.cctx.sample_aspect_ratio = encoding.pixel_aspect
        if encoding.rotation_degrees:
            video.set_display_rotation(encoding.rotation_degrees)
        self._video = video
        self._source_format = "yuvj420p" if encoding.pixel_format.startswith("yuvj") else "yuv420p"
        self._audio = None
        if encoding.audio_rate_hz:
            self._audio = self._container.add_stream("pcm_s16le", encoding.audio_rate_hz, layout="mono")
        self._frames = self._samples = 0

    def write(self, i420: Pixels, pts_s: float | None = None) -> None:
        frame = av.VideoFrame.from_numpy_buffer(i420, format=self._source_format)
        frame.time_base = self._time_base
        frame.pts = round((self._frames / self._rate if pts_s is None else pts_s) / self._time_base)
        self._container.mux(self._video.encode(frame))
        self._frames += 1

    def write_audio(self, samples: np.typing.NDArray[np.int16]) -> None:
        assert self._audio is not None, "the encoding asks for no audio"
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="s16", layout="mono")
        frame.sample_rate, frame.pts = self._audio.cctx.sample_rate, self._samples
        self._container.mux(self._audio.encode(frame))
        self._samples += len(samples)

    def close(self) -> None:
        self._container.mux(self._video.encode())
        self._container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()
