"""The files that `rig triangulate` writes."""

import csv
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from rig.dataset.motion.triangulation import Points, Triangulation
from rig.errors import writing_to
from rig.tables import as_text_cell, format_table

# A name, and from and until when.
type Stretch = tuple[str, float, float]

_POINT_COLUMNS = ("time_s", "keypoint", "x_mm", "y_mm", "z_mm", "error_px", "views")
_MEASURE_COLUMNS = ("span", "start_s", "end_s", "keypoint", "seen_s", "path_mm", "mean_mm_s", "peak_mm_s", "smoothness")


def write_motion(triangulation: Triangulation, folder: Path, stretches: Sequence[Stretch] = ()) -> float:
    """Gives the share of the points that were found. Without `stretches`, the whole recording is measured."""
    ticks, fps = triangulation.ticks, triangulation.fps
    measures = _Measures(stretches or [("all", ticks.start / fps, ticks.stop / fps)], len(triangulation.keypoints), fps)
    names, found = list(map(as_text_cell, triangulation.keypoints)), 0
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            with _new(Path(scratch, "points.csv")) as table, _new(Path(scratch, "points.trc")) as trc:
                table.write(",".join(_POINT_COLUMNS) + "\n")
                trc.write(_trc_header(triangulation))
                for points in triangulation:
                    _write_points(points, names, table, trc, round(points.times_s[0] * fps) - ticks.start + 1)
                    measures.add(points)
                    found += int((points.views >= 2).sum())
            Path(scratch, "measures.csv").write_bytes(format_table(_MEASURE_COLUMNS, measures.rows(names)))
            for path in Path(scratch).iterdir():
                path.replace(folder / path.name)
    return found / len(ticks) / len(names)


def _new(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", newline="")


def _cell(value: float, decimals: int = 3) -> str:
    return f"{value:.{decimals}f}" if math.isfinite(value) else ""


def _write_points(points: Points, names: list[str], table: TextIO, trc: TextIO, first_number: int) -> None:
    writer = csv.writer(table, lineterminator="\n")
    columns = (points.times_s, points.positions_mm, points.errors_px, points.views)
    instants = zip(*(column.tolist() for column in columns), strict=True)
    for number, (time_s, positions_mm, errors_px, views) in enumerate(instants, start=first_number):
        time, cells = f"{time_s:.6f}", [list(map(_cell, position_mm)) for position_mm in positions_mm]
        rows = zip(names, cells, errors_px, views, strict=True)
        writer.writerows((time, name, *own, _cell(error_px, 2), count) for name, own, error_px, count in rows)
        trc.write("\t".join([str(number), time, *(cell or "NaN" for own in cells for cell in own)]) + "\n")


def _trc_header(triangulation: Triangulation) -> str:
    names, fps, count = (
        ["_".join(name.split()) for name in triangulation.keypoints],
        triangulation.fps,
        len(triangulation.ticks),
    )
    rows: list[list[object]] = [
        ["PathFileType", 4, "(X/Y/Z)", "points.trc"],
        [
            "DataRate",
            "CameraRate",
            "NumFrames",
            "NumMarkers",
            "Units",
            "OrigDataRate",
            "OrigDataStartFrame",
            "OrigNumFrames",
        ],
        [fps, fps, count, len(names), "mm", fps, 1, count],
        ["Frame#", "Time", *(cell for name in names for cell in (name, "", ""))],
        ["", "", *(f"{axis}{number}" for number in range(1, len(names) + 1) for axis in "XYZ")],
        [],
    ]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


class _Measures:
    """Sums over the instants at which a keypoint was seen, by stretch and keypoint."""

    def __init__(self, stretches: Sequence[Stretch], keypoints: int, fps: float) -> None:
        self._stretches, self._step_s = stretches, 1 / fps
        self._seen_s, self._path_mm, self._peak_mm_s, self._jerk_mm2_s5 = np.zeros((4, len(stretches), keypoints))

    def add(self, points: Points) -> None:
        speeds_mm_s, squares = np.linalg.norm(points.velocities_mm_s, axis=2), np.square(points.jerks_mm_s3).sum(axis=2)
        for place, (_, start_s, end_s) in enumerate(self._stretches):
            own = slice(*np.searchsorted(points.times_s, [start_s - 1e-6, end_s - 1e-6]))
            self._seen_s[place] += self._step_s * np.isfinite(speeds_mm_s[own]).sum(axis=0)
            self._path_mm[place] += self._step_s * np.nansum(speeds_mm_s[own], axis=0)
            self._jerk_mm2_s5[place] += self._step_s * np.nansum(squares[own], axis=0)
            peak_mm_s = np.nan_to_num(speeds_mm_s[own]).max(axis=0, initial=0)
            self._peak_mm_s[place] = np.maximum(self._peak_mm_s[place], peak_mm_s)

    def rows(self, names: list[str]) -> list[list[str]]:
        """Smoothness is the log dimensionless jerk (Balasubramanian et al., 2015): nearer to 0 is smoother."""
        seen_s = np.where(self._seen_s > 0, self._seen_s, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            smoothness = -np.log(seen_s**3 / self._peak_mm_s**2 * self._jerk_mm2_s5)
        figures = (
            np.dstack([self._path_mm, self._path_mm / seen_s, self._peak_mm_s, smoothness]) + 0 * seen_s[..., None]
        )
        return [
            [
                stretch,
                _cell(start_s),
                _cell(end_s),
                name,
                _cell(self._seen_s[place, keypoint]),
                *map(_cell, figures[place, keypoint]),
            ]
            for place, (stretch, start_s, end_s) in enumerate(self._stretches)
            for keypoint, name in enumerate(names)
        ]
