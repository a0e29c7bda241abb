"""A live video input: a capture device, a network stream, or a file that is played in real time."""

import errno
import itertools
import math
import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import av
from av.video.reformatter import VideoReformatter

from rig.errors import MediaError
from rig.media.picture import Picture

LONGEST_KEYFRAME_INTERVAL_S = 12
_UNCOMPRESSED = {"rawvideo", "wrapped_avframe", "v210"}
# These carry no timestamps. FFmpeg counts their frames at 25 fps, whatever arrives.
_UNTIMED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}
_NETWORK_TIMEOUT_US = "5000000"
_NETWORK_OPTIONS = {
    # Over UDP, a lost packet gives a damaged frame and no sign of it.
    "rtsp_transport": "tcp",
    # A second stream brings voices, and RTCP reports that step the timestamps.
    "allowed_media_types": "video",
    "timeout": _NETWORK_TIMEOUT_US,
    "rw_timeout": _NETWORK_TIMEOUT_US,
    # Opening ends as soon as the picture's size is known, which may take until a keyframe.
    "analyzeduration": str(LONGEST_KEYFRAME_INTERVAL_S * 1_000_000),
    "probesize": "50000000",
    "fpsprobesize": "0",
}
# Enough to see whether a stream reorders its frames.
_FRAMES_TO_INFER_FROM = 6
_CAUSES = {
    errno.ENOSPC: "its USB bus lacks the bandwidth. Give it a USB controller of its own, or use MJPEG",
    errno.EBUSY: "another program is using it. Close that program",
    errno.EACCES: "this user may not open it. Join the group video",
    errno.ENOENT: "it is not there. Check its cable, and the source in the rig file",
    errno.ENODEV: "it was unplugged. Check its cable",
    errno.ECONNREFUSED: "it refuses the connection. Check that it is on, and the port in the rig file",
    errno.ETIMEDOUT: "it does not answer. Check that it is on, its network, and its address in the rig file",
}


@dataclass(frozen=True)
class LiveFrame:
    """`pts_s` counts from the first frame. `data` is a copy, since drivers reuse their buffers."""

    data: bytes
    pts_s: float
    is_keyframe: bool
    arrival_s: float


@dataclass(frozen=True)
class InputDevice:
    name: str
    description: str


def input_devices(driver: str) -> list[InputDevice]:
    try:
        devices = av.enumerate_input_devices(driver)
    except av.FFmpegError, ValueError:  # It has no such driver, or no devices at all.
        return []
    return [InputDevice(one.name, one.description) for one in devices if "video" in (one.media_types or ["video"])]


class LiveInput:
    """`driver` is v4l2, dshow or avfoundation, or None for a file or URL."""

    def __init__(self, source: str, driver: str | None, options: Mapping[str, str]) -> None:
        av.logging.set_level(av.logging.WARNING)  # Drivers explain their failures nowhere else.
        is_remote = "://" in source
        try:
            # As plain `options`, a size or format would also override what the device really gives.
            all_options = {**options, **(_NETWORK_OPTIONS if is_remote else {})}
            self._container = av.open(source, "r", driver, container_options=all_options)
        except av.FFmpegError as error:
            raise MediaError(_explain(error, "it cannot be opened")) from error
        except ValueError as error:
            remedy = "Use v4l2 on Linux, dshow on Windows, avfoundation on macOS"
            raise MediaError(f"this computer has no {driver} driver. {remedy}") from error
        if not self._container.streams.video or not self._container.streams.video[0].cctx.width:
            raise MediaError("it gives no video. Check the source in the rig file")
        self.stream = self._container.streams.video[0]
        self.stream.cctx.thread_count = 1
        self.codec, self.pixel_format = self.stream.cctx.name, self.stream.cctx.pix_fmt
        self.width, self.height = self.stream.cctx.width, self.stream.cctx.height
        self.is_uncompressed = self.codec in _UNCOMPRESSED
        self.frames_stand_alone = self.is_uncompressed or self.codec == "mjpeg"
        # A live stream sets its own pace. Holding it back would keep the delay of opening for the whole take.
        self._is_paced = driver is None and (not is_remote or bool(self._container.duration))
        self.is_stamped_on_arrival = not self._is_paced and self._container.format.name in _UNTIMED_FORMATS
        self._reformatter = VideoReformatter()

    def frames(self) -> Iterator[LiveFrame]:
        """From the first keyframe on, in the order of decoding."""
        first: LiveFrame | None = None
        for frame in self._timed(self._arriving()):
            first = first or (frame if frame.is_keyframe else None)
            # Frames that are shown before the first keyframe refer to pictures that never arrived.
            if first is None or (frame.pts_s < first.pts_s and not self.frames_stand_alone):
                continue
            pts_s = frame.pts_s - first.pts_s
            if self._is_paced:
                time.sleep(max(0.0, first.arrival_s + pts_s - time.monotonic()))
            yield LiveFrame(
                frame.data, pts_s, frame.is_keyframe, time.monotonic() if self._is_paced else frame.arrival_s
            )

    def is_whole(self, frame: LiveFrame) -> bool:
        """A driver hands over a bad buffer as an empty packet, and a cut JPEG still decodes."""
        if self.codec == "mjpeg":
            return frame.data.startswith(b"\xff\xd8") and b"\xff\xd9" in frame.data.rstrip(b"\0")[-64:]
        return bool(frame.data)

    def decode(self, frame: LiveFrame, is_in_sequence: bool = False) -> av.VideoFrame | None:
        """Give it either keyframes only or, with `is_in_sequence`, every frame."""
        decoder = self.stream.cctx
        try:
            decoded = decoder.decode(av.Packet(frame.data))
            if not self.frames_stand_alone and not is_in_sequence:
                decoded += decoder.decode(None)
                decoder.flush_buffers()
        except av.FFmpegError:
            return None
        return decoded[-1] if decoded else None

    def picture(self, frame: LiveFrame, is_in_sequence: bool = False) -> Picture | None:
        decoded = self.decode(frame, is_in_sequence)
        return Picture(decoded, self._reformatter) if decoded else None

    def _arriving(self) -> Iterator[LiveFrame]:
        """A frame without a timestamp gets NaN."""
        tick_s = float(self.stream.time_base or 0)
        while True:
            try:
                for packet in self._container.demux(self.stream):
                    now_s = time.monotonic()
                    pts_s = float("nan") if packet.pts is None else packet.pts * tick_s
                    is_keyframe = packet.is_keyframe or self.frames_stand_alone
                    yield LiveFrame(bytes(packet), now_s if self.is_stamped_on_arrival else pts_s, is_keyframe, now_s)
                return
            except BlockingIOError:  # AVFoundation says so when no frame is ready.
                time.sleep(0.002)
            except av.FFmpegError as error:
                raise MediaError(_explain(error, "reading it failed")) from error

    def _timed(self, frames: Iterator[LiveFrame]) -> Iterator[LiveFrame]:
        """RTSP's first packet has no timestamp. If it is a keyframe, inferring one saves waiting for the next."""
        opening = list(itertools.islice(frames, 1))
        if opening and opening[0].is_keyframe and math.isnan(opening[0].pts_s):
            opening += itertools.islice(frames, _FRAMES_TO_INFER_FROM)
            steps_s = [later.pts_s - earlier.pts_s for earlier, later in itertools.pairwise(opening[1:])]
            if steps_s and all(step_s > 0 for step_s in steps_s):
                opening[0] = replace(opening[0], pts_s=opening[1].pts_s - statistics.median(steps_s))
        return (frame for frame in itertools.chain(opening, frames) if not math.isnan(frame.pts_s))


def _explain(error: av.FFmpegError, what: str) -> str:
    if isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError):
        return "it refuses the user name or password. Check them in the rig file"
    if isinstance(error, av.error.HTTPNotFoundError):
        return "it has no stream at that path. Check that it is streaming, and the path in the rig file"
    own_words = f": {str(error.log[-1]).strip()}" if error.log else ""
    return _CAUSES.get(error.errno or 0, f"{what} ({error.strerror}{own_words}). Check its cable and the rig file")
