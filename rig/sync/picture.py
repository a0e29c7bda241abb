"""One picture of a take's sync: where each view saw the LED, and its brightness over the fitted code."""

import textwrap
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from rig.arrays import Floats, Pixels
from rig.errors import MediaError
from rig.media.clip import Clip
from rig.sync.engine import camera_name
from rig.sync.evidence import Glimpse
from rig.sync.verdict import ClipSync

# Blacks out what must not be shown of a clip's picture.
Cover = Callable[[Path, Pixels], Pixels]

_ROW_PX, _TITLE_PX, _VIEW_PX, _PLOT_PX, _GAP_PX = 150, 30, 200, 520, 12
_PAPER = (255, 255, 255)
_INK = (30, 30, 30)
_FAINT = (225, 225, 225)
_CODE = (170, 170, 170)
_DOT = (0, 100, 200)
_VERDICT_COLOURS = {"pass": (0, 125, 60), "coarse": (190, 110, 0), "fail": (200, 30, 30)}
_WIDTH_PX = 2 * (_VIEW_PX + _PLOT_PX) + 5 * _GAP_PX


def draw_take(clips: list[ClipSync], cover: Cover = lambda _, rgb: rgb) -> bytes:
    """A PNG, with a row per clip: its first burst on the left and its last on the right."""
    legend = np.full((_TITLE_PX, _WIDTH_PX, 3), _PAPER, np.uint8)
    _write(
        legend,
        "Dots: the LED's measured brightness in each frame. Line: what the fitted code predicts.",
        _GAP_PX,
        20,
        _INK,
    )
    page = np.vstack([*(_row(clip, cover) for clip in clips), legend])
    return cv2.imencode(".png", page[..., ::-1])[1].tobytes()


def _row(clip: ClipSync, cover: Cover) -> Pixels:
    row = np.full((_TITLE_PX + _ROW_PX + _GAP_PX, _WIDTH_PX, 3), _PAPER, np.uint8)
    figures = [f"offset {clip.offset_s:.5f} s, bound {clip.error_bound_s * 1e3:.2f} ms"] if clip.error_bound_s else []
    figures += [f"drift {clip.drift_ppm:+.1f} ppm"] if clip.rate else []
    title = f"{clip.verdict.upper()}  {camera_name(clip.path)}  {', '.join(figures)}  {clip.reason or ''}"
    _write(row, textwrap.shorten(title, 175), _GAP_PX, 21, _VERDICT_COLOURS[clip.verdict])
    body = row[_TITLE_PX : _TITLE_PX + _ROW_PX]
    shown: list[Glimpse | None] = [*clip.glimpses[:1], *clip.glimpses[1:][-1:]]
    for place, glimpse in enumerate(shown or [None]):
        left = _GAP_PX + place * (_VIEW_PX + _PLOT_PX + 2 * _GAP_PX)
        _draw_view(body[:, left : left + _VIEW_PX], clip, glimpse, cover)
        if glimpse:
            left += _VIEW_PX + _GAP_PX
            body[:, left : left + _PLOT_PX] = _plot(glimpse)
    return row


def _draw_view(target: Pixels, clip: ClipSync, glimpse: Glimpse | None, cover: Cover) -> None:
    try:
        video = Clip.open(clip.path)
        scale = min(_VIEW_PX / video.width, _ROW_PX / video.height)
        whole = cover(clip.path, video.picture(glimpse.lit_frame if glimpse else 0).rgb())
        view = cv2.resize(whole, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)[:_ROW_PX, :_VIEW_PX].copy()
    except MediaError:
        return
    if glimpse:
        centre = [round(part * scale) for part in glimpse.position_px]
        for colour, thickness in ((_INK, 4), ((255, 230, 0), 2)):
            cv2.circle(view, centre, 11, colour, thickness, cv2.LINE_AA)
    target[: view.shape[0], : view.shape[1]] = view


def _plot(glimpse: Glimpse) -> Pixels:
    plot = np.full((_ROW_PX, _PLOT_PX, 3), _PAPER, np.uint8)
    start_s, length_s = glimpse.times_s[0], float(np.ptp(glimpse.times_s))

    def points(levels: Floats) -> list[list[int]]:
        x = 6 + (glimpse.times_s - start_s) / length_s * (_PLOT_PX - 12)
        return list(
            np.column_stack([x, np.interp(levels, [-0.1, 1.1], [_ROW_PX - 18, 2])]).round().astype(int).tolist()
        )

    cv2.rectangle(plot, (0, 0), (_PLOT_PX - 1, _ROW_PX - 17), _FAINT)
    cv2.polylines(plot, [np.array(points(glimpse.expected), np.int32)], False, _CODE, 1, cv2.LINE_AA)
    for point in points(glimpse.brightness):
        cv2.circle(plot, point, 2, _DOT, -1, cv2.LINE_AA)
    _write(plot, f"{start_s:.2f} s", 0, _ROW_PX - 3, _INK, 0.4)
    _write(plot, f"+{length_s:.2f} s", _PLOT_PX - 52, _ROW_PX - 3, _INK, 0.4)
    return plot


def _write(image: Pixels, text: str, x: int, y: int, colour: tuple[int, int, int], size: float = 0.5) -> None:
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)
