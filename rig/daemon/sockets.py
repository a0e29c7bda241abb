"""Where the daemon listens, and how requests reach its service."""

import asyncio
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import zmq
import zmq.asyncio
from zmq.auth.asyncio import AsyncioAuthenticator

from rig.daemon.access import Address, address_file, is_granted, server_keys
from rig.daemon.messages import MAX_REQUEST_BYTES
from rig.daemon.service import Service
from rig.errors import InputError
from rig.study.home import folder_identity

_MAX_REQUESTS_IN_FLIGHT = 64


def _router(context: zmq.asyncio.Context) -> zmq.asyncio.Socket:
    socket = context.socket(zmq.ROUTER)
    socket.maxmsgsize, socket.rcvhwm, socket.sndhwm = MAX_REQUEST_BYTES, 64, 64
    return socket


def bind_local(context: zmq.asyncio.Context, root: Path, secret: str, resources: ExitStack) -> zmq.asyncio.Socket:
    socket = _router(context)
    if zmq.has("ipc") and sys.platform != "win32":
        # Private to this user, and short: a socket's path may have about 100 bytes.
        short = "/tmp" if len(tempfile.gettempdir().encode()) > 60 else None
        socket.bind(f"ipc://{resources.enter_context(tempfile.TemporaryDirectory(prefix='rig-', dir=short))}/socket")
    else:
        socket.bind("tcp://127.0.0.1:*")
    address = Address(socket.get_string(zmq.LAST_ENDPOINT), secret, folder_identity=folder_identity(root))
    address.save(address_file(root))
    resources.callback(address_file(root).unlink, missing_ok=True)
    return socket


class KeyList:
    def __init__(self, root: Path) -> None:
        self._root = root

    def callback(self, _domain: str, key: bytes) -> bool:
        return is_granted(self._root, key)

    def lists_sender_of(self, message: zmq.Frame) -> bool:
        """Asked for every request, so that revoking a key also ends the connections that it opened."""
        return is_granted(self._root, str(message.get("User-Id")).encode())


def bind_remote(context: zmq.asyncio.Context, root: Path, listen: str, resources: ExitStack) -> zmq.asyncio.Socket:
    """CURVE alone admits anyone who knows the server's public key, so each client's own is checked too."""
    authenticator = AsyncioAuthenticator(context)
    authenticator.start()
    resources.callback(authenticator.stop)
    authenticator.configure_curve_callback(credentials_provider=KeyList(root))
    socket, keys = _router(context), server_keys(root)
    socket.curve_publickey, socket.curve_secretkey = keys.public_key.encode(), keys.secret_key.encode()
    socket.curve_server = True
    try:
        socket.bind(f"tcp://{listen}")
    except zmq.ZMQError as error:
        raise InputError(
            f"The daemon cannot listen on {listen} ({error}). Give a free HOST:PORT of this computer."
        ) from error
    return socket


async def answer_requests(socket: zmq.asyncio.Socket, service: Service, is_known: Callable[[zmq.Frame], bool]) -> None:
    room = asyncio.Semaphore(_MAX_REQUESTS_IN_FLIGHT)

    async def answer(sender: zmq.Frame, message: zmq.Frame) -> None:
        try:
            await socket.send_multipart([sender, await service.answer(message.bytes, is_known(message))])
        finally:
            room.release()

    async with asyncio.TaskGroup() as group:
        while True:
            await room.acquire()
            sender, *_, message = await socket.recv_multipart(copy=False)
            group.create_task(answer(sender, message))
            await asyncio.sleep(0)  # A flood must not starve the take.
