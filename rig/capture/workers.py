"""Child processes for work on video, which can hang or crash in native code and must not stall the daemon."""

import asyncio
import importlib
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from rig.errors import MediaError
from rig.processes import end_with_parent, stop_pool

Result = TypeVar("Result")
# Each may hold a stretch of decoded film, so their number bounds memory.
_COUNT = min(3, os.cpu_count() or 1)
# A heap keeps the size of the worst clip that it has met, so workers are replaced every thirty takes or so.
_JOBS_PER_POOL = 200


class Workers:
    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._free = asyncio.Semaphore(_COUNT)
        self._begun = self._running = 0

    async def warm_up(self) -> None:
        """So that the first verdict does not wait for imports."""
        await asyncio.gather(*(self.run(os.getpid, 60) for _ in range(_COUNT)))

    async def run(self, job: Callable[[], Result], deadline_s: float) -> Result:
        if self._begun >= _JOBS_PER_POOL and not self._running:
            self.close()
        self._begun, self._running = self._begun + 1, self._running + 1
        try:
            return await self._run(job, deadline_s)
        finally:
            self._running -= 1

    async def _run(self, job: Callable[[], Result], deadline_s: float) -> Result:
        async with self._free:  # Waiting in line does not count against the deadline.
            for _ in range(2):  # One job's crash breaks the pool for its innocent neighbours too.
                pool = self._pool = self._pool or ProcessPoolExecutor(
                    _COUNT, multiprocessing.get_context("spawn"), _set_up_worker
                )
                try:
                    async with asyncio.timeout(deadline_s):
                        return await asyncio.wrap_future(pool.submit(job))
                except (BrokenProcessPool, TimeoutError):
                    if pool is self._pool:
                        self.close()
        raise MediaError("The video is unreadable: it crashes or hangs the decoder.")

    def close(self) -> None:
        pool, self._pool, self._begun = self._pool, None, 0
        if pool:
            stop_pool(pool)


def _set_up_worker() -> None:
    end_with_parent()
    importlib.import_module("rig.capture.ingest")
    importlib.import_module("cv2").setNumThreads(1)
