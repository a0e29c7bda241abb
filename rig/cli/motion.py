"""`rig triangulate`: 3D paths from keypoints."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rig.cli.common import say
from rig.cli.selection import DataOption, opened
from rig.errors import InputError
lazy from calibration import CalibrationError
lazy from calibration.formats import ANIPOSE_FILE, read_cameras
lazy from rig.dataset.motion.outputs import write_motion
lazy from rig.dataset.motion.sources import tracked_files, tracked_views
lazy from rig.dataset.motion.triangulation import Triangulation
lazy from rig.dataset.take import DEFAULT_FPS


def triangulate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="A DeepLabCut or SLEAP CSV for each camera.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For points.csv, points.trc and measures.csv.")],
    calibration: Annotated[Path | None, typer.Option(metavar="FILE", help="In Anipose's format, in mm.")] = None,
    take: Annotated[str | None, typer.Option(help="Use this take's calibration, frame times and gestures.")] = None,
    video: Annotated[Literal["stored", "aligned"] | None, typer.Option(help="Which of its videos was tracked.")] = None,
    fps: Annotated[float | None, typer.Option(min=1, max=1000, help="Of the result, and of aligned video.")] = None,
    least_confidence: Annotated[float, typer.Option(min=0, max=1, help="Points below it are left out.")] = 0.3,
    study: DataOption = None,
) -> None:
    """Fit each keypoint's 3D path to what all cameras saw, each at its own instant."""
    stretches = []
    if take and video and not calibration:
        found = opened(study).take(take)
        tracked = tracked_views(files, found, (fps or DEFAULT_FPS) if video == "aligned" else None)
        stretches = [("take", 0.0, found.duration_s)]
        stretches += [(one.label, one.start_s, one.end_s) for one in (found.labels.gestures if found.labels else ())]
    elif calibration and not take:
        try:
            tracked = tracked_files(
                files, read_cameras(calibration / ANIPOSE_FILE if calibration.is_dir() else calibration)
            )
        except CalibrationError as error:
            raise InputError(str(error)) from error
    else:
        raise InputError("Give --calibration FILE; or give --take with --video stored or --video aligned.")
    share = write_motion(Triangulation(tracked, fps, least_confidence), out, stretches)
    say(f"Wrote {out / 'points.csv'}. Two or more cameras agree on {share:.0%} of the points.")
    raise typer.Exit(not share)
