"""A device as the event loop sees it: each call runs on the device's own thread, under a deadline."""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from rig.devices.source import Transfer
from rig.errors import DeviceError

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())  # Outside the daemon, the caller reports problems itself.

# Drivers time out by themselves. This is for one that is stuck in native code.
_LAST_RESORT_S = 60.0
_CLOSE_S = 12.0


class Device[Driver]:
    def __init__(self, name: str, make_driver: Callable[[], Driver]) -> None:
        self.name, self.driver = name, make_driver()
        # Why the last call failed; None if it did not.
        self.problem: str | None = None
        self.was_tried = asyncio.Event()
        self.calls_in_flight = 0
        self._make_driver, self._thread = make_driver, _DeviceThread(name)

    async def call[Result](self, action: Callable[[Driver], Result], transfer: Transfer | None = None) -> Result:
        """With a `transfer`, the call may go on for as long as bytes keep coming."""
        self.calls_in_flight += 1
        thread, driver = self._thread, self.driver
        # A thread that was left behind must never touch its successor's driver.
        running = asyncio.wrap_future(thread.submit(lambda: action(self.driver if thread is self._thread else driver)))
        try:
            await self._wait_for(running, transfer or Transfer())
            result = running.result()
        except DeviceError as error:
            if self.problem != str(error):
                log.warning("%s: %s", self.name, error)
            self.problem = str(error)
            raise
        finally:
            running.cancel()
            self.calls_in_flight -= 1
            self.was_tried.set()
        self.problem = None
        return result

    async def attempt[Result](self, action: Callable[[Driver], Result]) -> Result | None:
        """For calls whose failure changes nothing but `problem`."""
        with suppress(DeviceError):
            return await self.call(action)
        return None

    async def renew(self, close: Callable[[Driver], object]) -> None:
        """Calls that are already waiting get the new driver."""

        def replace(driver: Driver) -> None:
            close(driver)
            self.driver = self._make_driver()

        await self.call(replace)

    def close(self, action: Callable[[Driver], object]) -> None:
        self._thread.submit(partial(action, self.driver))
        self._thread.end(_CLOSE_S)

    async def _wait_for(self, running: asyncio.Future[Any], transfer: Transfer) -> None:
        while not running.done():
            done_bytes = transfer.done_bytes
            await asyncio.wait([running], timeout=_LAST_RESORT_S)
            if not running.done() and transfer.done_bytes == done_bytes:
                self._thread.end(0)  # Closing the driver could hang too, so both are left behind.
                self.driver, self._thread = self._make_driver(), _DeviceThread(self.name)
                raise DeviceError("its driver hangs. Unplug it and plug it in again.")


class _DeviceThread:
    """Unlike an executor's thread, this one can be left behind if it hangs."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def submit[Result](self, job: Callable[[], Result]) -> Future[Result]:
        if self._thread.ident is None:
            self._thread.start()
        future: Future[Result] = Future()
        self._jobs.put((job, future))
        return future

    def end(self, patience_s: float) -> None:
        self._jobs.put(None)
        if self._thread.ident is not None:
            self._thread.join(patience_s)

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
