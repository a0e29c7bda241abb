"""Commands that write what leaves the lab. Each kind adds its own options to those that all share."""

# Evaluating the annotations `Order` and `Outcome` would import the heavy libraries for every command.
from __future__ import annotations

import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from rig.cli.common import JsonOption, OperatorOption, comma_list, print_json, say
from rig.cli.research import FpsOption, PresetOption, SeedOption, SplitOption
from rig.cli.selection import (
    DataOption,
    GroupsOption,
    ParticipantsOption,
    PurposeOption,
    RunsOption,
    StatusOption,
    TasksOption,
    chosen,
    opened,
)
from rig.errors import InputError
lazy from rig.export.aligned import export_aligned
lazy from rig.export.clips import export_clips
lazy from rig.export.elan import export_elan
lazy from rig.export.folder import Outcome
lazy from rig.export.preset import read_preset
lazy from rig.export.render import Quality
lazy from rig.export.report import write_report
lazy from rig.export.run import Order, without_bad_takes
lazy from rig.export.sessions import Extras, export_sessions
lazy from rig.study.home import find_data, login_name

CrfOption = Annotated[int, typer.Option("--crf", min=0, max=51, help="x264's quality; lower is better.")]
SpeedOption = Annotated[
    Literal["ultrafast", "superfast", "brisk", "veryfast", "faster", "fast", "medium", "slow", "veryslow"],
    typer.Option("--speed", metavar="PRESET", help="x264's preset, or brisk."),
]
ViewsOption = Annotated[list[str] | None, typer.Option("--view", metavar="VIEW[,VIEW...]")]
_PLAIN_PROGRESS_EVERY_S = 10


def _export(
    kind: Callable[..., Outcome],
    out: Annotated[Path, typer.Option(metavar="DIR", help="New, or an earlier export to resume and bring up to date.")],
    study: DataOption = None,
    purpose: PurposeOption = None,
    participant: ParticipantsOption = None,
    group: GroupsOption = None,
    task: TasksOption = None,
    run: RunsOption = None,
    session: Annotated[int | None, typer.Option(min=1, help="A participant's first, second... visit.")] = None,
    status: StatusOption = "accepted",
    sync_within: Annotated[float, typer.Option(metavar="FRAMES", min=0, help="Leave out views with coarser sync.")] = 2,
    bagit: Annotated[bool, typer.Option("--bagit", help="Make it a BagIt bag.")] = False,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    operator: OperatorOption = None,
    as_json: JsonOption = False,
    **own: Any,
) -> None:
    found = opened(study, purpose, sync_within)
    if kind is sessions and not purpose and not found.is_hand_over:
        scopes = ", ".join(scope for scope in found.protocol.consent.scope_ids if scope != "record")
        raise InputError(
            f"A hand-over needs its purpose. Give --purpose with any of {scopes}; or study, for your team."
        )
    if kind is clips and "study" not in map(str.lower, comma_list(purpose)):
        found = found.for_training()
    takes = [
        take
        for take in chosen(found, participant, group, task, run, status)
        if session in (None, take.manifest.session) and take.status != "recording"
    ]
    views = comma_list(own.pop("view", None))
    with _progress() as on_progress:
        tell = cache(say)  # An export that starts again would say everything twice.
        order = Order(found, takes, out, operator or login_name(), views, bagit, scheduler, tell, on_progress)
        outcome, bad_takes = without_bad_takes(order, partial(kind, **own))
    if as_json:
        print_json({"purpose": found.purpose, "left_out": found.left_out, "bad_takes": bad_takes, **asdict(outcome)})
    else:
        counts = f"Files written: {outcome.written}. Up to date: {outcome.up_to_date}. Removed: {outcome.removed}."
        print(f"{out}, for the purpose {found.purpose!r}. {counts}")
    for name, problem in bad_takes.items():
        say(f"Left out the video of {name}: {problem}")
    if bad_takes or found.damage:
        raise typer.Exit(1)


def command(kind: Callable[..., Outcome]) -> Callable[..., None]:
    def run(**options: Any) -> None:
        _export(kind, **options)

    shared, own = (list(inspect.signature(function).parameters.values())[1:] for function in (_export, kind))
    options = {option.name: option for option in (shared[0], *own, *shared[1:-1])}
    run.__annotations__ = {name: option.annotation for name, option in options.items()}
    run.__annotations__ = types = get_type_hints(run, include_extras=True)
    parameters = [option.replace(kind=option.KEYWORD_ONLY, annotation=types[name]) for name, option in options.items()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__doc__ = kind.__doc__
    return run


@contextmanager
def _progress() -> Iterator[Callable[[float], None]]:
    if sys.stderr.isatty():
        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Exporting", total=1)
            yield lambda share: bar.update(task, completed=share)
        return
    said_s = time.monotonic()

    def in_lines(share: float) -> None:
        nonlocal said_s
        if time.monotonic() - said_s > _PLAIN_PROGRESS_EVERY_S:
            said_s = time.monotonic()
            say(f"{share:.0%} done.")

    yield in_lines


def aligned(
    order: Order,
    fps: FpsOption = 25,
    mosaic: Annotated[bool, typer.Option("--mosaic", help="Also one video of all views.")] = False,
    view: ViewsOption = None,
    crf: CrfOption = 18,
    speed: SpeedOption = "veryfast",
) -> Outcome:
    """Every view on one constant-rate timeline, from the cue to the stop."""
    return export_aligned(order, fps, Quality(crf, speed), mosaic)


def elan(
    order: Order, fps: FpsOption = 25, view: ViewsOption = None, crf: CrfOption = 20, speed: SpeedOption = "veryfast"
) -> Outcome:
    """An ELAN project for each take, with aligned video and the protocol's vocabulary."""
    return export_elan(order, fps, Quality(crf, speed))


def clips(
    order: Order,
    preset: PresetOption = "default",
    split: SplitOption = None,
    seed: SeedOption = None,
    view: ViewsOption = None,
    crf: CrfOption = 18,
    speed: SpeedOption = "brisk",
) -> Outcome:
    """Labelled clips, split by participant, with lists for VideoMAE and MMAction2."""
    return export_clips(order, read_preset(preset), Quality(crf, speed), split, seed)


def sessions(
    order: Order,
    with_audio: Annotated[bool, typer.Option("--with-audio", help="Of those who consented to it.")] = False,
    with_details: Annotated[bool, typer.Option("--with-details", help="Dates, serials, operators and notes.")] = False,
    crf: CrfOption = 16,
    speed: SpeedOption = "veryfast",
) -> Outcome:
    """A hand-over of the takes' own folders, on which all commands for researchers work."""
    return export_sessions(order, Extras(with_audio, with_details), Quality(crf, speed))


def report(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="A study, or a session's folder in one.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: report, or report-SESSION.")] = None,
    video: Annotated[bool, typer.Option(help="Without the players and LED pictures, it takes seconds.")] = True,
    study: DataOption = None,
    purpose: PurposeOption = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    operator: OperatorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write pages that show problems, progress, sync and every take, for any browser."""
    participant, session, scope, name = None, None, None, "report"
    if path and (folder := path.resolve()).match("sub-*/ses-*"):
        if not folder.is_dir() or not folder.name[4:].isdecimal():
            raise InputError(f"{path} is no session's folder. Check the path.")
        path, participant, session = folder.parents[1], [folder.parent.name], int(folder.name[4:])
        scope = f"session {session} of {folder.parent.name.removeprefix('sub-')}"
        name = f"report-{folder.parent.name}-{folder.name}"
    if out is None:
        root = find_data(path or study)
        out = root.with_name(f"{root.name}-{name}") if Path.cwd().is_relative_to(root) else Path(name)
    chosen_ones = {"participant": participant, "session": session, "status": "all"}
    options: dict[str, Any] = {**chosen_ones, "scheduler": scheduler, "operator": operator, "as_json": as_json}
    _export(write_report, out, path or study, purpose, **options, has_video=video, scope=scope)
    say(f"Open {out / 'index.html'}")
