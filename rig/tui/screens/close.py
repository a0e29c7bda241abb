"""The end of a session: what was recorded, and what is still on the cards."""

from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Static

from rig.daemon.views import ParticipantView, Snapshot, StudyView
from rig.tui import journeys, words
from rig.tui.dialogs import Pick
from rig.tui.screens.base import action
from rig.tui.screens.session import SessionScreen, trial_list


class CloseScreen(SessionScreen):
    STEP = "Close"
    HELP = (
        "Collect any clips that are still on cards before the participant leaves: only then is there a verdict. "
        "Clearing reads each clip a second time, and deletes it from its card only if our copy matches."
    )
    BINDINGS = [
        Binding("c", "cards", "Cards"),
        Binding("e", "leave_uncollected", "End without collecting"),
        Binding("escape", "overview", "Back"),
    ]

    def compose_body(self) -> ComposeResult:
        yield Static(id="title", classes="heading")
        yield VerticalScroll(Static(id="trials"), Static(id="summary"), classes="card")

    def show(self, snapshot: Snapshot) -> None:
        if not (session := snapshot.session):
            return
        self.reload_on_change((snapshot.step, session.forms), partial(self._load, session.participant))
        self.put("trials", trial_list(session))
        must_collect, left = bool(session.uncollected_takes), sum(trial.state == "to do" for trial in session.trials)
        title = (
            f"{session.participant} can return another day for the rest"
            if left
            else f"{session.participant} has finished"
        )
        self.put(
            "title",
            words.text(f"Ask {session.participant} to wait: not every take has a verdict" if must_collect else title),
        )
        if not self.is_idle:
            self.offer_to_wait()
        elif must_collect:
            self.offer("Collect the clips", self.action_collect)
        else:
            self.offer("End the session", self.action_finish)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "leave_uncollected":
            return self.is_idle and bool(self.rig.snapshot.session and self.rig.snapshot.session.uncollected_takes)
        return self.is_idle if action == "cards" else super().check_action(action, parameters)

    async def _load(self, participant: str) -> None:
        takes = ParticipantView.model_validate(await self.rig.ask("participant", participant=participant)).takes
        study = StudyView.model_validate(await self.rig.ask("overview"))
        accepted = [take for take in takes if take.status == "accepted"]
        seconds = sum(take.stop_s - take.cue_s for take in accepted if take.stop_s and take.cue_s is not None)
        flagged, rejected = sum(take.flagged for take in accepted), sum(take.status == "rejected" for take in takes)
        summary = [
            words.text(
                f"Takes accepted: {len(accepted)}, lasting {words.clock(round(seconds))}. Flagged: {flagged}. "
                f"Retakes: {rejected}."
            )
        ]
        session = self.rig.snapshot.session
        if unanswered := sum(not form.version for form in (session.forms if session else ())):
            summary.append(words.signed("warning", f"Forms not filled in: {unanswered}. Press i."))
        if study.clips_to_collect:
            summary.append(
                words.signed("warning", f"Clips not collected yet: {study.clips_to_collect}. Press c to collect them.")
            )
        if study.cards_owed:
            text = f"Cards to import: {journeys.owed_cards(study)}. Stop the camera, then press c."
            summary.append(words.signed("warning", text))
        if study.clips_to_clear:
            advice = "Press c to back up and clear them." if study.clips_without_backup else "Press c to clear them."
            summary.append(words.text(f"Clips saved here and still on the cards: {study.clips_to_clear}. {advice}"))
        elif not study.clips_to_collect and not study.cards_owed:
            summary.append(words.signed("ok", "No take of this study is on the cards."))
        self.put("summary", words.lines(summary))

    @action
    async def action_cards(self) -> None:
        await journeys.tend_cards(self.rig)

    def action_overview(self) -> None:
        session = self.rig.snapshot.session
        if session and session.next_step not in ("close", "collect"):
            self.rig.detour_to(None)  # They have changed their mind about ending early.
        else:
            super().action_overview()

    @action
    async def action_leave_uncollected(self) -> None:
        text = "If a take turns out bad, it cannot be repeated. The clips stay on the cards until they are collected."
        if await self.app.push_screen_wait(Pick("End without a verdict?", text, {"y": "End the session"})):
            await self.rig.command("end-session")

    @action
    async def action_finish(self) -> None:
        await self.rig.command("end-session")
