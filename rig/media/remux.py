"""Copying video into a new container without decoding it."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, cast

import av
import numpy as np
from av.stream import Stream
from av.video.stream import VideoStream

from rig.arrays import Floats
from rig.errors import MediaError, writing_to
from rig.media.clip import Clip, open_video
from rig.media.user_data import UserDataFilter

CONTAINERS = {".mov": "mov", ".mp4": "mp4", ".mkv": "matroska", ".avi": "avi"}
VIDEO_SUFFIXES = tuple(CONTAINERS)
# Matroska keeps whole milliseconds.
_ROUNDING_S = 0.002


def copy_video_only(source: Path, target: Path, suffix: str, keep_audio: bool = False) -> None:
    """Leaves out dates and tags. `suffix` names the container, since `target` may be a temporary name."""
    with open_video(source) as (container, stream):
        kept = [stream, *(container.streams.audio if keep_audio else ())]
        write_packets(source, target, suffix, kept, container.demux(*kept))


def check_same_timestamps(source: Path, copy: Path) -> None:
    """Readers find a frame by the timestamp in its table, so a copy that shifted them would be misaligned."""
    ours_s, theirs_s = Clip.open(source).pts_s, Clip.open(copy).pts_s
    if len(ours_s) != len(theirs_s) or np.abs(ours_s - theirs_s).max() > _ROUNDING_S:
        raise MediaError(f"{source}: a copy of it would not keep its timestamps. `rig export aligned` can read it.")


def copy_retimed(source: Path, target: Path, pts_s: Floats) -> None:
    """Gives each frame a new timestamp. For video whose frames are stored in the order in which they are shown."""
    with open_video(source) as (container, stream):

        def packets() -> Iterator[av.Packet[VideoStream]]:
            whole = (packet for packet in container.demux(stream) if packet.size and not packet.is_corrupt)
            for packet, time_s in zip(whole, pts_s.tolist(), strict=False):
                packet.pts = packet.dts = round(time_s / packet.time_base)
                yield packet

        write_packets(source, target, target.suffix, [stream], packets())


def add_sound(pictures: IO[bytes], source: Path, target: Path, suffix: str) -> None:
    """Gives video that was encoded from `source` its sound back."""
    with av.open(pictures, "r") as silent, open_video(source) as (container, _):
        streams: list[Stream] = [silent.streams.video[0], container.streams.audio[0]]
        # For sound that begins before 0, as AAC's does, the muxer would move the pictures too.
        sound = (packet for packet in container.demux(streams[1]) if (packet.pts or 0) >= 0)
        packets = heapq.merge(
            silent.demux(streams[0]), sound, key=lambda packet: (packet.dts or 0) * (packet.time_base or 0)
        )
        write_packets(source, target, suffix, streams, packets)


def write_packets(
    source: Path, target: Path, suffix: str, streams: Sequence[Stream], packets: Iterable[av.Packet[Any]]
) -> None:
    """The first of `streams` is the video. The text in its stream is left out."""
    original = cast(VideoStream, streams[0])
    time_base, aspect = original.time_base, original.sample_aspect_ratio
    options = {"video_track_timescale": str(round(1 / time_base))} if time_base and suffix in (".mov", ".mp4") else {}
    try:
        with (
            writing_to(target.name, "Free space on the disk", MediaError),
            av.open(str(target.absolute()), "w", CONTAINERS[suffix], container_options=options) as output,
        ):
            copies = {one: output.add_stream_from_template(one, opaque=True) for one in streams}
            video = cast(VideoStream, copies[streams[0]])
            video.time_base = time_base
            if aspect and aspect != 1:  # It may be stated by the container alone.
                video.cctx.sample_aspect_ratio = aspect
            user_data = UserDataFilter(original.cctx.name, original.cctx.extradata)
            if video.cctx.extradata != user_data.extradata:
                video.cctx.extradata = user_data.extradata
            for packet in packets:
                if packet.size and packet.stream and not packet.is_corrupt:
                    copy = copies[packet.stream]
                    kept = _with_data(packet, user_data.packet(bytes(packet))) if copy is video else packet
                    kept.stream = copy
                    output.mux(kept)
    except ValueError as error:
        raise MediaError(f"{source.name} cannot be copied as it is ({error}). Convert it to H.264 in MP4.") from error


def _with_data(packet: av.Packet[Any], data: bytes) -> av.Packet[Any]:
    if len(data) == packet.size:
        return packet
    changed: av.Packet[Any] = av.Packet(data)
    changed.pts, changed.dts, changed.duration = packet.pts, packet.dts, packet.duration
    changed.time_base, changed.is_keyframe = packet.time_base, packet.is_keyframe
    return changed
