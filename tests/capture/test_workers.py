import asyncio
import os
from contextlib import closing
from functools import partial

import cv2
import pytest

from rig.capture import workers
from rig.errors import MediaError


def test_workers_are_replaced_now_and_then_and_after_a_crash(monkeypatch):
    monkeypatch.setattr(workers, "_JOBS_PER_WORKER", 2)

    async def use(pool):
        first, _, third = [await pool.run(os.getpid, 60) for _ in range(3)]
        assert first != third
        assert await pool.run(cv2.getNumThreads, 60) == 1
        with pytest.raises(MediaError, match="crashes or hangs"):
            await pool.run(partial(os._exit, 1), 60)

    with closing(workers.Workers()) as pool:
        asyncio.run(use(pool))


def test_a_crash_does_not_condemn_the_job_beside_it(monkeypatch, tmp_path):
    monkeypatch.setattr(workers, "_COUNT", 2)
    crashed = tmp_path / "crashed"

    async def crash(pool):
        with pytest.raises(MediaError):
            await pool.run(partial(os._exit, 1), 60)
        crashed.touch()

    async def use(pool):
        wait = f"import os, time\nwhile not os.path.exists({str(crashed)!r}): time.sleep(0.01)"
        return await asyncio.gather(pool.run(partial(exec, wait, {}), 60), crash(pool))

    with closing(workers.Workers()) as pool:
        assert asyncio.run(use(pool)) == [None, None]
