"""The options by which researchers' commands choose takes."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from rig.cli.common import comma_list, say
from rig.dates import date_in
from rig.errors import InputError
lazy from rig.dataset import Study, Take, open_study
lazy from rig.study.protocol import choose

DataOption = Annotated[
    Path | None, typer.Option("--study", envvar="RIG_STUDY", metavar="DIR", help="A study, or a hand-over of one.")
]
PurposeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--purpose", metavar="SCOPE[,SCOPE...]", help="Consent scopes such as training; or study, for your team's use."
    ),
]
ParticipantsOption = Annotated[list[str] | None, typer.Option("--participant", metavar="ID[,ID...]")]
GroupsOption = Annotated[list[str] | None, typer.Option("--group", metavar="GROUP[,GROUP...]")]
TasksOption = Annotated[list[str] | None, typer.Option("--task", metavar="TASK[,TASK...]")]
RunsOption = Annotated[list[str] | None, typer.Option("--run", metavar="N[,N...]")]
StatusOption = Annotated[str, typer.Option("--status", metavar="STATUS[,STATUS...]", help="Or all.")]


def opened(study: Path | None, purpose: list[str] | None = None, sync_within_frames: float = 2.0) -> Study:
    found = open_study(study, purpose, sync_within_frames=sync_within_frames)
    for damage in found.damage:
        say(f"Left out: {damage}")
    return found


def chosen(
    study: Study,
    participant: list[str] | None,
    group: list[str] | None,
    task: list[str] | None,
    run: list[str] | None,
    status: str,
    labelled: bool | None = None,
) -> list[Take]:
    if wrong := [one for one in comma_list(run) if not one.isdecimal()]:
        raise InputError(f"{wrong[0]!r} is no run. Give whole numbers, from 1.")
    statuses = None if status.lower() == "all" else comma_list([status])
    runs = list(map(int, comma_list(run)))
    return study.takes(comma_list(participant), comma_list(group), comma_list(task), runs, statuses, labelled)


def recorded(takes: list[Take], since: str | None, until: str | None, operator: str | None) -> list[Take]:
    """Days are those of this computer's time zone."""
    if (since or until or operator) and any(take.manifest.started_utc is None for take in takes):
        raise InputError("This hand-over has no dates or operators. Choose takes by participant or task.")
    if operator:
        operator = choose("operator", operator, sorted({take.manifest.operator for take in takes})).casefold()
        takes = [take for take in takes if take.manifest.operator.casefold() == operator]
    first, last = date_in(since) if since else date.min, date_in(until) if until else date.max
    return [take for take in takes if not (since or until) or first <= take.manifest.date.astimezone().date() <= last]
