"""One decoded frame, and its colours."""

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
lazy import cv2  # A live source's recorder never needs it, and would pay 15 MB.

from rig.arrays import Pixels

_PLANAR_8_BIT = {f"yuv{kind}{layout}p" for kind in ("", "j") for layout in (420, 422, 444)}
_BT709, _UNSPECIFIED = 1, 2
# How many of the 255 levels the limited range keeps, in Y, U and V.
_LIMITED_SPANS = (219, 224, 224)


class Picture:
    def __init__(self, frame: av.VideoFrame, reformatter: VideoReformatter | None = None) -> None:
        """Frames of one stream convert faster if they share a `reformatter`."""
        self._frame, self._reformatter = frame, reformatter or VideoReformatter()

    @property
    def is_bt709(self) -> bool:
        """An untagged picture is taken as players take it: by its size."""
        frame = self._frame
        return frame.colorspace == _BT709 or (frame.colorspace == _UNSPECIFIED and frame.height > 576)

    @property
    def rotation_degrees(self) -> int:
        """Anticlockwise, as players are asked to turn it. Its pixels are always given as stored."""
        return self._frame.rotation

    def planes(self) -> list[Pixels]:
        """Y, U and V as stored, without a copy. The chroma planes may be smaller."""
        frame = self._frame
        if frame.format.name not in _PLANAR_8_BIT:
            frame = self._reformatter.reformat(frame, format="yuv420p", dst_color_range=ColorRange.MPEG)
        return [
            np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
            for plane in frame.planes
        ]

    def limited_planes(self) -> list[Pixels]:
        """Copies. JPEG's full range, passed on as it is, would be clipped by every player."""
        if self._frame.color_range != ColorRange.JPEG or self._frame.format.name not in _PLANAR_8_BIT:
            return [plane.copy() for plane in self.planes()]
        return [
            np.asarray(cv2.convertScaleAbs(plane, alpha=span / 255, beta=16), np.uint8)
            for plane, span in zip(self.planes(), _LIMITED_SPANS, strict=True)
        ]

    def rgb(self, width: int | None = None) -> Pixels:
        height = None if width is None else max(1, round(width * self._frame.height / self._frame.width))
        matrix = Colorspace.ITU709 if self.is_bt709 else Colorspace.ITU601
        frame = self._reformatter.reformat(
            self._frame,
            width,
            height,
            "rgb24",
            matrix,
            interpolation="AREA",
            src_color_range=self._frame.color_range,
            threads=1,
        )
        return np.asarray(frame.to_ndarray(), np.uint8)
