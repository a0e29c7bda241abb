"""One camera's pictures of the board: a video, or a folder of images."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rig.arrays import Floats, Pixels
from rig.errors import InputError, MediaError
from rig.media.clip import Clip
from rig.media.picture import Picture
from rig.sync.engine import camera_name
from rig.tables import read_table

MAX_PICTURES = 20_000
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".webp"}
# Often enough to follow a hand-held board from one picture to the next.
_PICTURES_PER_S = 6


@dataclass(frozen=True)
class Video:
    name: str
    clip: Clip
    times_s: Floats
    is_synchronised: bool
    stride: int

    def pictures(self) -> Iterator[Pixels]:
        for number, picture in self.clip.pictures():
            if number % self.stride == 0:
                yield _as_shown(picture)

    def picture(self, place: int) -> Pixels:
        return _as_shown(self.clip.picture(place * self.stride)).copy()


def _as_shown(picture: Picture) -> Pixels:
    """Turned as its file asks, since that is how OpenCV gives it to the tools that will use the calibration."""
    return np.ascontiguousarray(np.rot90(picture.planes()[0], round(picture.rotation_degrees / 90)))


@dataclass(frozen=True)
class Images:
    name: str
    paths: list[Path]
    times_s: Floats
    is_synchronised = False

    def pictures(self) -> Iterator[Pixels]:
        return map(self.picture, range(len(self.paths)))

    def picture(self, place: int) -> Pixels:
        # As stored: a turn that depends on how the camera was held would mix two geometries.
        flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
        data = np.fromfile(self.paths[place], np.uint8)
        if not len(data) or (grey := cv2.imdecode(data, flags)) is None:
            raise InputError(f"{self.paths[place]} is unreadable as an image. Copy it again.")
        return np.asarray(grey, np.uint8)


def open_inputs(paths: Sequence[Path]) -> list[Video] | list[Images]:
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(f"{absent[0]} does not exist. Check the path.")
    if len({path.is_dir() for path in paths}) > 1:
        raise InputError("Videos and image folders cannot be matched in time. Give only one kind.")
    sources = _image_folders(paths) if paths[0].is_dir() else list(map(_video, paths))
    if len({source.name.casefold() for source in sources}) < len(sources):
        raise InputError("Two inputs have the same name, and cameras go by name. Rename one.")
    for source in sources:
        if not 0 < len(source.times_s) <= MAX_PICTURES:
            raise InputError(f"{source.name} has {len(source.times_s)} pictures to search. Give 1 to {MAX_PICTURES:,}.")
    if len({source.is_synchronised for source in sources}) > 1:
        raise InputError("Only some of the videos have measured frame times beside them. Sync all of them, or none.")
    return sources


def _video(path: Path) -> Video:
    try:
        clip = Clip.open(path)
    except MediaError as error:
        raise InputError(str(error)) from error
    table = path.with_name(f"{path.stem.removesuffix('_video')}_frames.csv")
    rows = read_table(table, ["time_s"]) if table.exists() else []
    is_measured = len(rows) == len(clip) and all(row.cells["time_s"] for row in rows)
    times_s = np.array([row.number("time_s") for row in rows]) if is_measured else clip.pts_s - clip.pts_s[0]
    stride = max(1, round(float(clip.rate) / _PICTURES_PER_S))
    return Video(camera_name(path), clip, times_s[::stride], is_measured, stride)


def _image_folders(folders: Sequence[Path]) -> list[Images]:
    """Pictures go together by their place in natural order or, where some are missing, by their numbers."""
    listings = [
        sorted(
            (path for path in folder.iterdir() if path.suffix.lower() in _IMAGE_SUFFIXES and path.name[0] != "."),
            key=_natural,
        )
        for folder in folders
    ]
    numbers = [[int(re.findall(r"\d+", f"0 {path.stem}")[-1]) for path in paths] for paths in listings]
    are_numbered = all(own == sorted(set(own)) for own in numbers)
    # Files that each camera numbered for itself run without a gap, or hardly overlap.
    has_gaps = any(own and own[-1] - own[0] >= len(own) for own in numbers)
    overlap = len(set(numbers[0]).intersection(*numbers)) / max(1, min(map(len, numbers)))
    is_uneven = len(set(map(len, listings))) > 1
    if not (are_numbered and overlap >= 0.5 and (is_uneven or has_gaps)):
        if is_uneven and all(listings):
            counts = ", ".join(f"{folder.name} {len(paths)}" for folder, paths in zip(folders, listings, strict=True))
            raise InputError(
                f"The folders hold different numbers of images ({counts}). Give those of one moment one number."
            )
        numbers = [list(range(len(paths))) for paths in listings]
    return [
        Images(folder.resolve().name, paths, np.array(own, float))
        for folder, paths, own in zip(folders, listings, numbers, strict=True)
    ]


def _natural(path: Path) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", path.stem.casefold())]
