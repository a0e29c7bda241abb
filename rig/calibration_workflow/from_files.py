"""From videos or image folders to a calibration's files."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np

from calibration import CalibrationError, seen
from calibration.boards import Board
from calibration.detection import Detector, identify
from calibration.field import round_field
from calibration.formats import exports
from calibration.pictures import draw_calibration
from calibration.solve import Calibration, calibrate
from calibration.views import Track
from rig.calibration_workflow.inputs import Images, Video, open_inputs
from rig.cores import opencv_on_one_thread
from rig.errors import InputError, RigError, writing_to
from rig.study.disk import Disk

MAX_CAMERAS = 32
# Shares of the way through each input at which the board is first looked for.
_PROBES = (0.5, 0.25, 0.75, 0.1, 0.9, 0.37, 0.62, 0.0, 0.18, 0.82, 0.44, 0.56, 0.31, 0.69, 0.05, 0.96)


def parse_board(spec: str) -> Board:
    try:
        return Board.parse(spec)
    except CalibrationError as error:
        raise InputError(str(error)) from error


def solve_files(
    paths: Sequence[Path], asked: Board, tell: Callable[[str], None] = lambda _: None, is_wide: bool = False
) -> Calibration:
    try:
        with opencv_on_one_thread():
            return calibrate(*tracks_of(paths, asked, tell, is_wide))
    except CalibrationError as error:
        raise RigError(str(error)) from error


def tracks_of(
    paths: Sequence[Path], asked: Board, tell: Callable[[str], None] = lambda _: None, is_wide: bool = False
) -> tuple[list[Track], Board]:
    """Also gives the board that the pictures really show."""
    if not 1 <= len(paths) <= MAX_CAMERAS:
        raise InputError(f"Give 1 to {MAX_CAMERAS} inputs, one per camera.")
    sources = open_inputs(paths)
    board = identify(
        asked, (source.picture(int(share * len(source.times_s))) for share in _PROBES for source in sources)
    )
    if board is None:
        unit = "squares, and the marker dictionary" if asked.dictionary else "inner corners"
        raise RigError(f"No picture shows the board {asked.spec}. Check the number of {unit}.")
    if board != asked:
        tell(f"The board is really {board.description}; going on with that.")
    with ThreadPoolExecutor(max(4, os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda source: track_of(source, board, is_wide, tell), sources)), board


def track_of(
    source: Video | Images, board: Board, is_wide: bool, tell: Callable[[str], None] = lambda _: None
) -> Track:
    detector, corners, brightest = Detector(board), [], None
    sizes: set[tuple[int, int]] = set()
    for grey in source.pictures():
        if is_wide and sizes <= {(grey.shape[1], grey.shape[0])}:
            brightest = grey.copy() if brightest is None else np.maximum(brightest, grey)
        sizes.add((grey.shape[1], grey.shape[0]))
        corners.append(detector.corners(grey))
        if len(corners) % 200 == 0:
            tell(f"{source.name}: searched {len(corners)} of {len(source.times_s)} pictures")
    if len(sizes) != 1 or len(corners) != len(source.times_s):
        raise InputError(f"The pictures of {source.name} differ in size, or some are unreadable. Keep one whole kind.")
    tell(f"{source.name}: found the board in {seen(np.array(corners)).any(axis=1).sum()} of {len(corners)} pictures")
    return Track(
        name=source.name,
        size=sizes.pop(),
        times_s=source.times_s,
        corners=np.array(corners),
        is_video=isinstance(source, Video),
        is_synchronised=source.is_synchronised,
        is_wide=is_wide,
        field_px=None if brightest is None else round_field(brightest),
    )


def report_of(result: Calibration) -> dict[str, object]:
    return {
        "schema_version": 1,
        "board": result.board.spec,
        "inverted": result.board.is_inverted,
        "legacy": result.board.is_legacy,
        "held_out_px": result.held_out_px,
        "held_out_mm": result.held_out_mm,
        "warnings": result.warnings,
        "cameras": [
            {
                "name": camera.name,
                "focal_px": float(camera.lens[0]),
                "position_mm": camera.position_mm.tolist(),
                **asdict(report),
            }
            for camera, report in zip(result.cameras, result.reports, strict=True)
        ],
    }


def files_of_result(result: Calibration) -> dict[str, bytes]:
    metadata = {
        "board": result.board.description,
        "time_offsets_s": [one.time_offset_s or 0.0 for one in result.reports],
    }
    files = {name: text.encode() for name, text in exports(result.cameras, metadata).items()}
    return files | {
        "report.json": json.dumps(report_of(result), indent=2).encode() + b"\n",
        "report.png": draw_calibration(result),
    }


def write_calibration(result: Calibration, folder: Path) -> None:
    with writing_to(folder):
        for name, data in files_of_result(result).items():
            Disk().write(folder / name, data)
