"""Commands that record takes and decide on them."""

import sys
from typing import Annotated, Any

import typer

from rig.cli.common import (
    SYNC_HEADER,
    JsonOption,
    OperatorOption,
    ReasonOption,
    RunOption,
    StudyOption,
    TaskOption,
    daemon_for,
    on_records,
    print_checks,
    print_json,
    print_table,
    say,
    show_progress,
    sync_cells,
)
lazy from rig.study.manifest import Manifest, Stream

TakeArgument = Annotated[
    str | None, typer.Argument(metavar="[TAKE]", help="A take's folder. Default: the one that awaits review.")
]


def print_take(take: dict[str, Any], as_json: bool) -> bool:
    """Returns whether nothing is wrong with it."""
    manifest = Manifest.model_validate(take)
    if as_json:
        print_json(take)
    else:
        print(f"{manifest.folder}: {manifest.status}".ljust(40))
        print_table(["view", "frames", *SYNC_HEADER], map(_stream_cells, manifest.streams))
        for line in filter(None, [manifest.interruption, *manifest.warnings]):
            print(line)
    return not manifest.complaints and not manifest.absent_views


def _stream_cells(stream: Stream) -> list[object]:
    *figures, verdict, _ = sync_cells(stream.sync.model_dump())
    if stream.state == "awaited":
        return [stream.name, None, *figures, "awaited", "Import its card with `rig import`."]
    return [stream.name, stream.frames, *figures, verdict, stream.complaint or ""]


def preflight(study: StudyOption = None, as_json: JsonOption = False) -> None:
    """Check every device, and that each view sees the LED."""
    with daemon_for(study, None) as client:
        snapshot = client.run_job("preflight", show_progress)
    if as_json:
        print_json(snapshot["checks"])
    else:
        print_checks(snapshot["checks"])
    overrides = snapshot["session"]["overrides"] if snapshot["session"] else {}
    raise typer.Exit(
        any(check["level"] == "failure" and check["device"] not in overrides for check in snapshot["checks"])
    )


def start(
    task: TaskOption = None,
    run: RunOption = None,
    practice: Annotated[bool, typer.Option("--practice", help="Keep this take out of the data set.")] = False,
    study: StudyOption = None,
    operator: OperatorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start the next trial. Returns at the cue to begin."""
    with daemon_for(study, operator) as client:
        by_hand = ", ".join(one["name"] for one in client.status()["devices"] if one["delivery"] == "import")
        if by_hand and sys.stdin.isatty():
            typer.confirm(f"Start {by_hand} by hand. Recording?", default=True, abort=True, err=True)
        take = client.run_job("start-take", show_progress, task=task, run=run, practice=practice)["take"]
    if as_json:
        print_json(take)
    elif take:
        say(f"Recording {take['title']}. Begin now.")


def mark(
    note: Annotated[str, typer.Argument(help="What happened.")] = "",
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Mark this moment of the take."""
    with daemon_for(study, operator) as client:
        client.call("mark", note=note)


def stop(
    later: Annotated[bool, typer.Option("--collect-later", help="Leave the clips on the cards for now.")] = False,
    study: StudyOption = None,
    operator: OperatorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop the take, and wait for its verdict. Exits with 1 unless every view passes."""
    with daemon_for(study, operator) as client:
        snapshot = client.run_job("stop-take", show_progress, collect_later=later)
        take = client.call("take", take=snapshot["last_take_id"])
    if later and not as_json:
        say("Stopped. `rig take collect` fetches the clips and gives the verdict.")
    elif not print_take(take, as_json) and not later:
        raise typer.Exit(1)


def collect(study: StudyOption = None, operator: OperatorOption = None) -> None:
    """Fetch every clip that is still on a card. Exits with 1 if any stays there."""
    with daemon_for(study, operator) as client:
        client.run_job("collect", show_progress)
        left = client.call("overview")["clips_to_collect"]
    say(f"{left} clips could not be fetched. `rig overview` says whose." if left else "No clip is left to collect.")
    raise typer.Exit(bool(left))


def accept(
    take: TakeArgument = None, reason: ReasonOption = None, study: StudyOption = None, operator: OperatorOption = None
) -> None:
    """Accept a take, in place of any other of its trial. One with a fault needs a reason."""
    accepted = on_records(study, operator, "accept", take=take, reason=reason)
    say(
        f"Take {accepted['take']} of {accepted['task']}, run {accepted['run']}: "
        f"{accepted['status']}{', flagged' * accepted['flagged']}."
    )


def reject(
    take: TakeArgument = None, reason: ReasonOption = None, study: StudyOption = None, operator: OperatorOption = None
) -> None:
    """Reject a take, so that its trial is due again. The take is kept."""
    rejected = on_records(study, operator, "reject", take=take, reason=reason)
    say(f"Take {rejected['take']} of {rejected['task']}, run {rejected['run']}: {rejected['status']}.")


def show(take: TakeArgument = None, study: StudyOption = None, as_json: JsonOption = False) -> None:
    """Show a take's verdict."""
    print_take(on_records(study, None, "take", take=take), as_json)


def move(
    take: Annotated[str, typer.Argument(help="A take's folder.")],
    participant: Annotated[str | None, typer.Option(metavar="ID", help="Whose take it really is.")] = None,
    task: TaskOption = None,
    run: RunOption = None,
    reason: ReasonOption = None,
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Refile a take under another participant or trial, and print its new folder."""
    moved = on_records(
        study, operator, "move", take=take, participant=participant, task=task, run=run, reason=reason or ""
    )
    print((manifest := Manifest.model_validate(moved)).folder)
    if manifest.status in ("recorded", "incomplete"):
        say("It awaits a decision. Any take that is accepted for that trial stays so, unless you give a reason.")
