"""The frame around every screen: where you are, what is wrong, the one next step, and the devices."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import wraps
from typing import Any, ClassVar, Concatenate, cast

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Button, DataTable, Footer, Input, Static

from rig.capture.states import DOING, Phase
from rig.daemon.views import DeviceView, Snapshot
from rig.errors import RigError
from rig.tui import words
from rig.tui.dialogs import KeyButton
from rig.tui.widgets.gallery import Gallery
lazy from rig.tui.app import RigApp

STEPS = ("Consent", "Briefing", "Preflight", "Record", "Verdict", "Close")


def action[OnScreen: RigScreen, **Arguments](
    steps: Callable[Concatenate[OnScreen, Arguments], Coroutine[Any, Any, None]],
) -> Callable[Concatenate[OnScreen, Arguments], None]:
    """Lets a key's work await dialogs and the daemon, and shows a refusal instead of crashing."""

    @wraps(steps)
    def start(screen: OnScreen, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        screen.rig.run_action_steps(steps(screen, *arguments, **options))

    return start


class RigScreen(Screen[None]):
    STEP: ClassVar[str] = ""
    HELP: ClassVar[str] = ""
    BINDINGS = [Binding("enter", "next", show=False)]

    def __init__(self) -> None:
        super().__init__()
        self._next: Callable[[], None] | None = None
        self._next_label = ""
        self._shown: dict[str, Content] = {}
        self._loaded: object = None
        self._is_ready = False

    @property
    def rig(self) -> RigApp:
        return cast("RigApp", self.app)

    @property
    def is_idle(self) -> bool:
        return self.rig.snapshot.phase == Phase.IDLE

    @property
    def take_id(self) -> str | None:
        """The take that the browser should replay. Without one, it shows the live monitor."""
        return None

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def show(self, snapshot: Snapshot) -> None:
        """Fills the body, and calls `offer`."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Horizontal(Static(id="where"), Static(id="trail"), id="top")
        yield Static(id="failure")
        with Vertical(id="body"):
            yield from self.compose_body()
        yield Horizontal(KeyButton("Enter", "", is_main=True), id="next")
        yield Static(id="devices")
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._is_ready = True
        self.update_all()

    def on_unmount(self) -> None:
        self._is_ready = False

    def on_resize(self) -> None:
        self.query_one(Footer).compact = self.size.width < 110
        self.update_all()

    def update_all(self) -> None:
        if not self._is_ready or not self.children:
            return
        snapshot, session = self.rig.snapshot, self.rig.snapshot.session if self.STEP else None
        where = [
            words.text(
                f"{session.participant} · {session.group}" if session and self.STEP != "Consent" else snapshot.study,
                "bold",
            )
        ]
        where += [
            words.text(flag, "$text-warning")
            for flag, is_on in (("SIMULATED", snapshot.simulated), ("WATCHING", self.rig.is_watching))
            if is_on
        ]
        self.put("where", Content("  ").join(where))
        self.put("trail", self._trail())
        self.put("failure", words.lines(words.text(f"✗ {failure}") for failure in self.rig.failures))
        self.query_one("#failure").display = bool(self.rig.failures)
        self.put("devices", Content("  ").join(map(_badge, snapshot.devices)))
        self.show(snapshot)

    def put(self, widget_id: str, content: Content) -> None:
        """Redraws only what has changed."""
        if widget_id not in self._shown or not content.is_same(self._shown[widget_id]):
            self._shown[widget_id] = content
            self.query_one(f"#{widget_id}", Static).update(content)

    def offer(self, label: str, step: Callable[[], None] | None = None) -> None:
        """What Enter does now. Without `step`, the label says what everyone is waiting for."""
        if self.rig.is_watching and self.STEP and step:
            label, step = f"The operator's next step: {label}", None
        if label != self._next_label:
            self._next_label = label
            button = self.query_one("#next Button", Button)
            button.label = KeyButton.caption("Enter", label) if step else words.text(label)
            button.disabled = step is None
            button.refresh(layout=True)
            self.refresh_bindings()
        self._next = step

    def offer_to_wait(self) -> None:
        snapshot = self.rig.snapshot
        progress = ": {} of {}".format(*snapshot.tally) if snapshot.tally else ""
        self.offer(f"The rig is {DOING[snapshot.phase]}{progress}…")

    def go_back(self) -> None:
        if self.is_current:
            self.dismiss()

    def reload_on_change(self, version: object, load: Callable[[], Awaitable[None]]) -> None:
        if version != self._loaded:
            self._loaded = version
            self.rig.run_query(self, load)

    def action_next(self) -> None:
        if self._next and not (self.STEP and self.rig.is_bouncing):
            self._next()

    @on(Button.Pressed)
    @on(DataTable.RowSelected)
    @on(Input.Submitted)
    def _take_next_step(self) -> None:
        self.action_next()

    async def fetch_pictures(self, take_id: str | None = None) -> None:
        for gallery in self.query(Gallery):
            if gallery.display:
                with suppress(RigError):
                    gallery.show(pictures=await self.rig.link.views(take_id, gallery.picture_width_px))
                    self.update_all()

    def repeat(self, job: Callable[[], Awaitable[None]], pause_s: float) -> None:
        """For as long as this screen is there, and never two at once."""

        async def loop() -> None:
            while True:
                await asyncio.sleep(pause_s / 5)
                await job()
                await asyncio.sleep(pause_s)

        self.rig.run_query(self, loop)

    def _trail(self) -> Content:
        if not self.STEP:
            return words.muted(f"Operator: {self.rig.link.operator}")
        if self.size.width < 100:
            return words.text(f"{self.STEP} · step {STEPS.index(self.STEP) + 1} of {len(STEPS)}", "bold")
        steps = (words.text(f" {step} ", "bold reverse") if step == self.STEP else words.muted(step) for step in STEPS)
        return words.muted(" → ").join(steps)


def _badge(device: DeviceView) -> Content:
    """An idle device has not been looked at lately, so it gets no tick."""
    label = device.name if device.state in ("ready", "idle", "recording") else f"{device.name} {device.state}"
    return words.signed("idle" if device.state in ("idle", "connecting", "by hand") else device.level, label)
