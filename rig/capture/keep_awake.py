"""Keeping the computer from going to sleep while it is needed."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

lazy from wakepy import keep

log = logging.getLogger(__name__)
_LOOK_EVERY_S = 0.5


def stay_awake(until: ExitStack) -> bool:
    """Whether the system agreed. The screen stays on too, since it gives the cue."""
    return until.enter_context(keep.presenting(on_fail="pass")).active


async def keep_awake_while(is_needed: Callable[[], bool]) -> None:
    loop = asyncio.get_running_loop()
    # Asking the desktop blocks, and Windows ties the request to the thread that made it.
    with ThreadPoolExecutor(1) as thread:
        while True:
            if is_needed():
                request = ExitStack()
                try:
                    if not await loop.run_in_executor(thread, stay_awake, request):
                        log.warning("This desktop offers no way to keep the computer awake.")
                    while is_needed():
                        await asyncio.sleep(_LOOK_EVERY_S)
                finally:
                    thread.submit(request.close)
            await asyncio.sleep(_LOOK_EVERY_S)
