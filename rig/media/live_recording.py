"""The crash-safe file that a live input is recorded into."""

from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter

from rig.media.clip import as_fraction
from rig.media.live import LiveFrame, LiveInput

# Each frame closes its cluster and goes straight to the file, so a kill loses one frame at the most.
CRASH_SAFE_MATROSKA = {"cluster_time_limit": "0", "flush_packets": "1"}
# No camera reorders frames over a longer span, so a larger step back means that its timestamps have restarted.
LONGEST_REORDERING_S = 2.0
_LIVE_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18", "g": "25"}
_MILLISECOND = Fraction(1, 1000)


class LiveRecording:
    """Compressed frames are stored as they came; uncompressed ones go through x264."""

    def __init__(self, path: Path, source: LiveInput) -> None:
        path.touch(exist_ok=False)  # FFmpeg would overwrite without a word.
        self._source = source
        options = CRASH_SAFE_MATROSKA | {"avoid_negative_ts": "disabled"}
        self._container = av.open(str(path.absolute()), "w", "matroska", container_options=options)
        self._reformatter = VideoReformatter()
        self._latest_ms = -1
        if source.is_uncompressed:
            rate = (as_fraction(source.stream.average_rate) or Fraction(25)).limit_denominator(1001)
            self._stream = self._container.add_stream("libx264", rate, _LIVE_X264)
            self._stream.cctx.width = source.width
            self._stream.cctx.height = source.height
            self._stream.cctx.pix_fmt = "yuv420p"
            self._stream.cctx.time_base = _MILLISECOND
            self._stream.cctx.color_range = ColorRange.MPEG
            self._stream.cctx.thread_count = 1
        else:
            self._stream = self._container.add_stream_from_template(source.stream, opaque=True)
        self._stream.time_base = _MILLISECOND

    def write(self, frame: LiveFrame) -> float | None:
        """The timestamp that the frame was stored with, or None if it could not be decoded."""
        pts_ms = round(frame.pts_s * 1000)
        if self._source.frames_stand_alone or self._source.is_stamped_on_arrival:
            pts_ms = max(pts_ms, self._latest_ms + 1)  # Frames can arrive together, and x264 takes no equal times.
        self._latest_ms = max(self._latest_ms, pts_ms)
        if self._source.is_uncompressed:
            if (decoded := self._source.decode(frame)) is None:
                return None
            planar = self._reformatter.reformat(decoded, format="yuv420p", dst_color_range=ColorRange.MPEG)
            planar.pts, planar.time_base, planar.pict_type = pts_ms, _MILLISECOND, PictureType.NONE
            self._container.mux(self._stream.encode(planar))
        else:
            packet = av.Packet(frame.data)
            packet.stream, packet.time_base, packet.is_keyframe = self._stream, _MILLISECOND, frame.is_keyframe
            # RTP carries no decoding times and Matroska stores none, but the muxer wants them to be in order.
            packet.pts, packet.dts = pts_ms, self._latest_ms - round(LONGEST_REORDERING_S * 1000) - 1
            self._container.mux(packet)
        return pts_ms / 1000

    def close(self) -> None:
        if self._source.is_uncompressed:
            self._container.mux(self._stream.encode())
        self._container.close()
