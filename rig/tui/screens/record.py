"""Before and during a take."""

import asyncio
import time

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Static

from rig.capture.states import Phase
from rig.daemon.views import Snapshot
from rig.tui import words
from rig.tui.dialogs import Form, Pick, reason_form
from rig.tui.screens.base import action
from rig.tui.screens.session import SessionScreen, trial_list
from rig.tui.widgets.big_text import BigText
from rig.tui.widgets.gallery import Gallery
from rig.tui.widgets.questions import Question

_CUE_SHOWN_S = 2
_LISTED_TRIALS = 8


class RecordScreen(SessionScreen):
    STEP = "Record"
    HELP = (
        "Enter or the pedal starts the take. The LEDs flash for two seconds; the participant begins at BEGIN and "
        "the beep. To stop, press Enter and then y, or the pedal, and keep the LEDs clear until they have flashed "
        "again. Closing this window does not stop a recording."
    )
    BINDINGS = [
        Binding("m", "mark", "Mark"),
        Binding("n", "note", "Note"),
        Binding("p", "practise", "Practice"),
        Binding("k", "skip", "Skip"),
        Binding("d", "devices", "Devices"),
        Binding("c", "collect", "Collect"),
    ]

    def compose_body(self) -> ComposeResult:
        yield Static(id="title", classes="heading")
        yield Static(id="instructions")
        yield BigText()
        yield Static(id="caption")
        yield Static(id="warnings")
        yield Horizontal(Static(id="trials"), Static(id="evidence"), Gallery(self.rig.make_picture), id="below")

    def on_mount(self) -> None:
        self.repeat(self._watch_views, 1.0)

    async def _watch_views(self) -> None:
        if self.rig.snapshot.phase == Phase.RECORDING:
            await self.fetch_pictures()

    def show(self, snapshot: Snapshot) -> None:
        session, take, phase = snapshot.session, snapshot.take, snapshot.phase
        subject = take or (session and session.next_trial)
        again = f" · take {take.number}" if take and take.number > 1 else ""
        self.put("title", words.text(subject.title + again if subject else ""))
        self.put("instructions", words.text(subject.instructions if subject else ""))
        self.put(
            "warnings",
            words.lines(
                words.signed("warning", f"{one.device}: {one.text}")
                for one in snapshot.alerts
                if one.level == "warning"
            ),
        )
        self.query_one("#warnings").display = any(one.level == "warning" for one in snapshot.alerts)
        if session:
            self.put("trials", trial_list(session, _LISTED_TRIALS))
        devices = [
            [words.signed(one.level, one.name), words.text(one.state), words.muted(one.detail)]
            for one in snapshot.devices
        ]
        self.put("evidence", words.columns(devices))
        gallery = self.query_one(Gallery)
        gallery.display = phase == Phase.RECORDING and self.size.width >= 130
        # Cameras give pictures during a take only where the self-test has shown that to be harmless.
        views = [one.name for one in snapshot.devices if one.previews_in_takes]
        gallery.show({name: name for name in views})
        gallery.set_class(len(views) > 1, "-several")
        self.set_class(phase != Phase.IDLE, "-rolling")

        if phase == Phase.RECORDING and take:
            is_cue = take.elapsed_s < _CUE_SHOWN_S
            marks = f" · marks: {take.marks}" * bool(take.marks)
            self._announce(
                "BEGIN" if is_cue else words.clock(take.elapsed_s),
                f"● RECORDING{marks}",
                "-go" if is_cue else "-recording",
            )
            self.offer("Stop the take…", self.action_stop)
        elif phase == Phase.CLOSING:
            self._announce("WAIT", "Keep the LEDs clear until they have flashed.", "-wait")
            self.offer("Stopping…")
        elif phase != Phase.IDLE:
            self._announce(
                "WAIT",
                "Do not begin yet. "
                + ("The LEDs are flashing." if phase == Phase.OPENING else "Devices are starting."),
                "-wait",
            )
            self.offer("Starting…")
        else:
            waiting = session.uncollected_takes if session else 0
            caption = f"Takes waiting to be collected: {waiting}." if waiting else "Nothing is being recorded."
            reminder = f" Start {' and '.join(snapshot.hand_started)} by hand first." if snapshot.hand_started else ""
            self._announce("READY", caption + reminder, "-ready")
            self.offer("Start the take", self.action_start)

    def _announce(self, big: str, caption: str, mood: str) -> None:
        self.query_one(BigText).words = big
        self.put("caption", words.text(caption))
        for widget in (self.query_one(BigText), self.query_one("#caption")):
            if not widget.has_class(mood):
                widget.set_classes(mood)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        snapshot = self.rig.snapshot
        if action in ("mark", "note"):
            return snapshot.phase == Phase.RECORDING
        if action == "collect":
            return self.is_idle and bool(snapshot.session and snapshot.session.uncollected_takes)
        if action == "skip":
            return self.is_idle and not (snapshot.session and snapshot.session.is_trial_chosen)
        return self.is_idle if action in ("practise", "devices") else super().check_action(action, parameters)

    def action_devices(self) -> None:
        self.rig.detour_to("preflight")

    @action
    async def action_start(self) -> None:
        await self._start()

    @action
    async def action_practise(self) -> None:
        text = "It is recorded like any other take, and stays out of the data set."
        if await self.app.push_screen_wait(Pick("Record a practice take?", text, {"y": "Start a practice take"})):
            await self._start(practice=True)

    async def _start(self, practice: bool = False) -> None:
        step, by_hand = self.rig.snapshot.step, self.rig.snapshot.hand_started
        if by_hand:
            text = "Press its record button, unless it is still running. Look for its red light."
            question = Pick(f"Start {' and '.join(by_hand)} by hand", text, {"y": "It is recording: start the take"})
            if not await self.app.push_screen_wait(question):
                return
            if self.rig.faults:
                await asyncio.to_thread(self.rig.faults.press_record, by_hand, True)
        await self.rig.command("start-take", step, practice=practice)

    @action
    async def action_stop(self) -> None:
        step = self.rig.snapshot.step
        options = {"y": "Stop, and see the verdict"}
        if any(device.delivery == "download" for device in self.rig.snapshot.devices):
            options["l"] = "Stop, and collect later"
        if answer := await self.app.push_screen_wait(Pick("Stop the take?", "", options, cancel="Keep recording")):
            await self.rig.command("stop-take", step, collect_later=answer == "l")

    @action
    async def action_mark(self) -> None:
        await self.rig.command("mark")

    @action
    async def action_note(self) -> None:
        step, pressed_s = self.rig.snapshot.step, time.monotonic()
        form = Form("Note", "It is timed from when you pressed n. Write no names.", [Question("note", "Note")], "Save")
        if answers := await self.app.push_screen_wait(form):
            await self.rig.command(
                "mark", step, note=answers["note"], seconds_ago=min(3600, time.monotonic() - pressed_s)
            )

    @action
    async def action_skip(self) -> None:
        step = self.rig.snapshot.step
        form = reason_form("Skip this trial", "It can still be recorded later, from the participant's details.", "Skip")
        if answers := await self.app.push_screen_wait(form):
            await self.rig.command("skip", step, reason=answers["reason"])
