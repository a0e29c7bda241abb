"""A file's sound as samples."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import av
import numpy as np

from rig.arrays import Floats
from rig.media.clip import open_video

# Converting many packets in one call spares the interpreter.
_PACKETS_PER_BLOCK = 512


def mono_blocks(path: Path, rate_hz: int) -> Iterator[tuple[float, Floats]]:
    """The first sound track in blocks of some seconds, each with the timestamp of its first sample."""
    with open_video(path) as (container, video):
        video.discard = av.stream.Discard.all
        resampler = av.AudioResampler("flt", "mono", rate_hz)
        for frames in batched(container.decode(audio=0), _PACKETS_PER_BLOCK, strict=False):
            start_s, queue = frames[0].time or 0.0, av.AudioFifo()
            for frame in frames:
                frame.pts = None  # The queue would refuse timestamps that were rounded.
                queue.write(frame)
            for block in resampler.resample(queue.read()):
                yield start_s, np.asarray(block.to_ndarray()[0], np.float32)
