"""Child processes for work on video, which can hang or crash in native code and must not stall the daemon."""

import asyncio
import importlib
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from rig.capture.concurrency import run_together
from rig.errors import MediaError
from rig.processes import end_with_parent

# Each may hold a stretch of decoded film, so their number bounds memory.
_COUNT = min(3, os.cpu_count() or 1)
# A heap keeps the size of the worst clip that it has met, so a worker is replaced every thirty takes or so.
_JOBS_PER_WORKER = 100
# Far below any real decoder, so that only a hang runs out of time.
_SLOWEST_BYTES_PER_S = 100e3


def deadline_for(size_bytes: int) -> float:
    return 120 + size_bytes / _SLOWEST_BYTES_PER_S


class Workers:
    def __init__(self) -> None:
        self._all = [_Worker() for _ in range(_COUNT)]
        self._free: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        for worker in self._all:
            self._free.put_nowait(worker)

    async def warm_up(self) -> None:
        """So that the first verdict does not wait for imports."""
        await run_together(self.run(os.getpid, 60) for _ in range(_COUNT))

    async def run[Result](self, job: Callable[[], Result], deadline_s: float) -> Result:
        worker = await self._free.get()  # Waiting in line does not count against the deadline.
        try:
            return await worker.run(job, deadline_s)
        finally:
            self._free.put_nowait(worker)

    def close(self) -> None:
        for worker in self._all:
            worker.close()


class _Worker:
    """A pool of one, since a crash breaks a pool for every job in it."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._jobs = 0

    async def run[Result](self, job: Callable[[], Result], deadline_s: float) -> Result:
        for _ in range(2):  # The process may have been killed while it was idle.
            if self._jobs >= _JOBS_PER_WORKER:
                self.close()
            self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _set_up_worker)
            self._jobs += 1
            try:
                async with asyncio.timeout(deadline_s):
                    return await asyncio.wrap_future(self._pool.submit(job))
            except BrokenProcessPool, TimeoutError:
                self.close()
            except asyncio.CancelledError:
                self.close()
                raise
        raise MediaError("The video is unreadable: it crashes or hangs the decoder.")

    def close(self) -> None:
        pool, self._pool, self._jobs = self._pool, None, 0
        if pool:
            pool.kill_workers()


def _set_up_worker() -> None:
    end_with_parent()
    importlib.import_module("rig.capture.offload.ingest")
    importlib.import_module("cv2").setNumThreads(1)
