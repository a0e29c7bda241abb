"""The scene that every view renders: a draped bench, a tissue pad, gloved hands, instruments and the LED."""

from functools import cache, cached_property

import cv2
import numpy as np

from calibration.boards import DEFAULT_SPEC, Board
from rig.arrays import Floats, Pixels
from rig.sim.board import BoardPainter, Pose
from rig.sim.optics import Optics

LED_MM = np.array([[62.0, 72.0, 2.0]])
_LED_RADIUS_MM = 3.5
_LED_COLOUR = np.array([1.0, 0.16, 0.1], np.float32)
_PAD_HALF_MM, _PAD_HEIGHT_MM = (68, 44), 14
_TEXELS_PER_MM, _BENCH_HALF_MM = 1.5, 420
_GLOVE, _GOWN, _STEEL = (122, 158, 222), (70, 132, 150), (196, 202, 208)
GAMMA = 2.2


def _mottle(random: np.random.Generator, cells: int, side: int) -> Floats:
    return np.asarray(
        cv2.resize(random.normal(size=(cells, cells)).astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC),
        np.float32,
    )[..., None]


def _texel(x_mm: float, y_mm: float) -> tuple[int, int]:
    return round((x_mm + _BENCH_HALF_MM) * _TEXELS_PER_MM), round((y_mm + _BENCH_HALF_MM) * _TEXELS_PER_MM)


@cache
def _textures() -> tuple[Pixels, Pixels]:
    """The bench top and the tissue, as seen from straight above."""
    random, side = np.random.default_rng(0), _texel(_BENCH_HALF_MM, 0)[0]
    folds = 0.05 * _mottle(random, 14, side) + 0.025 * _mottle(random, 60, side) + 0.025 * _mottle(random, 420, side)
    bench = np.clip(np.array([44, 108, 100], np.float32) * (1 + folds), 0, 255).astype(np.uint8)
    cv2.rectangle(bench, _texel(-98, -62), _texel(98, 88), (28, 66, 62), -1)
    cv2.rectangle(bench, _texel(-95, -59), _texel(95, 85), (205, 208, 204), -1)
    for mark_mm in range(-85, 36, 5):  # A ruler along the board.
        cv2.line(bench, _texel(mark_mm, 80), _texel(mark_mm, 74 if mark_mm % 10 else 69), (50, 50, 55), 1, cv2.LINE_AA)
    cv2.rectangle(bench, _texel(51, 61), _texel(73, 83), (30, 30, 34), -1)  # The LED's housing.
    cv2.rectangle(bench, _texel(125, -40), _texel(215, 110), (168, 174, 180), -1)  # An instrument tray.
    cv2.rectangle(bench, _texel(131, -34), _texel(209, 104), (122, 128, 136), -1)
    for x_mm in (148, 170, 192):
        for lean_mm in (-6, 6):
            cv2.line(
                bench, _texel(x_mm + lean_mm, -15), _texel(x_mm - lean_mm / 3, 92), (222, 226, 230), 3, cv2.LINE_AA
            )
            cv2.circle(bench, _texel(x_mm + lean_mm, -21), 8, (222, 226, 230), 2, cv2.LINE_AA)
    for corner in ((-190, 20), (-180, 32)):  # Gauze.
        cv2.rectangle(bench, _texel(*corner), _texel(corner[0] + 55, corner[1] + 55), (228 + corner[1] // 2,) * 3, -1)
    grain = 0.05 * _mottle(random, 70, side) * [0.5, 1.2, 1.3] + 0.03 * _mottle(random, 380, side)
    tissue = np.clip(np.array([226, 164, 146], np.float32) * (1 + grain), 0, 255).astype(np.uint8)
    cv2.ellipse(tissue, _texel(0, 0), (58, 5), 4, 0, 360, (178, 74, 72), -1, cv2.LINE_AA)
    cv2.ellipse(tissue, _texel(0, 0), (54, 2), 4, 0, 360, (112, 28, 36), -1, cv2.LINE_AA)
    for x_mm in (-24, -8):
        cv2.line(tissue, _texel(x_mm, -8), _texel(x_mm + 1, 6), (30, 28, 60), 2, cv2.LINE_AA)
    return bench, tissue


def _still_life(view: Optics) -> Pixels:
    rays, (bench, tissue) = view.rays(), _textures()

    def hit(height_mm: float) -> Floats:
        reach = (height_mm - view.position_mm[2]) / np.minimum(rays[..., 2:], -1e-3)
        return np.asarray(view.position_mm[:2] + reach * rays[..., :2], np.float32)

    def look_up(texture: Pixels, at_mm: Floats) -> Pixels:
        texels = np.asarray((at_mm + _BENCH_HALF_MM) * _TEXELS_PER_MM, np.float32)
        return np.asarray(
            cv2.remap(texture, texels[..., 0], texels[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT),
            np.uint8,
        )

    image = look_up(bench, hit(0))
    for height_mm, shade in ((0, 0.55), (5, 0.7), (10, 0.85), (_PAD_HEIGHT_MM, 1.0)):
        at_mm = hit(height_mm)
        squares = (at_mm / np.array(_PAD_HALF_MM, np.float32)) ** 2
        on_pad = (squares * squares).sum(axis=2) < 1
        image[on_pad] = look_up(tissue, at_mm)[on_pad] * shade
    return image


def _limbs(time_s: float) -> list[tuple[Floats, Floats, float, tuple[int, int, int]]]:
    """Capsules: both ends, the radius in millimetres, and the colour."""
    limbs: list[tuple[Floats, Floats, float, tuple[int, int, int]]] = []
    for side, pace in ((1, 1.9), (-1, 1.3)):
        sway = np.array([np.sin(pace * time_s), np.cos(0.7 * pace * time_s), np.sin(1.3 * pace * time_s) ** 2])
        tip = np.array([12 * side, -2, _PAD_HEIGHT_MM + 1]) + sway * [16, 7, 10]
        grip = tip + np.array([52 * side, -48, 42]) + sway * [5, 6, 3]
        knuckles, wrist = grip + np.array([34 * side, -26, 14]), grip + np.array([52 * side, -78, 10])
        cuff = wrist + np.array([14 * side, -40, 0])
        limbs += [
            (tip, grip + np.array([22 * side, -12, 20]), 2.2, _STEEL),
            (tip, grip + np.array([12 * side, -22, 20]), 2.2, _STEEL),
            (cuff, cuff + np.array([50 * side, -130, 10]), 33, _GOWN),
            (wrist, cuff, 25, _GLOVE),
            (knuckles, wrist, 30, _GLOVE),
            (wrist + np.array([-22 * side, 22, 0]), grip + np.array([-9 * side, -6, 2]), 9.5, _GLOVE),
        ]
        for finger in (3, 2, 1, 0):
            spread = np.array([13 * side, 3, -6]) * finger
            joint = grip + np.array([14 * side, 6, 22]) + spread
            limbs += [
                (knuckles + 0.6 * spread, joint, 9.0, _GLOVE),
                (joint, grip + np.array([0, 7, 2]) + spread, 8.0, _GLOVE),
            ]
    return limbs


class Renderer:
    def __init__(self, view: Optics, seed: int) -> None:
        self.view = view
        self._background = _still_life(view)
        self._random = np.random.default_rng(seed)
        width, height = view.size
        self._grain = self._random.normal(0, 1.3, (height + 61, width)).round().astype(np.int8)
        self._field = np.zeros((height, width), np.uint8)
        cv2.circle(self._field, (width // 2, height // 2), round(0.66 * height), (255,), -1)
        (self.led_px,), (px_per_mm,) = view.project(LED_MM)
        self.led_radius_px = _LED_RADIUS_MM * px_per_mm

    def rgb(self, time_s: float, lit_share: float, is_covered: bool = False, board: Pose | None = None) -> Pixels:
        image = self._background.copy()
        self._draw_led(image, lit_share)
        if board:
            self._board_painter.paint(image, board)
        else:
            self._draw_hands(image, time_s, is_covered)
        return np.asarray(cv2.copyTo(image, self._field), np.uint8) if self.view.is_circular else image

    @cached_property
    def _board_painter(self) -> BoardPainter:
        return BoardPainter(self.view, Board.parse(DEFAULT_SPEC))

    def _draw_hands(self, image: Pixels, time_s: float, is_covered: bool) -> None:
        limbs = _limbs(time_s)
        if is_covered:
            limbs.append((LED_MM[0] + [0, 0, 6], LED_MM[0] + [70, 20, 20], 26, _GLOVE))
        pixels, px_per_mm = self.view.project(np.array([end for limb in limbs for end in limb[:2]]))
        ends = (pixels * 8).astype(int).reshape(-1, 2, 2).tolist()
        for (_, _, radius_mm, colour), (start, end), scale in zip(limbs, ends, px_per_mm[::2], strict=True):
            for width, shade in ((2.0, 0.78), (1.35, 1.0)):  # A darker rim makes it look round.
                thickness = max(1, round(width * radius_mm * scale))
                cv2.line(image, start, end, [shade * part for part in colour], thickness, cv2.LINE_8, 3)

    def i420(self, rgb: Pixels) -> Pixels:
        """With sensor noise."""
        planes, height = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), np.uint8), len(rgb)
        top = self._random.integers(61)
        cv2.add(planes[:height], self._grain[top : top + height], planes[:height], dtype=cv2.CV_8U)
        return planes

    def _draw_led(self, image: Pixels, lit_share: float) -> None:
        reach = int(3 * self.led_radius_px)
        left, top = np.maximum(self.led_px.astype(int) - reach, 0)
        region = image[top : top + 2 * reach, left : left + 2 * reach]
        rows, columns = np.ogrid[top : top + region.shape[0], left : left + region.shape[1]]
        distance = np.hypot(columns - self.led_px[0], rows - self.led_px[1]) / self.led_radius_px
        glow = (0.02 + 1.1 * lit_share) * (np.exp(-(distance**4)) + 0.04 * np.exp(-(distance**2) / 3))
        light = (region / 255) ** GAMMA + glow[..., None] * _LED_COLOUR
        region[:] = 255 * np.minimum(light, 1) ** (1 / GAMMA)
