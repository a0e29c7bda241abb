"""Copying video into a new container without decoding it."""

from pathlib import Path

import av

from rig.errors import MediaError
from rig.media.clip import Clip, open_video

_FORMATS = {".mov": "mov", ".mp4": "mp4", ".mkv": "matroska", ".avi": "avi"}
VIDEO_SUFFIXES = tuple(_FORMATS)


def copy_video_only(source: Path, target: Path, suffix: str, keep_audio: bool = False) -> None:
    """Leaves out dates and tags. `suffix` names the container, since `target` may be a temporary name."""
    with open_video(source) as (container, stream):
        keep_timescale = {"video_track_timescale": str(round(1 / stream.time_base))} if stream.time_base else {}
        options = keep_timescale if suffix in (".mov", ".mp4") else {}
        try:
            with av.open(str(target.absolute()), "w", _FORMATS[suffix], container_options=options) as output:
                kept = [stream, *(container.streams.audio if keep_audio else ())]
                copies = {one.index: output.add_stream_from_template(one, opaque=True) for one in kept}
                copies[stream.index].time_base = stream.time_base
                for packet in container.demux(*kept):
                    if packet.size and not packet.is_corrupt:
                        packet.stream = copies[packet.stream.index]
                        output.mux(packet)
        except ValueError as error:
            raise MediaError(
                f"{source.name} cannot be copied as it is ({error}). Convert it to H.264 in MP4."
            ) from error
        except OSError as error:
            raise MediaError(f"{target.name} cannot be written: {error.strerror}. Free space on the disk.") from error


def decodes_in_full(path: Path) -> bool:
    try:
        expected = len(Clip.open(path))
        with open_video(path) as (container, stream):
            stream.codec_context.options = {"err_detect": "explode"}
            return sum(not frame.is_corrupt for frame in container.decode(stream)) == expected
    except MediaError:
        return False
