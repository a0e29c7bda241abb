"""Pairing each file of keypoints with its camera, and with the time of each of its frames."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calibration.cameras import Camera
from rig.arrays import Floats
from rig.dataset.motion.keypoint_files import KeypointFile
from rig.dataset.take import Take
from rig.dataset.view import NO_FRAME
from rig.errors import InputError
from rig.tables import read_table

_ENDINGS = re.compile(r"(_video)?(DLC[_A-Za-z].*|\.analysis)?$")


@dataclass(frozen=True)
class Tracked:
    """One camera's keypoints. Row y of frame n was exposed at `times_s[n] + row_s * (y - row_px)`."""

    file: KeypointFile
    camera: Camera
    # NaN for a frame that is not to be used.
    times_s: Floats
    row_px: float = 0.0
    row_s: float = 0.0


def tracked_files(paths: Sequence[Path], cameras: Sequence[Camera]) -> list[Tracked]:
    """Each has `NAME_frames.csv` beside it, from `rig sync`, a take or an aligned export."""
    by_name, tracked = {camera.name: camera for camera in cameras}, []
    for path, name in zip(paths, _camera_names(paths, by_name), strict=True):
        table = path.with_name(f"{_ENDINGS.sub('', path.stem, count=1)}_frames.csv")
        if not table.exists():
            raise InputError(f"{table} is missing. It gives each frame's time; `rig sync` writes it.")
        rows = read_table(table, ["frame", "time_s"])
        columns = ["time_s", *["residual_s"] * bool(rows and "residual_s" in rows[0].cells)]
        times_s = [sum(row.number(key) if row.cells[key] else np.nan for key in columns) for row in rows]
        row_px, readout_s = _readout_beside(table)
        tracked.append(_tracked(path, by_name[name], np.array(times_s), row_px, readout_s / by_name[name].size[1]))
    return tracked


def tracked_views(paths: Sequence[Path], take: Take, aligned_fps: float | None) -> list[Tracked]:
    """Times count from the cue. The keypoints are from its stored videos or, with `aligned_fps`, from aligned ones."""
    cameras = {name: camera for name, camera in take.calibration.items() if not take.views[name].is_endoscope}
    if len(cameras) < 2:
        raise InputError(f"{take.name} has fewer than two calibrated cameras. Give a calibration with --calibration.")
    tracked = []
    for path, name in zip(paths, _camera_names(paths, cameras), strict=True):
        view, camera = take.views[name], cameras[name]
        sync, (left, top, _, _) = view.segments[0].stream.sync, view.mask.kept(*view.stored_size)
        times_s = np.where(np.concatenate([segment.cut_frames for segment in view.segments]), np.nan, view.times_s)
        if aligned_fps:
            frames = view.nearest(take.timeline(aligned_fps))[0]
            times_s, row_px = np.where(frames == NO_FRAME, np.nan, times_s[frames]), (sync.row_px or 0) - top
        else:  # A stored video is not cropped.
            camera, row_px = camera.cropped((-left, -top, *view.stored_size)), sync.row_px or 0
        tracked.append(_tracked(path, camera, times_s, row_px, (sync.readout_s or 0) / view.stored_size[1]))
    return tracked


def _tracked(path: Path, camera: Camera, times_s: Floats, row_px: float, row_s: float) -> Tracked:
    """A repeated picture counts once."""
    times_s = np.where(np.abs(np.diff(times_s, prepend=-np.inf)) < 1e-5, np.nan, times_s)
    if np.isfinite(times_s).sum() < 2:
        raise InputError(f"The frames of {path.name} have no times, since its sync failed. Leave it out.")
    return Tracked(KeypointFile.open(path), camera, times_s, row_px, row_s)


def _camera_names(paths: Sequence[Path], known: Iterable[str]) -> list[str]:
    by_lower = {name.casefold(): name for name in known}
    names = []
    for path in paths:
        stem = _ENDINGS.sub("", path.stem, count=1).rpartition("_recording-")[2]
        if stem.casefold() not in by_lower:
            raise InputError(
                f"{path.name} is named after no camera. Name it after one of {', '.join(by_lower.values())}."
            )
        names.append(by_lower[stem.casefold()])
    if len(names) < 2 or Counter(names).most_common(1)[0][1] > 1:
        raise InputError("Give one file for each of two or more cameras.")
    return names


def _readout_beside(table: Path) -> tuple[float, float]:
    """`row_px` and `readout_s` from `rig sync`'s summary, if it is there and knows them."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        for clip in json.loads(table.with_name("sync.json").read_bytes())["clips"]:
            if table.name == clip.get("frames_file", f"{Path(clip['file']).stem}_frames.csv"):
                return float(clip["row_px"]), float(clip["readout_s"])
    return 0.0, 0.0
