"""Keypoint files of known paths, as five free-running cameras at 45 cm would give them."""

import json

import numpy as np

from calibration.cameras import Camera, project
from calibration.formats import ANIPOSE_FILE, exports
from rig.sim.optics import camera_view
from rig.tables import format_table


def bench_cameras(count=5):
    random = np.random.default_rng(0)
    views = [camera_view(number, count, random) for number in range(count)]
    return [
        Camera(
            f"C{number}",
            view.size,
            np.array([view.matrix[0, 0], view.matrix[1, 1], *view.matrix[:2, 2], *view.distortion]),
            view.rotation,
            -view.rotation @ view.position_mm,
        )
        for number, view in enumerate(views, start=1)
    ]


def hand_mm(times_s):
    """About 300 mm/s."""
    return np.sin(2 * np.pi * times_s[:, None] * [0.71, 0.93, 1.27] + [0, 1, 2]) * [65, 45, 20] + [0, 0, 40]


def write_dlc(path, points):
    """`points` has, by keypoint, a row of x, y and likelihood for each frame."""
    head = [["bodyparts", *np.repeat(list(points), 3)], ["coords", *["x", "y", "likelihood"] * len(points)]]
    rows = np.hstack(list(points.values())).round(3).tolist()
    path.write_bytes(
        format_table(["scorer", *["DLC"] * 3 * len(points)], [*head, *([n, *row] for n, row in enumerate(rows))])
    )


def film(folder, paths, frames=600, noise_px=0.5, outliers=0.03, readout_s=0.0, seed=0, edit=None):
    """The arguments for `rig triangulate`. `paths` has a function from times to positions for each keypoint."""
    random, cameras, clips = np.random.default_rng(seed), bench_cameras(), []
    (folder / ANIPOSE_FILE).write_text(exports(cameras, {})[ANIPOSE_FILE])
    for camera in cameras:
        times_s, points = (random.random() + np.arange(frames)) / 29.97 * (1 + random.uniform(-5e-5, 5e-5)), {}
        for name, path_mm in paths.items():
            rows_px = project([camera], path_mm(times_s))[0][:, 1]
            pixels = project([camera], path_mm(times_s + readout_s * (rows_px - 240) / 480))[0]
            angles = random.uniform(0, 2 * np.pi, frames)
            misses_px = 80 * (random.random(frames) < outliers) * [np.cos(angles), np.sin(angles)]
            points[name] = np.column_stack(
                [pixels + random.normal(0, noise_px, (frames, 2)) + misses_px.T, [0.9] * frames]
            )
        if edit:
            edit(camera, times_s, points)
        write_dlc(folder / f"{camera.name}.csv", points)
        (folder / f"{camera.name}_frames.csv").write_bytes(
            format_table(["frame", "time_s"], enumerate(times_s.round(6)))
        )
        clips.append({"file": f"{camera.name}.mov", "row_px": 240, "readout_s": readout_s})
    (folder / "sync.json").write_text(json.dumps({"clips": clips}))
    return [*(folder / f"{camera.name}.csv" for camera in cameras), "--calibration", folder / ANIPOSE_FILE]
