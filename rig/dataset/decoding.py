"""Decoders that stay open between requests, and the threads that share the views out over the cores."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import cv2
import numpy as np

from rig.arrays import Ints, Pixels
from rig.dataset.view import NO_FRAME, Segment, View
from rig.media.clip import Clip
from rig.media.cursor import Cursor

Size = tuple[int, int]
_MOST_IDLE = 48


class _IdleCursors:
    """One that is in use is not listed, so no two threads ever share it."""

    def __init__(self) -> None:
        self._cursors: OrderedDict[object, Cursor] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def lend(self, segment: Segment) -> Iterator[Cursor]:
        key = segment.video, segment.stream.sha256
        with self._lock:
            idle = self._cursors.pop(key, None)
        cursor = idle or open_cursor(segment)
        try:
            yield cursor
        finally:
            with self._lock:
                if self._cursors.setdefault(key, cursor) is not cursor:
                    cursor.close()
                if len(self._cursors) > _MOST_IDLE:
                    self._cursors.popitem(last=False)[1].close()

    def close(self) -> None:
        with self._lock:
            while self._cursors:
                self._cursors.popitem()[1].close()


@cache
def _of_process(_pid: int) -> tuple[_IdleCursors, ThreadPoolExecutor]:
    """A forked worker has neither its parent's threads nor file positions of its own."""
    return _IdleCursors(), ThreadPoolExecutor(os.cpu_count(), "rig-decode")


def threads() -> ThreadPoolExecutor:
    return _of_process(os.getpid())[1]


def close_decoders() -> None:
    """An open file keeps its data on the disk even after an erasure, and on Windows cannot be deleted at all."""
    _of_process(os.getpid())[0].close()


def open_cursor(segment: Segment) -> Cursor:
    return Cursor(Clip.open(segment.video, segment.pts_s))


def rgb_frames(view: View, frames: Ints, size: Size | None, may_step_back: bool = False) -> list[Pixels]:
    """Masked, and black where there is no frame."""
    size, images = size or view.size, []
    for frame in frames.tolist():
        if frame == NO_FRAME:
            images.append(np.zeros((size[1], size[0], 3), np.uint8))
            continue
        segment, number = view.locate(frame)
        with _of_process(os.getpid())[0].lend(segment) as cursor:
            image = segment.mask.cropped(cursor.picture(number, may_step_back).rgb())
        if image.shape[1::-1] != size:
            image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
        images.append(np.ascontiguousarray(image))
    return images
