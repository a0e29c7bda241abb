"""Decoding CHDK's live view."""

import struct

import cv2
import numpy as np

from rig.arrays import Pixels
from rig.errors import DeviceError

_YUV8 = 0
_ASPECTS = {0: 4 / 3, 1: 16 / 9, 2: 3 / 2}
_LARGEST_SIDE_PX = 4096


def decode_live_view(data: bytes) -> Pixels:
    """RGB with square pixels."""
    try:
        major, _, aspect, _, _, descriptor_at = struct.unpack_from("<6I", data)
        kind, start, buffer_width, width, height = struct.unpack_from("<5I", data, descriptor_at)
    except struct.error as error:
        raise DeviceError("its live view is cut short. Check its cable.") from error
    if major != 2 or kind != _YUV8 or aspect not in _ASPECTS:
        raise DeviceError(
            "its live view has a format that this program does not know. Check the picture on its own screen."
        )
    row_bytes = buffer_width * 3 // 2
    fits = 4 <= width <= buffer_width <= _LARGEST_SIDE_PX and 0 < height <= _LARGEST_SIDE_PX and not buffer_width % 4
    if not start or not fits or start + height * row_bytes > len(data):
        raise DeviceError("it has no live picture just now. Check that it is in record mode.")
    # Six bytes hold four pixels: U, Y, V, Y, Y, Y. U and V are signed.
    groups = np.frombuffer(data, np.uint8, height * row_bytes, start).reshape(height, -1, 6)
    luma = groups[..., [1, 3, 4, 5]].reshape(height, -1)
    u, v = (groups[..., place].view(np.int8).repeat(4, axis=1) for place in (0, 2))
    yuv = np.dstack([luma, u, v])[:, :width].astype(np.float32)
    square = cv2.resize(yuv, (round(height * _ASPECTS[aspect]), height), interpolation=cv2.INTER_AREA)
    rgb = square @ np.array([[1, 1, 1], [0, -0.344, 1.772], [1.402, -0.714, 0]], np.float32)
    return np.asarray(np.clip(rgb, 0, 255), np.uint8)
