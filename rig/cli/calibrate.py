"""`rig calibrate`: anyone's pictures of a board, with no study or rig."""

from pathlib import Path
from typing import Annotated

import typer

from rig.cli.common import JsonOption, print_json, print_table, say
from rig.errors import InputError

_SPEC_HELP = "charuco:4x5:54:40.5:DICT_4X4_1000 (squares, square mm, marker mm) or chess:9x6:25 (inner corners, mm)."


def board(
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("board.pdf"),
    board: Annotated[str | None, typer.Option(metavar="SPEC", help=_SPEC_HELP)] = None,
    paper: Annotated[str, typer.Option(help="a4, letter, a3 or a2.")] = "a4",
) -> None:
    """Write a board to print at true scale, and print its spec."""
    from calibration import CalibrationError
    from calibration.boards import DEFAULT_SPEC
    from calibration.printing import board_pdf
    from rig.calibrate.run import parse_board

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
    as_json: JsonOption = False,
) -> None:
    """Find every camera's lens and pose from pictures of a board."""
    from rig.calibrate.run import parse_board, report_of, solve_files, write_calibration

    result = solve_files(inputs, parse_board(board), say)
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
    on_board = "" if result.held_out_mm is None else f", and {result.held_out_mm:.2f} mm between the board's corners"
    print(f"Error on pictures held out of the fit: {result.held_out_px:.2f} px{on_board}.", *result.warnings, sep="\n")
