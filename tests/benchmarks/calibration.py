"""Five 60 s VGA clips of a board, against the known rig: python -m tests.benchmarks.calibration"""

import resource
import tempfile
from pathlib import Path

from calibration.boards import DEFAULT_SPEC, Board
from calibration.formats import read_cameras
from tests.support.board_footage import BoardCamera, pose_errors, true_views
from tests.support.running import rig_command

if __name__ == "__main__":
    views, board = true_views(), Board.parse(DEFAULT_SPEC)
    with tempfile.TemporaryDirectory() as scratch:
        clips = [
            BoardCamera(view, board).film(Path(scratch, f"C{n}.mp4"), 60, 30, 0.013 * n) for n, view in enumerate(views)
        ]
        print(rig_command("calibrate", "solve", *clips, "--board", DEFAULT_SPEC, "--out", scratch).stdout)
        position_mm, degrees = pose_errors(read_cameras(Path(scratch, "calibration.toml")), views)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"worst camera: {position_mm:.2f} mm and {degrees:.3f} degrees off; {cpu_s:.1f} s of CPU")
