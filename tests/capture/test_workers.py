import asyncio
import os
from contextlib import closing
from functools import partial

import cv2
import pytest

from rig.capture import workers
from rig.errors import MediaError


def test_workers_are_replaced_now_and_then_and_after_a_crash(monkeypatch):
    monkeypatch.setattr(workers, "_JOBS_PER_POOL", 2)

    async def use(pool):
        first, _, third = [await pool.run(os.getpid, 60) for _ in range(3)]
        assert first != third
        assert await pool.run(cv2.getNumThreads, 60) == 1
        with pytest.raises(MediaError, match="crashes or hangs"):
            await pool.run(partial(os._exit, 1), 60)

    with closing(workers.Workers()) as pool:
        asyncio.run(use(pool))
