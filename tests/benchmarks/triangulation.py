"""3D paths beside aniposelib's RANSAC, and memory on a long take: python -m tests.benchmarks.triangulation"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from calibration.formats import read_cameras
from rig.dataset.motion.sources import tracked_files
from rig.dataset.motion.triangulation import Triangulation
from tests.support.keypoints import film, hand_mm

# It takes each camera's nearest frame to those of the first. A short run first has its code compiled.
PEER = """
import sys, time, numpy as np
from aniposelib.cameras import CameraGroup
folder = sys.argv[1]
group = CameraGroup.load(folder + "/calibration.toml")
times = [np.loadtxt(f"{folder}/{name}_frames.csv", delimiter=",", skiprows=1)[:, 1] for name in group.get_names()]
points = [np.loadtxt(f"{folder}/{name}.csv", delimiter=",", skiprows=3)[:, 1:3] for name in group.get_names()]
nearest = np.array([own[np.abs(at[:, None] - times[0]).argmin(axis=0)] for own, at in zip(points, times)])
group.triangulate_ransac(nearest[:, :5])
started = time.perf_counter()
found = group.triangulate_ransac(nearest)[0]
print(time.perf_counter() - started)
np.save(folder + "/peer.npy", np.column_stack([times[0], found]))
"""


def error_mm(times_s, positions_mm):
    return np.sqrt(np.nanmean(np.square(positions_mm - hand_mm(times_s)).sum(axis=1)))


def many_keypoints(folder, minutes):
    return film(folder, {f"k{number}": hand_mm for number in range(42)}, round(minutes * 1800))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="the Python of the peer's environment")
    parser.add_argument("--minutes", type=float, nargs="*", default=[1, 10])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        *files, _, calibration = film(folder, {"tip": hand_mm}, seed=31)
        started_s = time.perf_counter()
        parts = list(Triangulation(tracked_files(files, read_cameras(calibration))))
        elapsed_s = time.perf_counter() - started_s
        found = [np.concatenate([getattr(part, key) for part in parts]) for key in ("times_s", "positions_mm")]
        print(f"600 frames: {error_mm(found[0], found[1][:, 0]):.2f} mm RMS in {elapsed_s:.3f} s, reading included")
        if options.peer_python:
            peer_s = float(subprocess.check_output([options.peer_python, "-c", PEER, folder]).split()[-1])
            peer = np.load(folder / "peer.npy")
            print(f"  aniposelib: {error_mm(peer[:, 0], peer[:, 1:]):.1f} mm RMS in {peer_s:.1f} s")
        for minutes in options.minutes:
            with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts at its parent's.
                arguments = pool.submit(many_keypoints, folder, minutes).result()
            started_s = time.perf_counter()
            child = subprocess.Popen([sys.executable, "-m", "rig", "triangulate", *arguments, "--out", folder / "out"])
            peak_mb = os.wait4(child.pid, 0)[2].ru_maxrss / 1e3
            print(f"{minutes:g} minutes of 42 keypoints: {time.perf_counter() - started_s:.0f} s, {peak_mb:.0f} MB")
