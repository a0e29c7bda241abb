"""Waiting with a limit. Python 3.11's own `wait_for` can swallow a cancellation, and so hang a shutdown."""

import asyncio
from contextlib import suppress


async def is_set_within(event: asyncio.Event, limit_s: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(limit_s):
            await event.wait()
    return event.is_set()
