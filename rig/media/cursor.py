"""Frames of one clip in any order, through a decoder that stays open."""

from collections.abc import Iterator
from contextlib import ExitStack

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rig.errors import MediaError
from rig.media.clip import Clip, open_video
from rig.media.picture import Picture

# Two seconds of VGA, or ten frames of HD.
_MOST_PASSED_PIXELS = 20_000_000


class Cursor:
    def __init__(self, clip: Clip) -> None:
        self.clip, self._resources = clip, ExitStack()
        self._container, self._stream = self._resources.enter_context(open_video(clip.path))
        self._stream.cctx.thread_count = 1  # Callers run one clip per core.
        self._keyframes = np.searchsorted(clip.pts, clip.keyframe_pts)
        self._reformatter = VideoReformatter()
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._held: tuple[int, av.VideoFrame] | None = None
        self._passed: dict[int, av.VideoFrame] = {}

    def picture(self, number: int, may_step_back: bool = False) -> Picture:
        """With `may_step_back`, the frames that are decoded on the way are kept for later calls."""
        if number in self._passed:
            return Picture(self._passed[number], self._reformatter)
        try:
            if self._held is None or self._must_seek(self._held[0], number):
                self._frames = self.clip.decode_from(self._container, self._stream, number, is_rewound=False)
                self._held = next(self._frames, None)
            while self._held and self._held[0] < number:
                if may_step_back:
                    self._passed[self._held[0]] = self._held[1]
                    if len(self._passed) * self.clip.width * self.clip.height > _MOST_PASSED_PIXELS:
                        del self._passed[next(iter(self._passed))]
                self._held = next(self._frames, None)
        except av.FFmpegError:
            self._held = None
        if self._held is None or self._held[0] != number:
            raise MediaError(f"{self.clip.path}: frame {number} is unreadable. Run `rig verify`.")
        return Picture(self._held[1], self._reformatter)

    def close(self) -> None:
        self._resources.close()

    def _must_seek(self, current: int, wanted: int) -> bool:
        if wanted <= current + 2 or self.clip.must_be_counted:
            return wanted < current
        return bool(np.searchsorted(self._keyframes, wanted, "right") > np.searchsorted(self._keyframes, current + 2))
