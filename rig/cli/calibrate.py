"""`rig calibrate`: from anyone's pictures of a board, or step by step with the rig."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from rig.cli.common import (
    JsonOption,
    OperatorOption,
    StudyOption,
    client_for,
    daemon_for,
    on_records,
    print_json,
    print_table,
    say,
)
from rig.errors import InputError
lazy from calibration import CalibrationError
lazy from calibration.boards import DEFAULT_SPEC
lazy from calibration.printing import board_pdf
lazy from rig.calibration_workflow.from_files import parse_board, report_of, solve_files, write_calibration

_SPEC_HELP = "charuco:4x5:54:40.5:DICT_4X4_1000 (squares, square mm, marker mm) or chess:9x6:25 (inner corners, mm)."
_FILMED = ("record", "refit")
_CUES = {
    "wait": "Wait, and keep clear of the LEDs.",
    "move": "Move the board now: slowly, tilted this way and that, through every view.",
    "working": "Working...",
}


def board(
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("board.pdf"),
    board: Annotated[str | None, typer.Option(metavar="SPEC", help=_SPEC_HELP)] = None,
    paper: Annotated[str, typer.Option(help="a4, letter, a3 or a2.")] = "a4",
) -> None:
    """Write a board to print at true scale, and print its spec."""
    chosen = parse_board(board or DEFAULT_SPEC)
    try:
        out.write_bytes(board_pdf(chosen, paper))
    except CalibrationError as error:
        raise InputError(str(error)) from error
    print(chosen.spec)


def solve(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="A video or a folder of images per camera.")],
    board: Annotated[str, typer.Option(metavar="SPEC", help=_SPEC_HELP)],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For calibration.toml, other programs' formats and a report.")
    ],
    wide_angle: Annotated[bool, typer.Option("--wide-angle", help="Fisheye lenses, such as an endoscope's.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Find every camera's lens and pose from pictures of a board."""
    result = solve_files(inputs, parse_board(board), say, wide_angle)
    write_calibration(result, out)
    if as_json:
        print_json(report_of(result))
        return
    rows = (
        [
            camera.name,
            report.views,
            f"{report.coverage:.0%}",
            f"{report.rms_px:.2f}",
            f"{camera.lens[0]:.1f} ±{report.focal_sd_px:.1f}",
            f"±{report.position_sd_mm:.1f}",
            None if report.time_offset_s is None else f"{report.time_offset_s * 1e3:+.0f}",
        ]
        for camera, report in zip(result.cameras, result.reports, strict=True)
    )
    print_table(["camera", "views", "covered", "error px", "focal px", "position mm", "offset ms"], rows)
    _print_errors(report_of(result))


def step_command(step: str, summary: str) -> Callable[..., None]:
    def command(
        seconds: Annotated[
            float, typer.Option(min=1, max=120, help="How long to film for.", hidden=step not in _FILMED)
        ] = 20,
        board: Annotated[str | None, typer.Option(metavar="SPEC", help=_SPEC_HELP, hidden=step not in _FILMED)] = None,
        study: StudyOption = None,
        operator: OperatorOption = None,
        as_json: JsonOption = False,
    ) -> None:
        cues: list[str] = []

        def announce(snapshot: dict[str, Any]) -> None:
            if cues[-1:] != [cue := snapshot["calibration"]["cue"]] and (cues or cue != "working"):
                cues.append(cue)
                say(_CUES[cue])

        with daemon_for(study, operator) as client:
            progress = client.run_job("calibrate", announce, step=step, board=board, seconds=seconds)["calibration"]
        _print_progress(progress, as_json)

    command.__doc__ = summary
    return command


def show(study: StudyOption = None, as_json: JsonOption = False) -> None:
    """Show the calibration in use, and any that is under way."""
    with client_for(study) as client:
        _print_progress(client.status()["calibration"], as_json)


def use(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder in a study's calibration/.")],
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Use a stored calibration from now on, such as another study's of the same rig."""
    say(
        "New takes name calibration "
        f"{on_records(study, operator, 'use-calibration', source=str(folder.resolve()))['id']}."
    )


def _print_progress(progress: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(progress)
        return
    if progress["draft"]:
        _print_errors(progress["draft"])
    elif coverage := progress["coverage"]:
        names = [row["name"] for row in coverage]
        rows = (
            [one["name"], one["views"], f"{one['share']:.0%}", *map(one["shared_views"].get, names)] for one in coverage
        )
        print_table(["view", "views", "covered", *(f"with {name}" for name in names)], rows)
        print(*progress["advice"] or ["That is enough."], sep="\n")
    else:
        print(f"Calibration in use: {progress['current']['id'] if progress['current'] else 'none'}.")
        return
    say(f"Next: rig calibrate {progress['next_step']}")


def _print_errors(fit: dict[str, Any]) -> None:
    on_board = "" if fit["held_out_mm"] is None else f", and {fit['held_out_mm']:.2f} mm between the board's corners"
    print(f"Error on pictures held out of the fit: {fit['held_out_px']:.2f} px{on_board}.", *fit["warnings"], sep="\n")
