"""Whatever a decoder can notice of damage to a video."""

from pathlib import Path

import av

from rig.errors import MediaError
from rig.media.clip import Clip, open_video

_STRICTEST = "crccheck+bitstream+buffer+explode+careful+compliant+aggressive"


def decodes_without_fault(path: Path) -> bool:
    """Decoders hide most faults that they find, and tell of them only in a frame's flags or in their log.

    Call it from one thread at a time, since it changes FFmpeg's logging.
    """
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        expected = len(Clip.open(path))
        with open_video(path) as (container, stream), av.logging.Capture() as complaints:
            stream.cctx.options, stream.cctx.thread_count = {"err_detect": _STRICTEST}, 1
            whole = sum(not frame.is_corrupt and not frame.decode_error_flags for frame in container.decode(stream))
        return whole == expected and not complaints
    except MediaError:
        return False
    finally:
        av.logging.set_level(level)
