import asyncio

from wakepy import modecount

from rig.capture.concurrency import in_background
from rig.capture.keep_awake import keep_awake_while


def test_the_computer_is_kept_awake_only_while_it_is_needed(monkeypatch):
    monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "1")  # There may be no desktop to ask.

    async def holds(count):
        while modecount() != count:
            await asyncio.sleep(0.02)

    async def two_sessions():
        is_open = False
        async with asyncio.timeout(60), in_background(keep_awake_while(lambda: is_open)):
            for is_open in (True, False, True):
                await holds(int(is_open))

    asyncio.run(two_sessions())
    assert modecount() == 0
