"""A stretch of a recording, which may run through several files, as one file with nothing but its pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.frame import PictureType
from av.video.stream import VideoStream

from rig.arrays import Floats
from rig.errors import MediaError
from rig.media.clip import Clip, open_video
from rig.media.remux import write_packets

# Visually lossless, for the rare excerpt that cannot begin on a keyframe.
_X264 = {"preset": "veryfast", "crf": "14", "bf": "0", "g": "30"}


@dataclass(frozen=True)
class Chapters:
    """Files that follow one another without a gap. Times count on from the first file's timestamps."""

    clips: Sequence[Clip]

    @property
    def shifts_s(self) -> Floats:
        """What is added to each file's timestamps."""
        starts_s = np.cumsum([self.clips[0].pts_s[0], *(clip.duration_s for clip in self.clips[:-1])])
        return np.asarray(starts_s - [clip.pts_s[0] for clip in self.clips])

    @property
    def end_s(self) -> float:
        return float(self.clips[0].pts_s[0]) + sum(clip.duration_s for clip in self.clips)

    @property
    def keyframes_s(self) -> Floats:
        """Those that are shown. An edit list can hide the first."""
        own = (clip.keyframe_pts[clip.keyframe_pts >= clip.pts[0]] * float(clip.time_base) for clip in self.clips)
        return np.concatenate([times_s + shift_s for times_s, shift_s in zip(own, self.shifts_s, strict=True)])

    @property
    def suffix(self) -> str:
        """Of a container that keeps this codec's timestamps, and a phone's rotation."""
        return ".mp4" if self.clips[0].codec in ("h264", "hevc") else ".mkv"

    def copy(self, keyframe_s: float, end_s: float, target: Path) -> None:
        """Without decoding. The copy's timestamps count from that keyframe."""
        with open_video(self.clips[0].path) as (_, template):
            packets = self._packets(template, keyframe_s, end_s)
            write_packets(self.clips[0].path, target, self.suffix, [template], packets)

    def encode(self, start_s: float, end_s: float, target: Path) -> None:
        """The new file's timestamps count from `start_s`."""
        first = self.clips[0]
        with av.open(str(target.absolute()), "w") as output:
            video = output.add_stream("libx264", first.rate or Fraction(25), _X264)
            video.cctx.width, video.cctx.height, video.cctx.pix_fmt = first.width, first.height, "yuv420p"
            video.time_base = video.cctx.time_base = time_base = Fraction(1, 90_000)
            for count, (time_s, frame) in enumerate(self._frames(start_s, end_s)):
                if not count:
                    _show_alike(video, frame)
                frame.pts, frame.time_base = round((time_s - start_s) / time_base), time_base
                frame.pict_type = PictureType.NONE
                output.mux(video.encode(frame))
            output.mux(video.encode())

    def _spans(self, start_s: float, end_s: float) -> Iterator[tuple[Clip, float, int, int]]:
        """Each file that has frames in this span, its shift, the first such frame and the one after the last."""
        for clip, shift_s in zip(self.clips, self.shifts_s.tolist(), strict=True):
            first, stop = np.searchsorted(clip.pts_s + shift_s, [start_s - 1e-4, end_s]).tolist()
            if first < stop:
                yield clip, shift_s, first, stop

    def _frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, av.VideoFrame]]:
        for clip, shift_s, first, stop in self._spans(start_s, end_s):
            pts_s = clip.pts_s
            with open_video(clip.path) as (container, stream):
                for number, frame in clip.decode_from(container, stream, first):
                    if number >= stop:
                        break
                    if number >= first:
                        yield float(pts_s[number]) + shift_s, frame

    def _packets(self, template: VideoStream, keyframe_s: float, end_s: float) -> Iterator[av.Packet[VideoStream]]:
        assert template.time_base
        for clip, shift_s, first, stop in self._spans(keyframe_s, end_s):
            if clip.time_base != template.time_base:
                raise MediaError(f"{clip.path.name} is not in the format of the file before it. Import it by itself.")
            shift, begun, latest = round((shift_s - keyframe_s) / clip.time_base), False, clip.pts[first]
            with open_video(clip.path) as (container, stream):
                # Early, since some containers seek only roughly.
                earlier = clip.keyframe_pts[clip.keyframe_pts < clip.pts[first]]
                if len(earlier) > 1:
                    container.seek(int(earlier[-2]), stream=stream)
                for packet in container.demux(stream):
                    pts = packet.dts if packet.pts is None else packet.pts
                    begun = begun or (pts is not None and pts >= clip.pts[first] and packet.is_keyframe)
                    if not begun or pts is None or pts < clip.pts[first]:
                        continue
                    # The last frames may be predicted from one that is shown after them.
                    if pts > latest >= clip.pts[stop - 1]:
                        break
                    latest = max(latest, pts)
                    packet.pts, packet.dts = pts + shift, None if packet.dts is None else packet.dts + shift
                    packet.stream = template
                    yield packet


def _show_alike(video: VideoStream, frame: av.VideoFrame) -> None:
    encoder = video.cctx
    encoder.colorspace, encoder.color_range = frame.colorspace, frame.color_range
    encoder.color_primaries, encoder.color_trc = frame.color_primaries, frame.color_trc
    if frame.rotation:
        video.set_display_rotation(frame.rotation)
