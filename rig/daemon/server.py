"""The daemon's life: its locks, its sockets, and a clean end."""

import asyncio
import hashlib
import logging
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import platformdirs
import zmq
import zmq.asyncio
from filelock import FileLock, Timeout
from zmq.auth.asyncio import AsyncioAuthenticator

from rig.capture.controller import Controller
from rig.capture.filing import start_rates_from
from rig.capture.learnt import read_learnt
from rig.capture.station import Station
from rig.capture.workers import Workers
from rig.daemon.access import Address, address_file, is_granted, server_keys
from rig.daemon.messages import MAX_REQUEST_BYTES
from rig.daemon.service import Service
from rig.devices.config import RigConfig, read_rig
from rig.errors import InputError, RefusedError
from rig.study.home import log_file, work_folder
from rig.study.store import Store, open_store

log = logging.getLogger(__name__)
# A command that runs without a daemon holds the study for a moment.
_LOCK_WAIT_S = 2.0
_MAX_REQUESTS_IN_FLIGHT = 64
# A client drops a reply that it has not read by the time the connection closes.
_LAST_REPLY_S = 0.2


def run_daemon(
    root: Path, rig_file: Path, listen: str | None = None, on_ready: Callable[[], None] = lambda: None
) -> None:
    """Until a signal or a client ends it. `listen` is HOST:PORT for remote clients."""
    config, learnt = read_rig(rig_file), read_learnt(rig_file)
    with (
        open_store(root, _LOCK_WAIT_S) as store,
        owning_devices(rig_file, config),
        _logging_to(log_file(root)),
        asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner,  # pyzmq cannot use Windows' default.
    ):
        start_rates_from(store, learnt.rates)
        station = Station(config, store.protocol.recording, work_folder(root), learnt)
        runner.run(_serve(store, station, listen, on_ready))


@contextmanager
def owning_devices(rig_file: Path, config: RigConfig) -> Iterator[None]:
    """A lock for each device, since two rig files can name the same ones."""
    devices = [f"{camera.serial.upper()} {camera.address}" for camera in config.cameras]
    devices += [config.box.port] if config.box else []
    devices += [config.endoscope.source] if config.endoscope and config.endoscope.driver != "stream" else []
    # A simulated rig keeps its locks to itself, and leaves none behind.
    folder = rig_file.parent / "locks" if config.simulated else platformdirs.user_state_path("multicam-rig")
    with ExitStack() as locks:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for device in [str(rig_file), *devices]:
                locks.enter_context(
                    FileLock(folder / f"{hashlib.sha256(device.encode()).hexdigest()[:16]}.lock", timeout=0)
                )
        except Timeout as error:
            raise RefusedError(f"Another daemon is using the rig in {rig_file}. Stop it first.") from error
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}. Check who owns it.") from error
        yield


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler = RotatingFileHandler(path, maxBytes=2 * 2**20, backupCount=4, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.raiseExceptions = False  # A full disk is reported once, by what it stops.
    logger = logging.getLogger("rig")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()


async def _serve(store: Store, station: Station, listen: str | None, on_ready: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    with ExitStack() as resources:
        workers = Workers()
        resources.callback(station.close)
        resources.callback(workers.close)
        controller = Controller(store, station, workers)
        service = Service(controller)
        if station.box:
            station.box.driver.on_pedal = lambda: loop.call_soon_threadsafe(controller.press_pedal)
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if number := getattr(signal, name, None):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(service.shutdown_asked.set))

        context = zmq.asyncio.Context()
        resources.callback(context.destroy, linger=200)
        jobs = (
            [
                _answer_requests(
                    _bind_remote(context, store.root, listen, resources), service, _KeyList(store.root).lists_sender_of
                )
            ]
            if listen
            else []
        )
        jobs.append(
            _answer_requests(_bind_local(context, store.root, service.secret, resources), service, lambda _: False)
        )
        controller.chores_may_be_due()
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(job)
                for job in (*jobs, station.keep_watch(), service.keep_snapshots_fresh(), workers.warm_up())
            ]
            log.info("ready")
            on_ready()
            await service.shutdown_asked.wait()
            await controller.shut_down()
            await asyncio.sleep(_LAST_REPLY_S)
            for task in tasks:
                task.cancel()
        log.info("stopped")


def _router(context: zmq.asyncio.Context) -> zmq.asyncio.Socket:
    socket = context.socket(zmq.ROUTER)
    socket.maxmsgsize, socket.rcvhwm, socket.sndhwm = MAX_REQUEST_BYTES, 64, 64
    return socket


def _bind_local(context: zmq.asyncio.Context, root: Path, secret: str, resources: ExitStack) -> zmq.asyncio.Socket:
    socket = _router(context)
    if zmq.has("ipc") and sys.platform != "win32":
        # Private to this user, and short: a socket's path may have about 100 bytes.
        short = "/tmp" if len(tempfile.gettempdir().encode()) > 60 else None
        socket.bind(f"ipc://{resources.enter_context(tempfile.TemporaryDirectory(prefix='rig-', dir=short))}/socket")
    else:
        socket.bind("tcp://127.0.0.1:*")
    Address(socket.get_string(zmq.LAST_ENDPOINT), secret).save(address_file(root))
    resources.callback(address_file(root).unlink, missing_ok=True)
    return socket


class _KeyList:
    def __init__(self, root: Path) -> None:
        self._root = root

    def callback(self, _domain: str, key: bytes) -> bool:
        return is_granted(self._root, key)

    def lists_sender_of(self, message: zmq.Frame) -> bool:
        """Asked for every request, so that revoking a key also ends the connections that it opened."""
        return is_granted(self._root, str(message.get("User-Id")).encode())


def _bind_remote(context: zmq.asyncio.Context, root: Path, listen: str, resources: ExitStack) -> zmq.asyncio.Socket:
    """CURVE alone admits anyone who knows the server's public key, so each client's own is checked too."""
    authenticator = AsyncioAuthenticator(context)
    authenticator.start()
    resources.callback(authenticator.stop)
    authenticator.configure_curve_callback(credentials_provider=_KeyList(root))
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


async def _answer_requests(socket: zmq.asyncio.Socket, service: Service, is_known: Callable[[zmq.Frame], bool]) -> None:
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
