"""Commands that run the daemon, reach it, and say who else may."""

import os
import re
import time
from pathlib import Path
from typing import Annotated

import typer

from rig.cli.common import (
    JsonOption,
    OperatorOption,
    RigOption,
    StudyOption,
    WithParentOption,
    client_for,
    print_json,
    print_table,
    say,
)
from rig.errors import InputError, NoDaemonError
from rig.study.home import find_study, is_being_written
lazy from rig.cli.children import start_daemon
lazy from rig.daemon.access import grant_remote, remote_folder
lazy from rig.daemon.offline import wait_for_daemon
lazy from rig.daemon.server import run_daemon
lazy from rig.devices.config import find_rig_file
lazy from rig.processes import when_parent_ends
lazy from rig.study.home import keep_private
lazy from rig.tui.app import RigApp
lazy from rig.tui.widgets.real_pictures import picture_maker

KeyNameArgument = Annotated[str, typer.Argument(metavar="NAME", help="Of the person or computer.")]


def daemon(
    study: StudyOption = None,
    rig: RigOption = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Also serve clients with a key from `rig remote grant`.")
    ] = None,
    with_parent: WithParentOption = False,
) -> None:
    """Run the daemon that owns the devices and the study. Ctrl-C ends it, and any take, cleanly."""
    if with_parent:
        when_parent_ends(lambda: os._exit(1))
    root = find_study(study)
    run_daemon(root, find_rig_file(rig, root), listen, on_ready=lambda: say(f"The daemon for {root} is ready."))


def tui(
    study: StudyOption = None,
    rig: RigOption = None,
    operator: OperatorOption = None,
    watch: Annotated[bool, typer.Option("--watch", help="Only look; change nothing.")] = False,
) -> None:
    """Open the operator's screen, and start the daemon if none runs."""
    with client_for(study, operator) as client:

        def ensure_daemon() -> None:
            try:
                wait_for_daemon(client)
            except NoDaemonError:
                if client.study.is_file():
                    raise
                start_daemon(client.study, find_rig_file(rig, client.study), with_parent=False)

        ensure_daemon()
        RigApp(
            client.study, client.operator, is_watching=watch, restart_daemon=ensure_daemon, make_picture=picture_maker()
        ).run()
        if client.study.is_file() or is_being_written(client.study):
            say("The rig is still running in the background. `rig stop` ends it.")


def status(
    study: StudyOption = None,
    _rig: Annotated[Path | None, typer.Option("--rig", hidden=True)] = None,
    as_json: JsonOption = False,
) -> None:
    """Say what the rig is doing. Exits with 0 only if a daemon answers."""
    with client_for(study) as client:
        snapshot = client.status()
    if as_json:
        return print_json(snapshot)
    print(f"{snapshot['study']}{' (simulated)' * snapshot['simulated']}: {snapshot['phase']}")
    if session := snapshot["session"]:
        done = sum(trial["state"] in ("accepted", "skipped") for trial in session["trials"])
        print(
            f"{session['participant']}, session {session['number']}: "
            f"{done} of {len(session['trials'])} trials done; next: {session['next_step']}"
        )
    if take := snapshot["take"]:
        print(f"{take['title']}: {take['elapsed_s']} s")
    print_table(["device", "state", ""], ([one["name"], one["state"], one["detail"]] for one in snapshot["devices"]))
    for line in [snapshot["failure"], *(f"{alert['device']}: {alert['text']}" for alert in snapshot["alerts"])]:
        if line:
            print(line)
    return None


def stop(study: StudyOption = None, operator: OperatorOption = None) -> None:
    """End the daemon. A take in progress is closed and collected first."""
    with client_for(study, operator) as client:
        client.call("shut-down")
    while client.study.is_dir() and is_being_written(client.study):
        time.sleep(0.1)
    say("The daemon has stopped.")


def grant(
    name: KeyNameArgument,
    address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where that computer reaches `rig daemon --listen`.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The access file to hand over. Keep it secret.")],
    study: StudyOption = None,
) -> None:
    """Make an access file. Elsewhere, it takes the place of the study: --study FILE."""
    root = find_study(study)
    keep_private(root)
    if out.exists() or not out.absolute().parent.is_dir():
        raise InputError(f"{out} exists already, or its folder does not. Choose another file.")
    grant_remote(root, _checked(name), address).save(out)


def revoke(name: KeyNameArgument, study: StudyOption = None) -> None:
    """Take an access file's key off the list, at once."""
    key = remote_folder(find_study(study)) / f"{_checked(name)}.pub"
    if not key.exists():
        raise InputError(f"Nobody named {name!r} has access. The names are those of the files in {key.parent}.")
    key.unlink()


def _checked(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,40}", name):
        raise InputError(f"{name!r} cannot name a key. Use letters, digits and dashes.")
    return name
