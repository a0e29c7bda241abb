"""Options and output that commands share."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from rig.study.home import find_study
lazy from rig.daemon.client import Client
lazy from rig.daemon.offline import call_on_records, wait_for_daemon

StudyOption = Annotated[
    Path | None, typer.Option("--study", envvar="RIG_STUDY", metavar="DIR", help="The study's folder.")
]
RigOption = Annotated[Path | None, typer.Option("--rig", envvar="RIG_CONFIG", metavar="FILE", help="The rig file.")]
OperatorOption = Annotated[
    str | None, typer.Option("--operator", envvar="RIG_OPERATOR", help="For the audit log. Default: your login name.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ReasonOption = Annotated[str | None, typer.Option("--reason", help="Why, in a few words.")]
ParticipantArgument = Annotated[str, typer.Argument(metavar="ID", help="A pseudonym such as P001.")]
TaskOption = Annotated[str | None, typer.Option("--task", help="A task of the protocol.")]
RunOption = Annotated[int | None, typer.Option("--run", help="Which repetition of the task, from 1.")]
# Set by `rig demo` on its children, which must not outlive it.
WithParentOption = Annotated[bool, typer.Option("--with-parent", hidden=True)]


def client_for(study: Path | None, operator: str | None = None) -> Client:
    return Client(study if study and study.is_file() else find_study(study), operator)


@contextmanager
def daemon_for(study: Path | None, operator: str | None) -> Iterator[Client]:
    with client_for(study, operator) as client:
        wait_for_daemon(client, patience_s=2)  # One that was started a moment ago may still be importing.
        yield client


def show_progress(snapshot: dict[str, Any]) -> None:
    if not sys.stderr.isatty():
        return
    done, size = (sum(transfer[key] for transfer in snapshot["transfers"]) for key in ("done_bytes", "size_bytes"))
    progress = f" {done / 1e6:.0f} of {size / 1e6:.0f} MB" if size else ""
    if tally := snapshot["tally"]:
        progress = f" {tally[0]} of {tally[1]} clips"
    print(f"\r{snapshot['phase']}{progress}".ljust(40), end="\r", file=sys.stderr, flush=True)


def on_records(study: Path | None, operator: str | None, name: str, /, **arguments: object) -> Any:
    with client_for(study, operator) as client:
        return call_on_records(client, name, **arguments)


def comma_list(values: Iterable[str] | None) -> list[str]:
    return [word for value in values or [] for word in value.replace(",", " ").replace(";", " ").split()]


def say(text: str) -> None:
    """For people. Standard output is kept for results."""
    print(text, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        print("".join(char if char.isprintable() else "?" for char in line))


def print_checks(checks: Iterable[dict[str, str]]) -> None:
    rows = ([one["device"], one["subject"], one["level"], one["text"]] for one in checks)
    print_table(["device", "check", "result", ""], rows)


def sync_cells(sync: dict[str, Any]) -> list[str | None]:
    """Offset, drift, bound, verdict and reason."""
    offset_s, drift_ppm, bound_s = sync["offset_s"], sync["drift_ppm"], sync["error_bound_s"]
    return [
        None if offset_s is None else f"{offset_s:.5f}",
        None if drift_ppm is None else f"{drift_ppm:+.1f}",
        None if bound_s is None else f"{bound_s * 1e3:.2f}",
        sync["verdict"],
        sync["reason"] or "",
    ]


SYNC_HEADER = ["offset s", "drift ppm", "bound ms", "verdict", ""]
