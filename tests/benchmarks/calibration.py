"""Rendered clips against the known rig, and the desk set beside aniposelib: python -m tests.benchmarks.calibration"""

import argparse
import resource
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from calibration.boards import DEFAULT_SPEC, Board
from calibration.formats import read_cameras
from tests.benchmarks.dataset import compare, rig, timed
from tests.support import scoring
from tests.support.board_footage import BoardCamera, pose_errors, true_views
from tests.support.running import rig_command

DESK = Path(__file__).parents[3] / "shared" / "data" / "calibration" / "caliscope-desk-4cam"
# It has no option for an inverted print, so each frame is negated on the way in.
PEER = """
import sys
from aniposelib.boards import CharucoBoard
from aniposelib.cameras import CameraGroup

class Inverted(CharucoBoard):
    def detect_image(self, image, camera=None):
        return super().detect_image(255 - image, camera)

board = Inverted(4, 5, square_length=54, marker_length=40.5, marker_bits=4, dict_size=1000)
CameraGroup.from_names(sys.argv[1:]).calibrate_videos([[path] for path in sys.argv[1:]], board, verbose=False)
"""


def rendered(scratch):
    views, board = true_views(), Board.parse(DEFAULT_SPEC)
    clips = [BoardCamera(view, board).film(scratch / f"C{n}.mp4", 60, 30, 0.013 * n) for n, view in enumerate(views)]
    print(rig_command("calibrate", "solve", *clips, "--board", DEFAULT_SPEC, "--out", scratch).stdout)
    position_mm, degrees = pose_errors(read_cameras(scratch / "calibration.toml"), views)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"worst camera: {position_mm:.2f} mm and {degrees:.3f} degrees off; {cpu_s:.1f} s of CPU")


def desk(scratch, peer_python):
    clips = sorted(DESK.glob("cam_*.mp4"))
    for way in ({"as_stills": True}, {"with_offsets": True}, {}):
        print(f"desk set {way}: {scoring.desk_score_mm(DESK, **way):.2f} mm")
    ours = partial(rig, "calibrate", "solve", *clips, "--board", scoring.DESK_BOARD.spec, "--out", scratch)
    if peer_python:
        peer = [peer_python, "-c", PEER, *clips]
        compare("beside aniposelib", ours, lambda: subprocess.run(peer, check=True, capture_output=True))
    else:
        print(f"the whole process: {timed(ours):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    with tempfile.TemporaryDirectory() as folder:
        rendered(Path(folder))
        if DESK.is_dir():
            desk(Path(folder), parser.parse_args().peer_python)
