"""Pictures for the player. All views of an instant travel in one reply, so that they cannot drift apart."""

import json
import threading
from collections.abc import Sequence

import cv2
import numpy as np

from rig.arrays import Pixels
from rig.dataset import Take, View
from rig.dataset.decoding import rgb_frames, threads
from rig.dataset.view import NO_FRAME
from rig.errors import InputError, RigError
from rig.player.description import Document, quarter_turns

_JPEG_QUALITY = 88
# A second request for the same view would open a second decoder, and seek.
_decoding = threading.Lock()


def bundle(header: Document, pictures: Sequence[bytes]) -> bytes:
    """A line of JSON that gives each picture's length, and then the pictures."""
    return json.dumps(header | {"lengths": list(map(len, pictures))}).encode() + b"\n" + b"".join(pictures)


def jpeg_of(rgb: Pixels) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def instant_bundle(take: Take, frame: int, fps: float, widths_px: Sequence[int]) -> bytes:
    if not 0 <= frame < take.frame_count(fps) or len(widths_px) != len(take.views):
        raise InputError("The take has changed, or has no such frame. Load the page again.")
    with _decoding:
        jobs = [
            threads().submit(_picture, view, frame / fps, width_px)
            for view, width_px in zip(take.views.values(), widths_px, strict=True)
        ]
        facts, pictures = zip(*(job.result() for job in jobs), strict=True)
    return bundle({"frame": frame, "views": facts}, pictures)


def _picture(view: View, time_s: float, width_px: int) -> tuple[Document, bytes]:
    """One view that cannot be read does not hide the others."""
    turns = quarter_turns(view)
    scale = min(1, max(16, width_px) / view.size[turns % 2])
    size = max(1, round(view.size[0] * scale)), max(1, round(view.size[1] * scale))
    try:
        frames, residuals_s = view.nearest(np.array([time_s]))
        if frames[0] == NO_FRAME:
            return {"problem": "No picture here"}, b""
        (rgb,) = rgb_frames(view, frames, size, may_step_back=True)
    except RigError as error:
        return {"problem": str(error)}, b""
    facts: Document = {"source_frame": int(frames[0]), "residual_s": float(residuals_s[0])}
    return facts, jpeg_of(np.ascontiguousarray(np.rot90(rgb, turns)))
