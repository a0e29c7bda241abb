"""The parts of each view that must never be shown, such as a tower's patient text, and the spans of takes."""

import math
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import PositiveInt, model_validator

from rig.errors import InputError
from rig.study.base import Label, Model, Text, read_json
from rig.study.derived import keep
from rig.study.home import STUDY_FILE
from rig.study.journal import lasting_mismatches
from rig.study.ledger import RESTORE_OR_ACCEPT
from rig.study.manifest import PIXEL_ASPECT, ROTATION, Stream
lazy from rig.arrays import Pixels

MASKS_FILE = "masks.json"
# Left, top, width and height.
Box = tuple[int, int, int, int]
# From and until, in seconds from the cue.
Span = tuple[float, float]


class Shape(NamedTuple):
    """Of a stored picture, and how players are asked to turn and stretch it."""

    size: tuple[int, int]
    rotation_degrees: int = 0
    pixel_aspect: str = "1"

    @classmethod
    def of(cls, stream: Stream) -> Shape:
        size, settings = (stream.width or 0, stream.height or 0), stream.settings
        return cls(size, int(settings.get(ROTATION, 0)), str(settings.get(PIXEL_ASPECT, 1)))


class Mask(Model):
    """Its boxes are in the pixels of a picture of `size`, and scale to any other of that shape."""

    size: tuple[PositiveInt, PositiveInt] = (1, 1)
    crop: Box | None = None
    covers: list[Box] = []
    rotation_degrees: int = 0
    pixel_aspect: str = "1"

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

    def fits(self, shape: Shape) -> bool:
        """Whether a picture has the shape that this mask was made for, to within a pixel."""
        (width, height), (own_width, own_height) = shape.size, self.size
        is_in_proportion = abs(width * own_height - height * own_width) <= min(width, own_width)
        return is_in_proportion and shape._replace(size=self.size) == (
            self.size,
            self.rotation_degrees,
            self.pixel_aspect,
        )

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
    """A view has a mask for each shape of picture that someone has checked. An empty one hides nothing."""

    schema_version: Literal[2] = 2
    views: dict[Label, list[Mask]] = {}
    # By take id, the spans that are black in every view.
    cuts: dict[Text, list[Span]] = {}

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, data: Any) -> Any:
        """Format 1 had one mask for each view."""
        if isinstance(data, dict) and data.get("schema_version") == 1 and isinstance(data.get("views", {}), dict):
            views = {view: [mask] for view, mask in data.get("views", {}).items()}
            return data | {"schema_version": 2, "views": views}
        return data

    def for_shape(self, view: str, shape: Shape) -> Mask | None:
        """None if the view is masked, but nobody has checked pictures of this shape."""
        if not (masks := self.views.get(view)):
            return Mask()
        fitting = [mask for mask in masks if mask.fits(shape)]
        return min(fitting, key=lambda mask: abs(mask.size[0] - shape.size[0]), default=None)

    def for_stream(self, stream: Stream) -> Mask | None:
        return self.for_shape(stream.view, Shape.of(stream))


def read_masks(root: Path) -> Masks:
    """Refuses a file that is lost or was put back, since it may hide too little."""
    may_differ = (root / MASKS_FILE).exists() and not (root / STUDY_FILE).exists()  # Updating a hand-over changes it.
    if not may_differ and (problem := lasting_mismatches(root, [MASKS_FILE]).get(MASKS_FILE)):
        raise InputError(f"{root / MASKS_FILE}: {problem}. {RESTORE_OR_ACCEPT}")
    return read_json(Masks, root / MASKS_FILE) if (root / MASKS_FILE).exists() else Masks()


def write_masks(root: Path, masks: Masks) -> None:
    """Under the lock for derived records."""
    keep(root, {MASKS_FILE: masks.to_json()})
