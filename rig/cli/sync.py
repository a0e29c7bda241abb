"""`rig sync`: any footage, with no study."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from rig.cli.common import SYNC_HEADER, JsonOption, print_json, print_table, sync_cells
lazy from rig.checks import UNKNOWN_READOUT
lazy from rig.sync.cameras import KnownCameras
lazy from rig.sync.engine import sync_clips
lazy from rig.sync.files import summary_of, write_rates, write_results
lazy from rig.sync.verdict import ClipSync


def sync(
    clips: Annotated[list[Path], typer.Argument(metavar="CLIP...")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For sync.json, and a table of frame times per clip.")],
    flashes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The LED's log. Without one, clips are aligned to the first.")
    ] = None,
    rates: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The cameras' clock rates and readouts: used, then improved or made."),
    ] = None,
    sound: Annotated[bool, typer.Option("--sound", help="Align by sound, without looking for a light first.")] = False,
    picture: Annotated[bool, typer.Option("--picture", help="Also draw what was found, as sync.png.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Time every frame of some clips from the flashes in them, or from their sound. Exits with 1 unless all pass."""
    bytes(30 * 2**20)  # Once it has freed a block this large, glibc reuses pictures' memory instead of unmapping it.
    sys.setswitchinterval(0.0003)  # A decoder needs the interpreter for a moment after each frame.
    known = KnownCameras.read(rates) if rates and rates.exists() else KnownCameras()
    take = sync_clips(clips, flashes, known, sound)
    write_results(take, out, picture)
    if rates and take.known != known:
        write_rates(take.known, rates)
    summary: dict[str, Any] = summary_of(take)
    if as_json:
        print_json(summary)
    else:
        labels = [clip.name if len({clip.name for clip in clips}) == len(clips) else str(clip) for clip in clips]
        print_table(
            ["clip", *SYNC_HEADER],
            ([label, *sync_cells(clip)] for label, clip in zip(labels, summary["clips"], strict=True)),
        )
        for note in _notes(labels, take.clips):
            typer.echo(note)
    raise typer.Exit(take.verdict != "pass")


def _notes(labels: list[str], clips: list[ClipSync]) -> Iterator[str]:
    for label, clip in zip(labels, clips, strict=True):
        if clip.rate_hz and clip.stated_rate_hz:
            yield f"{label} was filmed at {clip.rate_hz:.3f} fps, and not at the stated {clip.stated_rate_hz:.3f}."
    unknown = [label for label, clip in zip(labels, clips, strict=True) if clip.row_px is not None and not clip.readout]
    if unknown:
        yield f"The readout is unknown for {', '.join(unknown)}. {UNKNOWN_READOUT}"
