"""Decoded stretches of a clip, shrunk to a size that can be searched."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np
from cv2.typing import MatLike

from rig.arrays import Floats, Pixels
from rig.errors import MediaError
from rig.media.clip import Clip
from rig.media.picture import Picture

_CELLS_PER_PICTURE = 320 * 240
MAX_FILM_FRAMES = 900
# Codec and sensor noise stay below this many grey levels in a cell.
_NOISE_LEVELS = 4
_REGIONS = (5, 4)


@dataclass(frozen=True)
class Film:
    """Y, U and V cells of consecutive frames. A chroma cell covers two luma cells each way."""

    frames: range
    planes: list[Pixels]
    cell_px: float

    @cached_property
    def luma_activity(self) -> Floats:
        return activity(self.planes[0])

    @cached_property
    def ambient(self) -> Floats:
        """How much brighter than usual most of each picture is: flicker, and changes of gain."""
        luma = self.planes[0]
        sample = luma[:, :: -(-luma.shape[1] // 15), :: -(-luma.shape[2] // 20)].reshape(len(luma), -1)
        excess = np.sort(sample - sample.mean(axis=0, dtype=np.float32), axis=1)
        return np.asarray(excess[:, excess.shape[1] // 4 : -excess.shape[1] // 4].mean(axis=1))

    def without_flicker(self) -> Film:
        """With each row as bright as it usually is. Under a rolling shutter, flicker differs from row to row."""
        luma = self.planes[0]
        levels = np.median(luma[:, :, :: -(-luma.shape[2] // 32)], axis=2, keepdims=True).astype(np.float32) + 1
        gains = np.array([cv2.blur(gain, (1, 9)) for gain in levels.mean(axis=0) / levels])
        steady = [cv2.convertScaleAbs(image * gain) for image, gain in zip(luma, gains, strict=True)]
        return Film(self.frames, [np.array(steady, np.uint8), *self.planes[1:]], self.cell_px)

    @cached_property
    def pooled(self) -> Film:
        """Larger cells, for a light that is wide and faint or does not keep still."""
        rows, columns = (max(1, side // 4) for side in self.planes[1].shape[1:])
        sizes = [(2 * columns, 2 * rows), (columns, rows), (columns, rows)]
        planes = [
            np.array([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in plane], np.uint8)
            for plane, size in zip(self.planes, sizes, strict=True)
        ]
        return Film(self.frames, planes, self.cell_px * self.planes[1].shape[2] / columns)


class FilmReader:
    """Decodes each frame once as long as requests move forward. A film is valid until the next request."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        # As the pictures that have been read say.
        self.is_interlaced = False
        # A cell of an even height has as many rows of one field of an interlaced picture as of the other.
        self._cell_px = max(1, 2 * round((clip.width * clip.height / _CELLS_PER_PICTURE) ** 0.5 / 2))
        rows, columns = (max(1, side // (2 * self._cell_px)) for side in (clip.height, clip.width))
        shapes = [(2 * rows, 2 * columns), (rows, columns), (rows, columns)]
        # Pages that are never written cost no memory.
        self._planes = [np.empty((MAX_FILM_FRAMES, *shape), np.uint8) for shape in shapes]
        self._held = range(0)
        self._pictures: Iterator[tuple[int, Picture]] = iter(())

    def read(self, frames: range) -> Film:
        frames = frames[:MAX_FILM_FRAMES]
        if frames.start not in self._held and (frames.start != self._held.stop or not self._held):
            self.close()
            self._pictures = self.clip.pictures(frames.start)
            self._held = range(frames.start, frames.start)
        elif frames.start > self._held.start:
            kept = range(frames.start, self._held.stop)
            for plane in self._planes:
                for slot in range(len(kept)):
                    plane[slot] = plane[slot + kept.start - self._held.start]
            self._held = kept
        for number in range(self._held.stop, frames.stop):
            self._decode(number, number - frames.start)
            self._held = range(frames.start, number + 1)
        return Film(frames, [plane[: len(frames)] for plane in self._planes], self._cell_px)

    @cached_property
    def changes(self) -> Floats:
        """How much each region of each picture differs from the picture before. This decodes the whole clip."""
        changes, before = np.zeros((len(self.clip), _REGIONS[0] * _REGIONS[1]), np.float32), None
        for first in range(0, len(self.clip), 128):
            film = self.read(range(first, min(first + 128, len(self.clip))))
            for number, luma in zip(film.frames, film.planes[0], strict=True):
                # In cells large enough that a codec's noise averages out and motion does not.
                size = (-(-luma.shape[1] // 4), -(-luma.shape[0] // 4))
                coarse = cv2.resize(luma, size, interpolation=cv2.INTER_AREA)
                changes[number], before = _change(coarse if before is None else before, coarse), coarse
        changes[0] = changes[1:4].max(axis=0)
        return changes

    def close(self) -> None:
        if isinstance(self._pictures, Generator):
            self._pictures.close()

    def _decode(self, number: int, slot: int) -> None:
        decoded = next(self._pictures, None)
        if decoded is None or decoded[0] != number:
            raise MediaError(f"{self.clip.path.name} is unreadable at frame {number}. Copy the file again.")
        self.is_interlaced = decoded[1].is_interlaced
        for source, plane in zip(decoded[1].planes(), self._planes, strict=True):
            rows, columns = plane.shape[1:]
            # Cropping to whole cells keeps OpenCV on its fast path.
            down, across = (max(1, have // want) for have, want in zip(source.shape, (rows, columns), strict=True))
            whole_cells = source[: rows * down, : columns * across]
            if down == 1 and self.is_interlaced:
                whole_cells = np.asarray(cv2.GaussianBlur(whole_cells, (1, 3), 0), np.uint8)
            cv2.resize(whole_cells, (columns, rows), plane[slot], interpolation=cv2.INTER_AREA)


def _change(before: MatLike, after: MatLike) -> MatLike:
    change = cv2.absdiff(after, before)
    clear = cv2.threshold(change, _NOISE_LEVELS, 0, cv2.THRESH_TOZERO)[1]
    # A trace of the noise is kept, so that only an identical picture gives zero.
    weighted = cv2.addWeighted(clear, 1, change, 0.001, 0, dtype=cv2.CV_32F)
    return cv2.resize(weighted, _REGIONS, interpolation=cv2.INTER_AREA).ravel()


def activity(plane: Pixels) -> Floats:
    """Each cell's summed change from frame to frame, with large steps capped so that steady blinking wins."""
    rows, total = plane.reshape(len(plane), -1), np.zeros(plane[0].size, np.uint16)
    for first in range(0, len(rows) - 1, 8):  # Few calls, since each hands the interpreter to another thread.
        some = rows[first : first + 9]
        steps = cast(Pixels, cv2.threshold(cv2.absdiff(some[1:], some[:-1]), 24, 0, cv2.THRESH_TRUNC)[1])
        total += steps.sum(axis=0, dtype=np.uint8)
    return total.reshape(plane.shape[1:]).astype(np.float32)
