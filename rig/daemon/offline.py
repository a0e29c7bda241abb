"""Commands on a study's records, through its daemon if one runs and directly if none does."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, cast
lazy import asyncio

lazy from pydantic import ValidationError
lazy from pydantic_core import to_jsonable_python

from rig.daemon.access import address_file
from rig.daemon.client import Client
from rig.errors import InputError, NoDaemonError, RefusedError, StudyBusyError
from rig.study.home import is_being_written
lazy from rig.capture.offload.remove_sound import has_sound_to_remove, remove_unconsented_sound
lazy from rig.capture.states import Tally
lazy from rig.capture.workers import Workers
lazy from rig.daemon import messages, study_commands
lazy from rig.daemon.imports import carry_out_import
lazy from rig.study.base import describe
lazy from rig.study.contents import Contents
lazy from rig.study.store import Store, open_store

_DAEMON_START_S = 20.0


def wait_for_daemon(client: Client, patience_s: float = 0.0) -> dict[str, Any]:
    """Waits for a daemon that is starting: one that holds the study, or does within `patience_s`."""
    started_s = time.monotonic()
    while True:
        waited_s = time.monotonic() - started_s
        is_coming = client.study.is_dir() and waited_s < _DAEMON_START_S and is_being_written(client.study)
        try:
            if is_coming or client.study.is_file() or not address_file(client.study).exists():
                return client.status()
            raise client.absent()  # The address is a dead daemon's.
        except NoDaemonError:
            if not is_coming and waited_s >= patience_s:
                raise
        time.sleep(0.05)


def call_on_records(client: Client, name: str, **arguments: object) -> Any:
    return call_for_each(client, name, [arguments])[0]


def call_for_each(client: Client, name: str, calls: Sequence[Mapping[str, object]]) -> Any:
    """The same command with each of these arguments. The study is opened only once."""
    return _either(
        client,
        lambda: [client.call_when_free(name, **arguments) for arguments in calls],
        lambda: _call_directly(client, name, calls),
    )


def import_clips(client: Client, show: Callable[[dict[str, Any]], None], /, **arguments: object) -> Any:
    return _either(
        client,
        lambda: client.run_job("import", show, **arguments)["imported"],
        lambda: _call_directly(client, "import", [arguments])[0],
    )


def _either(client: Client, through_daemon: Callable[[], Any], directly: Callable[[], Any]) -> Any:
    give_up_s = time.monotonic() + _DAEMON_START_S
    while True:
        try:
            wait_for_daemon(client)
        except NoDaemonError:
            if client.study.is_file() or time.monotonic() > give_up_s:
                raise
            with suppress(StudyBusyError):  # Another command, or a daemon, has just taken the study.
                return directly()
        else:
            return through_daemon()


def _call_directly(client: Client, name: str, calls: Sequence[Mapping[str, object]]) -> list[Any]:
    try:
        documents = ({"id": "local", "operator": client.operator, "command": {"name": name, **own}} for own in calls)
        requests = list(map(messages.Request.model_validate, documents))
    except ValidationError as error:
        raise InputError(describe(error)) from error
    if os.access(client.study, os.W_OK):
        with open_store(client.study) as store:
            return [_carry_out(store, request) for request in requests]
    command = requests[0].command
    if not (isinstance(command, messages.StudyCommand) and study_commands.only_reads(command)):
        raise RefusedError(f"{client.study} is read-only. Work on the original, or on a copy that you may write to.")
    # Reading uses none of a store's ways to write.
    return [_carry_out(cast("Store", Contents(client.study)), request) for request in requests]


def _carry_out(store: Store, request: messages.Request) -> Any:
    if isinstance(request.command, messages.StudyCommand):
        try:
            return to_jsonable_python(study_commands.handle(store, request.command, request.operator))
        finally:
            if isinstance(request.command, messages.Withdraw):
                _remove_sound(store, request.operator)
    assert isinstance(request.command, messages.Import)
    with closing(Workers()) as workers:
        job = carry_out_import(store, workers, request.command, request.operator, Tally())
        return to_jsonable_python(asyncio.run(job))


def _remove_sound(store: Store, operator: str) -> None:
    if has_sound_to_remove(store):
        with closing(Workers()) as workers:
            asyncio.run(remove_unconsented_sound(store, workers, operator))
