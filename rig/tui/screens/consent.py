"""The consent form in full, and an explicit answer to each of its scopes."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, VerticalScroll
from textual.widgets import Static

from rig.daemon.views import Snapshot
from rig.study.protocol import RECORD_SCOPE, ConsentForm
from rig.tui import words
from rig.tui.dialogs import Form
from rig.tui.screens.base import RigScreen, action
from rig.tui.widgets.questions import YES_NO, Question, Questions

_METHOD = "method of signing"  # No scope can have this id.
_EARLIER = "on paper, with details"


class ConsentScreen(RigScreen):
    STEP = "Consent"
    HELP = (
        "Let the participant read the whole form; Page Down scrolls it. Then enter their answer to each line with y "
        "or n. A no to being filmed needs no further answers. If they signed on another day, or the form has a number "
        'or a witness, choose "earlier" in the last line.'
    )
    AUTO_FOCUS = "Choice"
    BINDINGS = [
        Binding("pagedown", "page(1)", "Read on", priority=True),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("escape", "dismiss", "Later"),
    ]

    def __init__(self, participant: str, is_outdated: bool, form: ConsentForm) -> None:
        super().__init__()
        self._participant, self._is_outdated, self._form = participant, is_outdated, form

    def compose_body(self) -> ComposeResult:
        form = self._form
        again = ": the form has changed, so it is needed again" * self._is_outdated
        yield Static(words.text(f"Consent of {self._participant}{again}"), classes="heading")
        with Container(id="consent"):
            paper = VerticalScroll(Static(words.text(form.text.strip())), id="form", can_focus=False)
            paper.border_title = words.text(f"{form.form_id}, version {form.version} {form.ethics_reference}".strip())
            paper.border_subtitle = words.text(f"hash {form.sha256[:12]} · taken by {self.rig.link.operator}")
            yield paper
            scopes = sorted(form.scopes, key=lambda scope: scope.id != RECORD_SCOPE)
            method = Question(
                _METHOD, "Signed", {"paper": "on paper", "electronic": "digitally", _EARLIER: "earlier"}, "paper"
            )
            yield Questions([*(Question(scope.id, scope.label, YES_NO) for scope in scopes), method])

    def show(self, snapshot: Snapshot) -> None:
        answers = self.query_one(Questions).answers
        left = sum(scope not in answers for scope in self._form.scope_ids)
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

        async def save(details: dict[str, str]) -> None:
            signing = details | {"language": self._form.language, "form_sha256": self._form.sha256}
            method = "electronic" if answers[_METHOD] == "electronic" else "paper"
            await self.rig.command(
                "consent", participant=self._participant, grant=granted, method=method, signing=signing
            )
            self.go_back()

        if answers[_METHOD] != _EARLIER:
            await save({})
            return
        questions = [
            Question("signed_on", "Signed on"),
            Question("form_number", "Number"),
            Question("witness", "Witness"),
        ]
        text = "Copy these from the paper. Write the date as in 2027-01-31; the rest may stay empty."
        await self.rig.submit(
            Form("The paper form", text, questions, "Save", optional=["form_number", "witness"]), save
        )
