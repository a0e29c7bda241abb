"""Speaking to the daemon. Imports little, so that commands start quickly."""

import json
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import zmq

from rig import errors
from rig.daemon.access import Address, address_file
from rig.errors import NoDaemonError, RigError
from rig.study.home import folder_identity, login_name

Reply = dict[str, Any]
_CONNECT_MS = 1000
_REPLY_MS = 30_000
_STATUS_MS = 5000


class Client:
    """`study` is the study's folder, or an access file for a daemon elsewhere. Use from one thread at a time."""

    def __init__(self, study: Path, operator: str | None = None) -> None:
        self.study, self.operator = study, operator or login_name()
        self._socket: zmq.Socket[bytes] | None = None
        self._secret = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def status(self, after: int | None = None) -> Reply:
        return dict(self._exchange({"name": "status", "after": after}, "", _STATUS_MS))

    def call(self, name: str, at_step: str | None = None, /, **arguments: object) -> Any:
        """`at_step` is that of the snapshot which the caller acted on; by default, the current one."""
        step = self.status()["step"] if at_step is None else at_step
        return self._exchange({"name": name, **arguments}, step, _REPLY_MS)

    def call_when_free(self, name: str, /, **arguments: object) -> Any:
        """Waits for work that the daemon began by itself, such as recovery. Never waits for a take."""
        while True:
            snapshot = self.wait_until(lambda snapshot: not snapshot["is_job_automatic"])
            try:
                return self.call(name, snapshot["step"], **arguments)
            except errors.RefusedError:
                if self.status()["automatic_jobs"] == snapshot["automatic_jobs"]:
                    raise

    def run_job(self, name: str, show: Callable[[Reply], None] | None = None, /, **arguments: object) -> Reply:
        """Begins a job and follows it to its end or, for a take, to its cue. Raises if it fails."""
        self.call_when_free(name, **arguments)
        snapshot = self.wait_until(lambda snapshot: snapshot["phase"] in ("idle", "recording"), show)
        if snapshot["failure"]:
            raise getattr(errors, snapshot["failure_kind"], RigError)(snapshot["failure"])
        return snapshot

    def wait_until(self, is_done: Callable[[Reply], bool], show: Callable[[Reply], None] | None = None) -> Reply:
        snapshot = self.status()
        while not is_done(snapshot):
            if show:
                show(snapshot)
            snapshot = self.status(after=snapshot["number"])
        return snapshot

    def _exchange(self, command: dict[str, object], step: str, patience_ms: int) -> Any:
        socket, request_id = self._socket or self._connect(), secrets.token_hex(8)
        request = {
            "id": request_id,
            "secret": self._secret,
            "step": step,
            "operator": self.operator,
            "command": command,
        }
        try:
            socket.send(json.dumps(request).encode())
            socket.rcvtimeo = patience_ms
            while (reply := json.loads(socket.recv()))["id"] not in (request_id, None):
                pass
        except zmq.Again as error:
            self.close()  # Or the request would wait in the socket, and fire when a daemon appears.
            raise self.absent() from error
        if failure := reply.get("error"):
            raise getattr(errors, failure["kind"], RigError)(failure["message"])
        return reply["result"]

    def _connect(self) -> zmq.Socket[bytes]:
        try:
            address = Address.load(self.study if self.study.is_file() else address_file(self.study))
        except OSError as error:
            raise self.absent() from error
        if self.study.is_dir() and address.folder_identity != folder_identity(self.study):
            raise self.absent()
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        socket.immediate, socket.linger, socket.sndtimeo = True, 0, _CONNECT_MS
        try:
            if address.server_key:
                socket.curve_serverkey = address.server_key.encode()
                socket.curve_publickey = address.public_key.encode()
                socket.curve_secretkey = address.secret_key.encode()
            socket.connect(address.endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise errors.InputError(f"{self.study} gives no usable address ({error}). Make it again.") from error
        self._socket, self._secret = socket, address.secret
        return socket

    def absent(self) -> NoDaemonError:
        return NoDaemonError(f"No daemon answers for {self.study}. Start one with `rig daemon` or `rig tui`.")
