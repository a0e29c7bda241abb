"""The protocol's checklist for this participant's group."""

import asyncio
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Static

from rig.daemon.views import Snapshot
from rig.errors import RigError
from rig.processes import open_quietly
from rig.study.protocol import BriefingStep
from rig.tui import words
from rig.tui.screens.base import action
from rig.tui.screens.session import SessionScreen


class BriefingScreen(SessionScreen):
    STEP = "Briefing"
    HELP = "Do each step with the participant, then tick it with Enter. The manifests say which steps were ticked."
    BINDINGS = [Binding("v", "play_video", "Play video")]

    def compose_body(self) -> ComposeResult:
        yield Static("Brief the participant", classes="heading")
        yield VerticalScroll(Static(id="steps"), classes="card")

    @property
    def _due(self) -> BriefingStep | None:
        session = self.rig.snapshot.session
        return next((step for step in session.briefing if step.id not in session.confirmed), None) if session else None

    def show(self, snapshot: Snapshot) -> None:
        if not snapshot.session or not (due := self._due):
            return
        steps = [
            words.signed(
                "current" if step == due else "ok" if step.id in snapshot.session.confirmed else "idle", step.text
            )
            + words.muted("  Press v to play it." if step == due and step.video else "")
            for step in snapshot.session.briefing
        ]
        self.put("steps", words.text("\n\n").join(steps))
        self.offer(f"Step {snapshot.session.briefing.index(due) + 1} is done", self.action_tick)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return (
            bool(self._due and self._due.video) if action == "play_video" else super().check_action(action, parameters)
        )

    @action
    async def action_tick(self) -> None:
        if self._due:
            await self.rig.command("confirm", step=self._due.id)

    @action
    async def action_play_video(self) -> None:
        if self._due and (video := self._due.video):
            if not Path(video).is_file():
                raise RigError(f"The video is not there. Put it at {video}, or show it some other way.")
            if not await asyncio.to_thread(open_quietly, video):
                raise RigError(f"No player could be started here. Open {video} by hand.")
