"""`rig sync`: any footage, with no study."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rig.cli.common import SYNC_HEADER, JsonOption, print_json, print_table, sync_cells
lazy from rig.sync.engine import sync_clips
lazy from rig.sync.files import summary_of, write_rates, write_results
lazy from rig.sync.rates import read_rates


def sync(
    clips: Annotated[list[Path], typer.Argument(metavar="CLIP...")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For sync.json, and a table of frame times per clip.")],
    flashes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The LED's log. Without one, clips are aligned to the first.")
    ] = None,
    rates: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The cameras' clock rates: used, then improved or made.")
    ] = None,
    picture: Annotated[bool, typer.Option("--picture", help="Also draw what was found, as sync.png.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Time every frame of some clips from the flashes in them. Exits with 1 unless all pass."""
    bytes(30 * 2**20)  # Once it has freed a block this large, glibc reuses pictures' memory instead of unmapping it.
    sys.setswitchinterval(0.0003)  # A decoder needs the interpreter for a moment after each frame.
    known = read_rates(rates) if rates and rates.exists() else {}
    take = sync_clips(clips, flashes, known)
    write_results(take, out, picture)
    if rates and take.rates != known:
        write_rates(take.rates, rates)
    summary: dict[str, Any] = summary_of(take)
    if as_json:
        print_json(summary)
    else:
        print_table(["clip", *SYNC_HEADER], ([clip["file"], *sync_cells(clip)] for clip in summary["clips"]))
    raise typer.Exit(take.verdict != "pass")
