"""The parts of each view that must never be shown, such as a tower's patient text."""

import math
from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from rig.errors import InputError
from rig.study.base import Label, Model, read_json
from rig.study.derived import derived_lock, keep, kept_names
lazy from rig.arrays import Pixels

MASKS_FILE = "masks.json"
# Left, top, width and height.
Box = tuple[int, int, int, int]


class Mask(Model):
    """Its boxes are in the pixels of a picture of `size`, and scale to any other."""

    size: tuple[PositiveInt, PositiveInt] = (1, 1)
    crop: Box | None = None
    covers: list[Box] = []

    @model_validator(mode="after")
    def _is_within_the_picture(self) -> Self:
        for box in filter(None, [self.crop, *self.covers]):
            left, top, width, height = box
            least = 16 if box is self.crop else 1
            if (
                min(left, top) < 0
                or min(width, height) < least
                or left + width > self.size[0]
                or top + height > self.size[1]
            ):
                size = f"{self.size[0]}x{self.size[1]}"
                raise ValueError(f"the box {box} is too small or not within {size}. Give left, top, width and height")
        return self

    @property
    def is_empty(self) -> bool:
        return self.crop is None and not self.covers

    def kept(self, width: int, height: int) -> Box:
        """The crop in a picture of this size, rounded inwards to even pixels."""
        if self.crop is None:
            return 0, 0, width, height
        left, top, right, bottom = self._edges(self.crop, width, height)
        left, top = 2 * math.ceil(left / 2), 2 * math.ceil(top / 2)
        return left, top, max(2, int(right - left) // 2 * 2), max(2, int(bottom - top) // 2 * 2)

    def covered(self, image: Pixels, black: int = 0) -> Pixels:
        """In place. Boxes round outwards."""
        height, width = image.shape[:2]
        for box in self.covers:
            left, top, right, bottom = self._edges(box, width, height)
            image[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = black
        return image

    def cropped(self, image: Pixels, black: int = 0) -> Pixels:
        left, top, width, height = self.kept(image.shape[1], image.shape[0])
        return self.covered(image, black)[top : top + height, left : left + width]

    def blacked_out(self, image: Pixels, black: int = 0) -> Pixels:
        """As `cropped`, but keeping the picture's size."""
        kept, whole = self.cropped(image, black), image.copy()
        left, top, width, height = self.kept(image.shape[1], image.shape[0])
        whole[:] = black
        whole[top : top + height, left : left + width] = kept
        return whole

    def _edges(self, box: Box, width: int, height: int) -> tuple[float, float, float, float]:
        (left, top, wide, high), (own_width, own_height) = box, self.size
        return (
            left * width / own_width,
            top * height / own_height,
            (left + wide) * width / own_width,
            (top + high) * height / own_height,
        )


class Masks(Model):
    schema_version: Literal[1] = 1
    views: dict[Label, Mask] = {}

    def of(self, view: str) -> Mask:
        return self.views.get(view, Mask())


def read_masks(root: Path) -> Masks:
    if (root / MASKS_FILE).exists():
        return read_json(Masks, root / MASKS_FILE)
    if MASKS_FILE in kept_names(root):
        raise InputError(f"{root / MASKS_FILE} is missing. Restore it, or write {{}} into it and set the masks again.")
    return Masks()


def set_mask(root: Path, view: str, mask: Mask) -> None:
    with derived_lock(root):
        views = {name: one for name, one in (read_masks(root).views | {view: mask}).items() if not one.is_empty}
        keep(root, MASKS_FILE, Masks(views=views))
