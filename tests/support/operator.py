"""Someone at the TUI, through Textual's pilot."""

import asyncio
import os
import re
import time
from contextlib import asynccontextmanager
from pathlib import Path

from textual import events

from rig.tui.app import BOUNCE_S, RigApp


class Operator:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    async def sees(self, *texts):
        give_up_s = time.monotonic() + 40
        while not all(text in self.screen for text in texts):
            assert time.monotonic() < give_up_s, f"{texts} never showed on:\n{self.screen}"
            await asyncio.sleep(0.05)

    async def does(self, next_step):
        await self.sees(f"Enter  {next_step}")
        await asyncio.sleep(BOUNCE_S)
        await self.press("enter")

    async def opens(self, key, dialog):
        await self.press(key)
        await self.sees(dialog)

    async def types(self, text):
        self.app.focused.post_message(events.Paste(text))
        await self.pilot.pause()

    @property
    def masked_screen(self):
        """Measurements and pictures differ from run to run."""
        masked = re.sub(r"\d", "9", re.sub(r"disk \d+ \w+", "disk", self.screen))
        return "\n".join(line for line in masked.split("\n") if not re.search("[▀▄█]", line) and line) + "\n"

    async def matches(self, name):
        path = Path(__file__).parents[1] / "tui" / "screens" / f"{name}.txt"
        if os.environ.get("RIG_UPDATE_SCREENS"):
            await asyncio.sleep(1)
            path.write_text(self.masked_screen, encoding="utf-8")
        expected, give_up_s = path.read_text(encoding="utf-8"), time.monotonic() + 10
        while self.masked_screen != expected:
            assert time.monotonic() < give_up_s, f"{path.name} differs from:\n{self.masked_screen}"
            await asyncio.sleep(0.05)


@asynccontextmanager
async def operator_at(rig, size=(80, 24), **options):
    async with RigApp(rig.study, "tester", **options).run_test(size=size, notifications=True) as pilot:
        yield Operator(pilot)
