"""The app follows the daemon: each snapshot decides which screen shows, so any number of TUIs agree."""

import asyncio
import gc
import tempfile
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from textual import events
from textual.app import App
from textual.binding import Binding
from textual.css.query import NoMatches
from textual.screen import ModalScreen, Screen

from rig.capture.states import TAKE_PHASES, Phase
from rig.daemon.views import FormView, Snapshot
from rig.errors import PreflightError, RefusedError, RigError
from rig.processes import open_quietly
from rig.study.protocol import Protocol
from rig.tui import words
from rig.tui.dialogs import Form, Pick
from rig.tui.link import Link
from rig.tui.screens.base import RigScreen
from rig.tui.screens.briefing import BriefingScreen
from rig.tui.screens.close import CloseScreen
from rig.tui.screens.overview import OverviewScreen
from rig.tui.screens.preflight import PreflightScreen
from rig.tui.screens.record import RecordScreen
from rig.tui.screens.verdict import VerdictScreen
from rig.tui.widgets.real_pictures import PictureMaker

# A second Enter within this of the last is a bounce, or a key held down.
BOUNCE_S = 0.6
_STEP_SCREENS: dict[str, type[RigScreen]] = {
    "briefing": BriefingScreen,
    "preflight": PreflightScreen,
    "record": RecordScreen,
    "review": VerdictScreen,
    "consent": OverviewScreen,
    "collect": CloseScreen,
    "close": CloseScreen,
}


class Faults(typing.Protocol):
    """The demo's hands on the simulated rig."""

    def states(self) -> dict[str, bool]: ...

    def switch(self, label: str, is_on: bool) -> None: ...

    def press_record(self, cameras: Iterable[str], is_on: bool) -> None: ...

    def card_of(self, camera: str) -> Path: ...


class RigApp(App[None]):
    TITLE = "multicam-rig"
    CSS_PATH = "rig.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-low"), (34, "-tall")]
    BINDINGS = [
        Binding("l", "look", "Look"),
        Binding("f", "faults", "Faults"),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
        Binding("ctrl+t", "toggle_dark", "Light or dark", show=False),
        Binding("ctrl+c", "quit", show=False),
        Binding("ctrl+r", "restart_daemon", show=False),
    ]
    snapshot: Snapshot
    protocol: Protocol

    def __init__(
        self,
        study: Path,
        operator: str,
        is_watching: bool = False,
        restart_daemon: Callable[[], None] | None = None,
        faults: Faults | None = None,
        make_picture: PictureMaker | None = None,
    ) -> None:
        super().__init__()
        self.make_picture = make_picture
        self.link, self.is_watching = Link(study, operator), is_watching
        self.last_participant: str | None = None
        self.forms_put_off: list[FormView] = []
        self._restart_daemon, self.faults = restart_daemon, faults
        self._is_connected = False
        self._is_following = True
        # A screen that the operator asked for, in place of the one that is due.
        self._detour: type[RigScreen] | None = None
        self.is_bouncing = False
        self._enter_pressed_s = 0.0
        self._base: RigScreen | None = None
        self._routing = asyncio.Lock()
        self._scratch = tempfile.TemporaryDirectory(prefix="rig-")

    @property
    def scratch_folder(self) -> Path:
        """Private, and gone when the app ends."""
        return Path(self._scratch.name)

    @property
    def failures(self) -> list[str]:
        if not self._is_connected:
            remedy = "Press Ctrl+R to start it again." if self._restart_daemon else "Quit, and start again."
            return [f"The daemon does not answer. Any recording goes on, and will be recovered. {remedy}"]
        alerts = [f"{alert.device}: {alert.text}" for alert in self.snapshot.alerts if alert.level == "failure"]
        alerts += filter(None, [self.snapshot.protocol_problem])
        is_on_screen = isinstance(self._base, PreflightScreen) and self.snapshot.failure_kind == PreflightError.__name__
        return alerts + ([self.snapshot.failure] if self.snapshot.failure and not is_on_screen else [])

    def on_mount(self) -> None:
        gc.freeze()  # A full collection that walked every library's objects would hold a key up for 0.1 s.
        self.run_worker(self._follow_daemon(), group="status")

    def on_unmount(self) -> None:
        self.link.close()
        self._scratch.cleanup()

    async def on_event(self, event: events.Event) -> None:
        if (
            isinstance(event, events.Key | events.MouseDown)
            and not event.is_forwarded
            and getattr(event, "key", "enter") == "enter"
        ):
            self.is_bouncing, self._enter_pressed_s = event.time - self._enter_pressed_s < BOUNCE_S, event.time
        await super().on_event(event)

    async def submit(self, form: Form, send: Callable[[dict[str, str]], Awaitable[object]]) -> None:
        """A refusal brings the form back as it was filled in."""
        while answers := await self.push_screen_wait(form):
            try:
                await send(dict(answers))
                return
            except RigError as error:
                form = form.again(answers, str(error))

    async def ask(self, name: str, /, **arguments: object) -> Any:
        return await self.link.call(name, "", arguments)

    async def command(self, name: str, at_step: str | None = None, /, **arguments: object) -> Any:
        """For the step on screen, or for `at_step` if a dialog was opened at that one."""
        if self.is_watching:
            raise RefusedError("This window only watches. Open `rig tui` without --watch to take over.")
        result = await self.link.call(name, at_step or self.snapshot.step, arguments)
        await self._take_in(Snapshot.model_validate(await self.ask("status")))
        return result

    def run_action_steps(self, steps: Coroutine[Any, Any, None]) -> None:
        """On the app, not the screen: a step usually ends by replacing the screen that began it."""

        async def run() -> None:
            try:
                await steps
            except RigError as error:
                self.bell()
                self.notify(str(error), severity="error", timeout=10, markup=False)

        self.run_worker(run(), group="actions")

    def run_query(self, screen: Screen[None], steps: Callable[[], Awaitable[None]]) -> None:
        """The banner already says so if the daemon is gone."""

        async def run() -> None:
            with suppress(RigError, NoMatches):  # The screen may have gone meanwhile.
                await steps()

        screen.run_worker(run(), group="queries")

    def tell(self, message: str) -> None:
        self.notify(message, timeout=4, markup=False)

    def follow_session(self) -> None:
        self._is_following, self._detour = True, None
        self.forms_put_off.clear()
        self.run_action_steps(self._route())

    def leave_session(self) -> None:
        self._is_following = False
        self.run_action_steps(self._route())

    def detour_to(self, step: str | None) -> None:
        self._detour = _STEP_SCREENS[step] if step else None
        self.run_action_steps(self._route())

    async def _follow_daemon(self) -> None:
        protocol_sha256 = None
        async for snapshot in self.link.snapshots():
            with suppress(RigError):
                if snapshot and snapshot.protocol_sha256 != protocol_sha256:
                    self.protocol = Protocol.model_validate(await self.ask("protocol"))
                    protocol_sha256 = snapshot.protocol_sha256
                await self._take_in(snapshot)

    async def _take_in(self, snapshot: Snapshot | None) -> None:
        if self._base is None and snapshot is None:
            return
        before, failures = (self.snapshot, self.failures) if self._base else (None, [])
        if (
            snapshot
            and before
            and self._is_connected
            and snapshot.number < before.number
            and snapshot.run == before.run
        ):
            return  # Overtaken by the one that a command fetched.
        self._is_connected, self.snapshot = snapshot is not None, snapshot or self.snapshot
        is_cue = before and before.phase != Phase.RECORDING == self.snapshot.phase
        if (
            is_cue
            or set(self.failures) - set(failures)
            or len(self.snapshot.alerts) > len(before.alerts if before else [])
        ):
            self.bell()
        await self._route()

    def _screen_due(self) -> type[RigScreen]:
        """The daemon's next step, unless the operator has gone elsewhere. A take always brings them back."""
        if self.snapshot.phase in TAKE_PHASES:
            self._is_following, self._detour = True, None
        if not self._is_following or (session := self.snapshot.session) is None or session.next_step == "consent":
            self._detour = None
            return OverviewScreen
        due = _STEP_SCREENS[session.next_step]
        return due if due is VerdictScreen else self._detour or due

    async def _route(self) -> None:
        async with self._routing:
            if not isinstance(self._base, due := self._screen_due()):
                if isinstance(self.screen, Form):
                    self.tell("The rig has moved on, so the open form was closed without saving.")
                while len(self.screen_stack) > 2:  # What was asked there no longer applies.
                    await self.screen.dismiss(None)
                is_first, self._base = self._base is None, due()
                await (self.push_screen if is_first else self.switch_screen)(self._base)
            for screen in self.screen_stack:
                if isinstance(screen, RigScreen):
                    screen.update_all()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.faults is not None if action == "faults" else True

    async def action_quit(self) -> None:
        if not isinstance(self.screen, ModalScreen):
            self.run_action_steps(self._confirm_quit())

    async def _confirm_quit(self) -> None:
        text = (
            "The demo's simulated rig ends too."
            if self.faults
            else "Any recording goes on. `rig tui` comes back to this step."
        )
        question = Pick("Close this window?", text, {"y": "Close it"})
        if self._base is None or (await self.push_screen_wait(question)) == "y":
            self.exit()

    def action_help(self) -> None:
        if isinstance(screen := self.screen, RigScreen):
            shown = (
                active.binding for active in screen.active_bindings.values() if active.binding.show and active.enabled
            )
            keys = [
                ("Enter", "The next step, as the button says"),
                *((self.get_key_display(one), one.description) for one in shown),
                ("Ctrl+T", "Light or dark"),
            ]
            table = words.columns([[words.text(key, "bold"), words.text(what)] for key, what in keys])
            self.push_screen(Pick("Help", words.lines([words.text(screen.HELP + "\n"), table]), {}, cancel="Close"))

    def action_look(self) -> None:
        async def open_page(page: str) -> None:
            address = await self.ask("web-address") + page
            if await asyncio.to_thread(open_quietly, address):
                self.tell("It is open in your browser.")
            else:
                self.copy_to_clipboard(address)
                text = f"Open this address in a browser on the rig's computer. It has been copied.\n\n{address}"
                await self.push_screen_wait(Pick("See it in a browser", text, {}, cancel="Close"))

        if isinstance(screen := self.screen, RigScreen):
            self.run_action_steps(open_page(f"take?take={screen.take_id}" if screen.take_id else "monitor"))

    def action_faults(self) -> None:
        async def choose(faults: Faults) -> None:
            states = faults.states()
            options = {
                str(number): f"{'Undo: ' * is_on}{label}"
                for number, (label, is_on) in enumerate(states.items(), start=1)
            }
            if key := await self.push_screen_wait(
                Pick("Cause a fault", "Try one before or during a take, and see what the rig does.", options)
            ):
                label = list(states)[int(key) - 1]
                faults.switch(label, not states[label])
                self.tell(f"Done: {options[key]}.")

        if self.faults:
            self.run_action_steps(choose(self.faults))

    def action_restart_daemon(self) -> None:
        if self._restart_daemon and not self._is_connected:
            self.run_action_steps(asyncio.to_thread(self._restart_daemon))
