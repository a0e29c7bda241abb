"""A live video source, and the crash-safe file that it is recorded into."""

import errno
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream

from rig.errors import MediaError
from rig.media.picture import Picture

# Each frame closes its cluster and goes straight to the file, so a kill loses one frame at the most.
CRASH_SAFE_MATROSKA = {"cluster_time_limit": "0", "flush_packets": "1"}
_UNCOMPRESSED = {"rawvideo", "wrapped_avframe", "v210"}
_LIVE_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18", "g": "25"}
_FASTEST_FPS = 240
_MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True)
class LiveFrame:
    """Times are the source's own, from its first frame. `data` is a copy: drivers reuse their buffers."""

    data: bytes
    pts_s: float
    dts_s: float
    is_keyframe: bool
    arrival_s: float


class LiveSource:
    """`driver` is v4l2, dshow or avfoundation; without one, a file or URL is played in real time."""

    def __init__(self, source: str, driver: str | None, options: Mapping[str, str]) -> None:
        av.logging.set_level(av.logging.WARNING)  # Drivers report dropped frames nowhere else.
        self._is_paced = driver is None
        quick_start = {"analyzeduration": "200000"} if "://" in source else {}
        try:
            # As plain `options`, a size or format would also override what the device really gives.
            self._container = av.open(
                source, "r", driver, container_options={**options, **quick_start}, metadata_errors="replace"
            )
        except (av.FFmpegError, ValueError) as error:
            raise MediaError(_explain(error, driver)) from error
        if not self._container.streams.video:
            raise MediaError("it gives no video. Check the source in the rig file")
        self.stream = self._container.streams.video[0]
        self.stream.codec_context.thread_count = 1
        self.codec = self.stream.codec_context.name
        self.width = self.stream.width
        self.height = self.stream.height
        self.pixel_format = self.stream.codec_context.pix_fmt
        self.fps = float(self.stream.average_rate or self.stream.guessed_rate or 0)
        # AVFoundation states no rate, but refuses one that it lacks.
        if not 0 < self.fps <= _FASTEST_FPS or (driver == "avfoundation" and "framerate" in options):
            self.fps = float(options.get("framerate", 0))
        self.is_uncompressed = self.codec in _UNCOMPRESSED
        self.frames_stand_alone = self.is_uncompressed or self.codec == "mjpeg"

    def frames(self) -> Iterator[LiveFrame]:
        tick_s = float(self.stream.time_base or 0)
        first_pts, started_s = None, 0.0
        for packet in self._packets():
            if packet.pts is None:
                continue
            if first_pts is None:
                first_pts, started_s = packet.pts, time.monotonic()
            pts_s = (packet.pts - first_pts) * tick_s
            dts_s = -1.0 if packet.dts is None else (packet.dts - first_pts) * tick_s
            dts_s = pts_s if self.frames_stand_alone else dts_s
            if self._is_paced:
                time.sleep(max(0.0, started_s + dts_s - time.monotonic()))
            yield LiveFrame(
                bytes(packet), pts_s, dts_s, packet.is_keyframe or self.frames_stand_alone, time.monotonic()
            )

    def is_whole(self, frame: LiveFrame) -> bool:
        """A driver hands over a bad buffer as an empty packet, and a cut JPEG still decodes."""
        if self.codec == "mjpeg":
            return frame.data.startswith(b"\xff\xd8") and b"\xff\xd9" in frame.data.rstrip(b"\0")[-64:]
        return bool(frame.data)

    def decode(self, keyframe: LiveFrame) -> av.VideoFrame | None:
        decoder = self.stream.codec_context
        try:
            decoded = decoder.decode(av.Packet(keyframe.data))
            if not self.frames_stand_alone:
                decoded += decoder.decode(None)
                decoder.flush_buffers()
        except av.FFmpegError:
            return None
        return decoded[0] if decoded else None

    def picture(self, keyframe: LiveFrame) -> Picture | None:
        decoded = self.decode(keyframe)
        return Picture(decoded) if decoded else None

    def _packets(self) -> Iterator["av.Packet[VideoStream]"]:
        while True:
            try:
                yield from self._container.demux(self.stream)
                return
            except BlockingIOError:  # AVFoundation says so when no frame is ready.
                time.sleep(0.002)
            except av.FFmpegError as error:
                raise MediaError(f"reading failed ({error.strerror}). Check its cable") from error


class LiveRecording:
    """Compressed frames are stored as they came; uncompressed ones go through x264."""

    def __init__(self, path: Path, source: LiveSource) -> None:
        path.touch(exist_ok=False)  # FFmpeg would overwrite without a word.
        self._source = source
        self._container = av.open(str(path.absolute()), "w", "matroska", container_options=CRASH_SAFE_MATROSKA)
        self._reformatter = VideoReformatter()
        self._last_dts_ms = -(2**62)
        if source.is_uncompressed:
            rate = Fraction(source.fps or 25).limit_denominator(1001)
            self._stream = self._container.add_stream("libx264", rate, _LIVE_X264)
            self._stream.width = source.width
            self._stream.height = source.height
            self._stream.pix_fmt = "yuv420p"
            self._stream.codec_context.time_base = _MILLISECOND
            self._stream.codec_context.color_range = ColorRange.MPEG
            self._stream.codec_context.thread_count = 1
        else:
            self._stream = self._container.add_stream_from_template(source.stream, opaque=True)
        self._stream.time_base = _MILLISECOND

    def write(self, frame: LiveFrame) -> float | None:
        """The timestamp that the frame was stored with, or None if it could not be decoded."""
        # Matroska takes equal times but no step back; x264 takes neither.
        dts_ms = self._last_dts_ms = max(round(frame.dts_s * 1000), self._last_dts_ms + self._source.is_uncompressed)
        pts_ms = max(round(frame.pts_s * 1000), dts_ms)
        if self._source.is_uncompressed:
            if (decoded := self._source.decode(frame)) is None:
                return None
            planar = self._reformatter.reformat(decoded, format="yuv420p", dst_color_range=ColorRange.MPEG)
            planar.pts, planar.time_base, planar.pict_type = pts_ms, _MILLISECOND, PictureType.NONE
            self._container.mux(self._stream.encode(planar))
        else:
            packet = av.Packet(frame.data)
            packet.stream = self._stream
            packet.time_base = _MILLISECOND
            packet.pts = pts_ms
            packet.dts = dts_ms
            packet.is_keyframe = frame.is_keyframe
            self._container.mux(packet)
        return pts_ms / 1000

    def close(self) -> None:
        if self._source.is_uncompressed:
            self._container.mux(self._stream.encode())
        self._container.close()


def _explain(error: Exception, driver: str | None) -> str:
    if isinstance(error, ValueError) and not isinstance(error, av.FFmpegError):
        return f"this computer has no {driver} driver. Use v4l2 on Linux, dshow on Windows, avfoundation on macOS"
    known = {
        errno.ENOSPC: "its USB bus lacks the bandwidth. Give it a USB controller of its own, or use MJPEG",
        errno.EBUSY: "another program is using it. Close that program",
        errno.EACCES: "this user may not open it. Join the group video",
        errno.ENOENT: "it is not there. Check its cable, and the source in the rig file",
    }
    return known.get(
        getattr(error, "errno", 0),
        f"it cannot be opened ({getattr(error, 'strerror', error)}). Check its cable and mode",
    )
