"""Answering requests: each is checked, fires at most once, and never raises."""

import asyncio
import json
import logging
import secrets
from collections import OrderedDict
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import to_json

from rig.calibration_workflow.guide import Guide
from rig.capture.concurrency import is_set_within
from rig.capture.controller import Controller
from rig.capture.states import Phase
from rig.capture.take.planning import absent_streams
from rig.daemon import messages as m
from rig.daemon import monitoring, study_commands
from rig.daemon.imports import carry_out_import
from rig.daemon.snapshots import snapshot_of
from rig.daemon.thumbnails import thumbnails
from rig.daemon.views import Snapshot
from rig.errors import InputError, RefusedError, RigError, StaleError
from rig.study.base import describe
from rig.study.manifest import BOX, HOST
from rig.study.protocol import choose

log = logging.getLogger(__name__)
_REMEMBERED_REPLIES = 256
_LONG_POLL_S = 1.0
_REFRESH_S = 0.2


class Service:
    def __init__(self, controller: Controller, rig_file: Path) -> None:
        self.controller, self._rig_file, self.pages = controller, rig_file, monitoring.Pages(controller.store.root)
        self._guide = Guide(controller.store, controller.station, controller.workers)
        self.secret = secrets.token_hex(16)
        self.shutdown_asked = asyncio.Event()
        self._run_id = secrets.token_hex(4)
        self._replies: OrderedDict[str, bytes] = OrderedDict()
        self._content = self._snapshot = snapshot_of(controller, self._guide.progress, self._step)
        self._newer = asyncio.Event()
        self._stale = asyncio.Event()
        controller.on_change = self._stale.set

    async def keep_snapshots_fresh(self) -> None:
        while True:
            await is_set_within(self._stale, _REFRESH_S)
            self._refresh()

    async def answer(self, message: bytes, is_authenticated: bool) -> bytes:
        """`is_authenticated` says that the transport has already checked who this is."""
        try:
            request = m.Request.model_validate_json(message)
        except ValidationError as error:
            return _refusal(_id_in(message), InputError(f"The daemon cannot use this request. {describe(error)}"))
        if not is_authenticated and not secrets.compare_digest(request.secret.encode(), self.secret.encode()):
            return _refusal(
                request.id, RefusedError("The daemon does not know this client. Connect through the study's folder.")
            )
        try:
            command = request.command
            if isinstance(command, m.Status):
                return _reply(request.id, await self._status(command.after))
            if not isinstance(command, m.ShutDown):
                self.controller.store.check_in_place()
            if isinstance(command, m.GetPictures):
                return _reply(request.id, await thumbnails(self.controller, command.take, command.width_px))
            if isinstance(command, m.GetPreview):
                return _reply(request.id, await monitoring.next_preview(self.controller, command.source, command.after))
            if isinstance(command, m.GetReferencePicture):
                return _reply(request.id, monitoring.reference_picture(self.controller, command.source))
            if isinstance(command, m.GetWebAddress):
                return _reply(request.id, await self.pages.address())
            if isinstance(command, m.StudyCommand) and study_commands.only_reads(command):
                return _reply(request.id, study_commands.handle(self.controller.store, command, request.operator))
            return self._change_once(request)
        except RigError as error:
            return _refusal(request.id, error)
        except Exception as error:  # A bug in one command must not end a recording.
            log.exception("%s failed", request.command.name)
            return _refusal(
                request.id,
                RigError(f"Something unforeseen went wrong ({error!r}). `rig doctor --bundle` helps to report it."),
            )

    @property
    def _step(self) -> str:
        return f"{self._run_id}-{self.controller.step}"

    def _refresh(self) -> Snapshot:
        self._stale.clear()
        self.controller.follow_protocol()
        if (content := snapshot_of(self.controller, self._guide.progress, self._step)) != self._content:
            self._content = content
            self._snapshot = content.model_copy(update={"number": self._snapshot.number + 1})
            self._newer.set()
            self._newer = asyncio.Event()
        return self._snapshot

    async def _status(self, after: int | None) -> Snapshot:
        if after is None:
            return self._refresh()
        if after == self._snapshot.number:
            await is_set_within(self._newer, _LONG_POLL_S)
        return self._snapshot

    def _change_once(self, request: m.Request) -> bytes:
        """Nothing here awaits, so a repeat of the request cannot slip in between."""
        if request.id not in self._replies:
            is_current = (
                request.step == self._step
                if request.command.needs_step
                else request.step.startswith(f"{self._run_id}-")
            )
            if not is_current:
                raise StaleError("The rig has moved on since this was asked, so nothing was done. Look, and ask again.")
            self._replies[request.id] = _reply(request.id, self._change(request.command, request.operator))
            self._stale.set()
            if len(self._replies) > _REMEMBERED_REPLIES:
                self._replies.popitem(last=False)
        return self._replies[request.id]

    def _change(self, command: m.Command, operator: str) -> object:
        controller = self.controller
        match command:
            case m.Preflight():
                controller.run_preflight()
            case m.StartTake():
                controller.start_take(command.task, command.run, command.practice, operator)
            case m.StopTake():
                controller.stop_take(command.collect_later)
            case m.Mark():
                controller.rolling_take().mark(command.note, command.seconds_ago)
            case m.Collect():
                controller.collect(operator)
            case m.ClearCards():
                controller.clear_cards(operator, command.without_backup)
            case m.Import():
                controller.run_import(
                    partial(carry_out_import, controller.store, controller.workers, command, operator)
                )
            case m.Calibrate():
                controller.calibrate(
                    partial(self._guide.take_step, command.step, command.board, command.seconds, operator)
                )
            case m.SetLens():
                monitoring.set_lens(controller, self._rig_file, command.source, command.settings)
            case m.GetLightAddress():
                return monitoring.light_address(controller, command.for_phone)
            case m.ShutDown():
                self.shutdown_asked.set()
            case _:
                assert isinstance(command, m.StudyCommand)
                return self._change_records(command, operator)
        return None

    def _change_records(self, command: m.StudyCommand, operator: str) -> object:
        controller = self.controller
        # Enrolling, ticking a checklist and answering a form touch nothing that a job is working on.
        if not isinstance(command, m.Enrol | m.Confirm | m.AnswerForm) and not (
            isinstance(command, m.Override) and controller.phase == Phase.CHECKING
        ):
            controller.require_idle()
        if isinstance(command, m.Override):
            absent = absent_streams(controller.store, controller.station)
            devices = [*(one.name for one in controller.station.sources), *(one.view for one in absent), BOX, HOST]
            command = command.changed(device=choose("device", command.device, devices))
        trial = None
        if isinstance(command, m.StartSession) and command.task is not None:
            trial = controller.store.protocol.trial(command.task, command.run or 1)
        result = study_commands.handle(controller.store, command, operator)
        if isinstance(command, m.StartSession):
            controller.choose_trial(trial)
        if controller.phase == Phase.IDLE and not isinstance(command, m.Enrol | m.AnswerForm):
            controller.failure = None  # The operator has moved on.
            controller.advance_step()
        if isinstance(command, m.Erase):
            self._replies.clear()  # They may hold the participant's notes.
        if isinstance(command, m.Erase | m.Withdraw):
            controller.start_automatic_job()
        return result


def _reply(request_id: str, result: object) -> bytes:
    return to_json({"id": request_id, "result": result})


def _refusal(request_id: str | None, error: RigError) -> bytes:
    return json.dumps({"id": request_id, "error": {"kind": type(error).__name__, "message": str(error)}}).encode()


def _id_in(message: bytes) -> str | None:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return str(json.loads(message)["id"])[:64]
    return None
