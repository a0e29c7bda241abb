"""From a view's files to masked, limited-range pictures on the take's timeline, and from those to video."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle, groupby, islice
from pathlib import Path

import cv2
import numpy as np

from rig.arrays import Ints, Pixels
from rig.dataset import View
from rig.dataset.decoding import Size, open_cursor
from rig.dataset.view import NO_FRAME
from rig.export.jobs import Paths
from rig.media.clip import Clip
from rig.media.picture import Picture
from rig.media.writer import Appearance, VideoWriter, delivery_encoding
from rig.study.disk import check_unchanged
from rig.study.manifest import IMPORTED_FROM, PIXEL_ASPECT, Stream
from rig.study.masks import Mask

BLACK = (16, 128, 128)
_PLAIN = Appearance()


@dataclass(frozen=True)
class Quality:
    crf: int = 18
    speed: str = "veryfast"

    def writer(self, path: Path, size: Size, fps: float, appearance: Appearance, threads: int) -> VideoWriter:
        encoding = delivery_encoding(appearance, self.crf, self.speed, threads)
        return VideoWriter(path, *size, Fraction(fps).limit_denominator(1001), encoding)


@dataclass(frozen=True)
class Cut:
    """Frames `first` up to `stop` of the timeline, looped from their start until there are `length`."""

    name: str
    first: int
    stop: int
    length: int


@dataclass(frozen=True)
class Shot:
    """Y, U and V at the sizes of 4:2:0."""

    planes: list[Pixels]
    appearance: Appearance = _PLAIN

    @classmethod
    def black(cls, size: Size) -> Shot:
        sizes = zip(_plane_sizes(size), BLACK, strict=True)
        return cls([np.full(own[::-1], level, np.uint8) for own, level in sizes])

    def scaled(self, size: Size) -> Shot:
        return Shot(list(map(_resized, self.planes, _plane_sizes(size), strict=True)), self.appearance)

    def fitted(self, size: Size) -> Shot:
        """With black bars, if it has another shape."""
        height, width = self.planes[0].shape
        scale = min(size[0] / width, size[1] / height)
        whole = Shot(Shot.black(size).planes, self.appearance)
        inner = self.scaled(even_size((round(width * scale), round(height * scale))))
        for target, plane in zip(whole.planes, inner.planes, strict=True):
            top, left = (np.subtract(target.shape, plane.shape) // 2).tolist()
            target[top : top + plane.shape[0], left : left + plane.shape[1]] = plane
        return whole

    @property
    def i420(self) -> Pixels:
        return np.concatenate([plane.ravel() for plane in self.planes]).reshape(-1, self.planes[0].shape[1])


def even_size(size: Size, short_side: int | None = None) -> Size:
    scale = short_side / min(size) if short_side else 1
    width, height = (max(2, 2 * (round(side * scale / 2) if short_side else side // 2)) for side in size)
    return width, height


def recipe_of_view(view: View) -> object:
    """All that decides its pictures and their times, and not where the study lies."""
    return (
        view.name,
        view.cue_s,
        [(one.stream.sha256, one.stream.sync, one.mask, *map(str, one.cuts_s)) for one in view.segments],
    )


def appearance_of(stream: Stream, clip: Clip, picture: Picture) -> Appearance:
    """A rig camera's own turn is dropped: a reader that obeyed it would no longer match the calibration."""
    pixel_aspect = Fraction(stream.settings.get(PIXEL_ASPECT, clip.pixel_aspect))
    keeps_turn = stream.role == "endoscope" or IMPORTED_FROM in stream.settings
    return Appearance(picture.is_bt709, pixel_aspect, picture.rotation_degrees * keeps_turn)


def shots(view: View, frames: Ints, size: Size) -> Iterator[Shot]:
    """Each source is decoded once, as long as `frames` only rise."""
    with ExitStack() as resources:
        segment, cursor, appearance = None, None, Appearance(view.stored_size[1] > 576)
        for frame, repeats in groupby(frames):
            if frame == NO_FRAME:
                shot = Shot(Shot.black(size).planes, appearance)
            else:
                holder, number = view.locate(int(frame))
                if cursor is None or holder is not segment:
                    resources.close()
                    segment = holder
                    check_unchanged(segment.video, segment.stream.sha256)
                    cursor = resources.enter_context(closing(open_cursor(segment)))
                picture = cursor.picture(number)
                appearance = appearance_of(holder.stream, cursor.clip, picture)
                shot = Shot(_masked(holder.mask, picture.limited_planes()), appearance)
                shot = shot.scaled(size) if holder is view.segments[0] else shot.fitted(size)
            yield from (shot for _ in repeats)


def write_cuts(
    view: View, fps: float, cuts: Sequence[Cut], size: Size, quality: Quality, paths: Paths, threads: int
) -> None:
    """The cuts must be in order and apart."""
    ticks = np.concatenate([np.arange(cut.first, cut.stop) for cut in cuts])
    source = shots(view, view.nearest(ticks / fps)[0], size)
    for cut in cuts:
        own: Iterator[Shot] = islice(source, cut.stop - cut.first)
        if cut.length > cut.stop - cut.first:
            own = islice(cycle(own), cut.length)
        first = next(own)
        with quality.writer(paths[cut.name], size, fps, first.appearance, threads) as writer:
            writer.write(first.i420)
            for shot in own:
                writer.write(shot.i420)


def _masked(mask: Mask, planes: list[Pixels]) -> list[Pixels]:
    height, width = planes[0].shape
    left, top, wide, high = mask.kept(width, height)
    kept = []
    for plane, black, shrink in zip(planes, BLACK, (1, 2, 2), strict=True):
        plane = mask.covered(_resized(plane, (-(-width // shrink), -(-height // shrink))), black)
        x, y = left // shrink, top // shrink
        kept.append(plane[y : y + high // 2 * 2 // shrink, x : x + wide // 2 * 2 // shrink])
    return kept


def _plane_sizes(size: Size) -> list[Size]:
    return [size, *[(size[0] // 2, size[1] // 2)] * 2]


def _resized(plane: Pixels, size: Size) -> Pixels:
    if plane.shape[::-1] == size:
        return plane
    # Averaging areas by an odd factor is slow, so halve exactly and interpolate the rest.
    while plane.shape[1] >= 2 * size[0] and plane.shape[0] >= 2 * size[1] and not (plane.shape[0] | plane.shape[1]) & 1:
        plane = np.asarray(cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    is_near = plane.shape[1] < 2 * size[0] and plane.shape[0] <= 2 * size[1]
    return np.asarray(cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR if is_near else cv2.INTER_AREA), np.uint8)
