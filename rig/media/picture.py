"""One decoded frame, and its colours."""

import threading
from functools import cached_property
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
lazy import cv2  # A live source's recorder never needs it, and would pay 15 MB.

from rig.arrays import Pixels

_PLANAR_8_BIT = {f"yuv{kind}{layout}p" for kind in ("", "j") for layout in (420, 422, 444)}
_BT709, _UNSPECIFIED = 1, 2
_BT2020_PRIMARIES, _HDR_TRANSFERS = 9, (16, 18)
# Its colour table takes seconds to make, so each thread keeps one.
_tone_mapping = threading.local()
_TO_BT709: dict[str, Any] = {
    "format": "yuv444p",
    "dst_colorspace": Colorspace.ITU709,
    "dst_color_range": ColorRange.MPEG,
}
# How many of the 255 levels the limited range keeps, in Y, U and V.
_LIMITED_SPANS = (219, 224, 224)


class Picture:
    def __init__(self, frame: av.VideoFrame, reformatter: VideoReformatter | None = None) -> None:
        """Frames of one stream convert faster if they share a `reformatter`."""
        self._frame, self._reformatter = frame, reformatter or VideoReformatter()

    @property
    def is_bt709(self) -> bool:
        """An untagged picture is taken as players take it: by its size."""
        frame = self._standard
        return frame.colorspace == _BT709 or (frame.colorspace == _UNSPECIFIED and frame.height > 576)

    @cached_property
    def _standard(self) -> av.VideoFrame:
        """In colours that every player shows rightly: HDR, wide gamuts and RGB become BT.709."""
        frame = self._frame
        if frame.color_trc in _HDR_TRANSFERS or frame.color_primaries == _BT2020_PRIMARIES:
            reformatter: VideoReformatter = vars(_tone_mapping).setdefault("reformatter", VideoReformatter())
            return reformatter.reformat(frame, **_TO_BT709, dst_color_trc=_BT709, dst_color_primaries=_BT709)
        if frame.format.is_rgb or frame.format.has_palette:
            return VideoReformatter().reformat(frame, **_TO_BT709)
        return frame

    @property
    def rotation_degrees(self) -> int:
        """Anticlockwise, as players are asked to turn it. Its pixels are always given as stored."""
        return self._frame.rotation

    @property
    def is_interlaced(self) -> bool:
        return self._frame.interlaced_frame

    def planes(self) -> list[Pixels]:
        """Y, U and V as stored, without a copy. The chroma planes may be smaller."""
        return self._planes_of(self._frame)

    def limited_planes(self) -> list[Pixels]:
        """Copies, in standard colours. JPEG's full range, passed on as it is, would be clipped by every player."""
        frame = self._standard
        if frame.color_range != ColorRange.JPEG or frame.format.name not in _PLANAR_8_BIT:
            return [plane.copy() for plane in self._planes_of(frame)]
        return [
            np.asarray(cv2.convertScaleAbs(plane, alpha=span / 255, beta=16), np.uint8)
            for plane, span in zip(self._planes_of(frame), _LIMITED_SPANS, strict=True)
        ]

    def i420(self, width: int, height: int) -> Pixels:
        """In standard colours and limited range, as `VideoWriter` takes it."""
        frame = self._standard
        ranges: dict[str, Any] = {"src_color_range": frame.color_range, "dst_color_range": ColorRange.MPEG}
        return np.asarray(self._reformatter.reformat(frame, width, height, "yuv420p", **ranges).to_ndarray(), np.uint8)

    def rgb(self, width: int | None = None) -> Pixels:
        source = self._standard
        height = None if width is None else max(1, round(width * source.height / source.width))
        matrix = Colorspace.ITU709 if self.is_bt709 else Colorspace.ITU601
        frame = self._reformatter.reformat(
            source, width, height, "rgb24", matrix, interpolation="AREA", src_color_range=source.color_range, threads=1
        )
        return np.asarray(frame.to_ndarray(), np.uint8)

    def _planes_of(self, frame: av.VideoFrame) -> list[Pixels]:
        if frame.format.name not in _PLANAR_8_BIT:
            frame = self._reformatter.reformat(frame, format="yuv420p", dst_color_range=ColorRange.MPEG)
        return [
            np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
            for plane in frame.planes
        ]
