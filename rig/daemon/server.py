"""The daemon's life: what it holds, what it runs, and a clean end."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import zmq
import zmq.asyncio

from rig.capture.concurrency import in_background
from rig.capture.controller import Controller
from rig.capture.keep_awake import keep_awake_while
from rig.capture.offload.judging import start_from
from rig.capture.selftest_results import read_results
from rig.capture.states import Phase
from rig.capture.station import Station
from rig.capture.workers import Workers
from rig.daemon.service import Service
from rig.daemon.sockets import KeyList, answer_requests, bind_local, bind_remote
from rig.devices.config import read_rig
from rig.devices.ownership import owning_devices
from rig.study.home import log_file, work_folder
from rig.study.store import Store, open_store

log = logging.getLogger(__name__)
# A command that runs without a daemon holds the study for a moment.
_LOCK_WAIT_S = 2.0
# A client drops a reply that it has not read by the time the connection closes.
_LAST_REPLY_S = 0.2


def run_daemon(
    root: Path, rig_file: Path, listen: str | None = None, on_ready: Callable[[], None] = lambda: None
) -> None:
    """Until a signal or a client ends it. `listen` is HOST:PORT for remote clients."""
    config, results = read_rig(rig_file), read_results(rig_file)
    with (
        open_store(root, _LOCK_WAIT_S) as store,
        owning_devices(rig_file, config),
        _logging_to(log_file(root)),
        asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner,  # pyzmq cannot use Windows' default.
    ):
        start_from(store, results.known_cameras)
        station = Station(config, store.protocol.recording, work_folder(root), results)
        runner.run(_serve(store, station, rig_file, listen, on_ready))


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


async def _serve(
    store: Store, station: Station, rig_file: Path, listen: str | None, on_ready: Callable[[], None]
) -> None:
    loop = asyncio.get_running_loop()
    with ExitStack() as resources:
        workers = Workers()
        resources.callback(station.close)
        resources.callback(workers.close)
        controller = Controller(store, station, workers)
        service = Service(controller, rig_file)
        resources.callback(service.pages.close)
        station.on_source_back = controller.start_automatic_job
        station.on_pedal = lambda: loop.call_soon_threadsafe(controller.press_pedal)
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if number := getattr(signal, name, None):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(service.shutdown_asked.set))

        context = zmq.asyncio.Context()
        resources.callback(context.destroy, linger=200)
        jobs = []
        if listen:
            remote = bind_remote(context, store.root, listen, resources)
            jobs.append(answer_requests(remote, service, KeyList(store.root).lists_sender_of))
        local = bind_local(context, store.root, service.secret, resources)  # Last: its address says "ready".
        jobs += [answer_requests(local, service, lambda _: False), station.keep_watch()]
        jobs += [service.keep_snapshots_fresh(), workers.warm_up()]
        jobs.append(keep_awake_while(lambda: bool(store.open_session) or controller.phase != Phase.IDLE))
        controller.start_automatic_job()
        async with in_background(controller.run(), *jobs):
            log.info("ready")
            on_ready()
            await service.shutdown_asked.wait()
            await controller.shut_down()
            await asyncio.sleep(_LAST_REPLY_S)
        log.info("stopped")
