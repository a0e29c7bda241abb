"""The consent form in full, and an explicit answer to each of its scopes."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, VerticalScroll
from textual.widgets import Static

from rig.daemon.views import Snapshot
from rig.study.protocol import RECORD_SCOPE
from rig.tui import words
from rig.tui.screens.base import RigScreen, action
from rig.tui.widgets.questions import YES_NO, Question, Questions

_METHOD = "method of signing"  # No scope can have this id.


class ConsentScreen(RigScreen):
    STEP = "Consent"
    HELP = (
        "Let the participant read the whole form; Page Down scrolls it. Then enter their answer to each line with y "
        "or n. A no to being filmed needs no further answers. Saving adds an event, and never edits an earlier one."
    )
    AUTO_FOCUS = "Choice"
    BINDINGS = [
        Binding("pagedown", "page(1)", "Read on", priority=True),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("escape", "dismiss", "Later"),
    ]

    def __init__(self, participant: str, is_outdated: bool) -> None:
        super().__init__()
        self._participant, self._is_outdated = participant, is_outdated

    def compose_body(self) -> ComposeResult:
        form = self.rig.protocol.consent
        again = ": the form has changed, so it is needed again" * self._is_outdated
        yield Static(words.text(f"Consent of {self._participant}{again}"), classes="heading")
        with Container(id="consent"):
            paper = VerticalScroll(Static(words.text(form.text.strip())), id="form", can_focus=False)
            paper.border_title = words.text(f"{form.form_id}, version {form.version} {form.ethics_reference}".strip())
            paper.border_subtitle = words.text(f"hash {form.sha256[:12]} · taken by {self.rig.link.operator}")
            yield paper
            scopes = sorted(form.scopes, key=lambda scope: scope.id != RECORD_SCOPE)
            method = Question(_METHOD, "Signed", {"paper": "on paper", "electronic": "electronically"}, "paper")
            yield Questions([*(Question(scope.id, scope.label, YES_NO) for scope in scopes), method])

    def show(self, snapshot: Snapshot) -> None:
        answers = self.query_one(Questions).answers
        left = sum(scope not in answers for scope in self.rig.protocol.consent.scope_ids)
        if answers.get(RECORD_SCOPE) == "no":
            self.offer("Save: they decline to be filmed", self.action_save)
        elif left:
            self.offer(f"Answer each line with y or n ({left} to go)")
        else:
            self.offer("Save their consent", self.action_save)

    def on_choice_changed(self) -> None:
        self.update_all()

    def action_page(self, direction: int) -> None:
        paper = self.query_one("#form")
        paper.scroll_relative(y=direction * max(1, paper.size.height - 1), animate=False)

    @action
    async def action_save(self) -> None:
        answers = self.query_one(Questions).answers
        granted = [scope for scope, answer in answers.items() if answer == "yes"]
        await self.rig.command("consent", participant=self._participant, grant=granted, method=answers[_METHOD])
        self.go_back()
