"""All views in one picture, each with its name."""

import math
from collections.abc import Sequence

import cv2

from rig.dataset import View
from rig.dataset.decoding import Size
from rig.export.render import Shot, even_size
from rig.media.writer import Appearance


class Mosaic:
    def __init__(self, views: Sequence[View], width_px: int) -> None:
        self._names, self._across = [view.name for view in views], math.ceil(math.sqrt(len(views)))
        tile_width = min(width_px // self._across, max(view.size[0] for view in views)) // 2 * 2
        self._tile = even_size((tile_width, max(tile_width * view.size[1] // view.size[0] for view in views)))
        self.size: Size = (self._across * self._tile[0], math.ceil(len(views) / self._across) * self._tile[1])
        self.view_sizes = [even_size((tile_width, tile_width * view.size[1] // view.size[0])) for view in views]

    @property
    def boxes(self) -> list[tuple[int, int, int, int]]:
        """Each view's left, top, width and height."""
        places = (divmod(place, self._across) for place in range(len(self._names)))
        return [
            (column * self._tile[0], row * self._tile[1], *size)
            for (row, column), size in zip(places, self.view_sizes, strict=True)
        ]

    def of(self, shots: Sequence[Shot]) -> Shot:
        whole = Shot.black(self.size)
        for name, shot, size, (left, top, _, _) in zip(self._names, shots, self.view_sizes, self.boxes, strict=True):
            for target, plane, shrink in zip(whole.planes, shot.scaled(size).planes, (1, 2, 2), strict=True):
                y, x = top // shrink, left // shrink
                target[y : y + plane.shape[0], x : x + plane.shape[1]] = plane
            whole.planes[0][top : top + 20, left : left + 8 + 10 * len(name)] = 16
            cv2.putText(
                whole.planes[0], name, (left + 4, top + 15), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (235,), 1, cv2.LINE_AA
            )
        first = shots[0].appearance
        return Shot(whole.planes, first if len(shots) == 1 else Appearance(first.is_bt709))
