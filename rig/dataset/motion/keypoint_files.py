"""DeepLabCut's and SLEAP's CSV files, read a block at a time so that their length costs no memory."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from rig.arrays import Floats, Ints
from rig.errors import InputError

MAX_KEYPOINTS = 1000
_ROWS_AT_ONCE = 200
_FORMATS = "Give DeepLabCut's CSV (save_as_csv=True), or SLEAP's analysis CSV."


@dataclass(frozen=True)
class KeypointFile:
    path: Path
    # By keypoint, the columns of x, y and the confidence; the last may be absent.
    columns: dict[str, list[int]]
    frame_column: int
    header_rows: int
    separator: str

    @classmethod
    def open(cls, path: Path) -> KeypointFile:
        with _opened(path) as file:
            head = list(islice(file, 4))
        separator = max(",;\t", key="".join(head[:1]).count)
        rows = [[cell.strip() for cell in row] for row in csv.reader(head, delimiter=separator) if row]
        firsts = [row[0].lower() for row in rows]
        if "coords" in firsts and "bodyparts" in firsts:
            naming = [row for first, row in zip(firsts, rows, strict=True) if first in ("individuals", "bodyparts")]
            names = ["_".join(parts) for parts in zip(*naming, strict=False)]
            headings = list(zip(names, rows[firsts.index("coords")], strict=False))
            frame_column, header_rows = 0, firsts.index("coords") + 1
        elif rows and "frame_idx" in rows[0]:
            headings = [cell.rpartition(".")[::2] for cell in rows[0]]
            frame_column, header_rows = rows[0].index("frame_idx"), 1
        else:
            raise InputError(f"{path} is no file of keypoints. {_FORMATS}")
        places = {(name, part.replace("likelihood", "score")): place for place, (name, part) in enumerate(headings)}
        columns = {
            name: [places[name, part] for part in ("x", "y", "score") if (name, part) in places]
            for name, part in places
            if part == "x" and (name, "y") in places
        }
        if not 0 < len(columns) <= MAX_KEYPOINTS:
            raise InputError(f"{path} has {len(columns)} keypoints, and may have 1 to {MAX_KEYPOINTS}. {_FORMATS}")
        return cls(path, columns, frame_column, header_rows, separator)

    def blocks(self, keypoints: list[str]) -> Iterator[tuple[Ints, Floats]]:
        """Frame numbers, and for each of those frames and keypoints x, y and the confidence. NaN where it is unseen."""
        last_frame = -1
        with _opened(self.path) as file:
            rows = (
                row for row in islice(csv.reader(file, delimiter=self.separator), self.header_rows, None) if any(row)
            )
            for block in batched(rows, _ROWS_AT_ONCE, strict=False):
                frames, points = self._numbers(block, keypoints)
                if (steps := np.diff(frames, prepend=last_frame)).min() <= 0:
                    raise InputError(
                        f"{self.path}: frame {frames[steps.argmin()]} comes twice, or out of order. "
                        "Export one instance for each frame, sorted by frame."
                    )
                last_frame = frames[-1]
                yield frames, points

    def _numbers(self, rows: tuple[list[str], ...], keypoints: list[str]) -> tuple[Ints, Floats]:
        present = [(place, self.columns[name]) for place, name in enumerate(keypoints) if name in self.columns]
        wanted = [self.frame_column, *(column for _, columns in present for column in columns)]
        try:
            table = np.array([[row[column].replace(",", ".") or "nan" for column in wanted] for row in rows], float)
        except (ValueError, IndexError) as error:
            raise InputError(f"{self.path} has a row that is cut short or not numbers ({error}). {_FORMATS}") from error
        points, first = np.full((len(rows), len(keypoints), 3), [np.nan, np.nan, 1.0]), 1
        for place, columns in present:
            points[:, place, : len(columns)], first = table[:, first : first + len(columns)], first + len(columns)
        # A point that someone placed by hand has no score.
        points[..., 2] = np.nan_to_num(points[..., 2], nan=1.0)
        return np.nan_to_num(table[:, 0], nan=-1).astype(np.int64), points


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV table in UTF-8. {_FORMATS}") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
