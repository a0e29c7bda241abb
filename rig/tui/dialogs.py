"""Dialogs. One that stops or destroys something is answered with a letter, which a bouncing Enter cannot press."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from rig.tui import words
from rig.tui.widgets.questions import Question, Questions


class KeyButton(Button, can_focus=False):
    """Shows its key, and is there for the mouse."""

    def __init__(self, key: str, label: str, is_main: bool = False) -> None:
        super().__init__(self.caption(key, label), "primary" if is_main else "default", name=key, compact=True)

    @staticmethod
    def caption(key: str, label: str) -> Content:
        return Content.assemble((key, "bold"), "  ", words.text(label))


class Pick(ModalScreen[str | None]):
    """`options` maps a key to what it does."""

    BINDINGS = [Binding("escape", "dismiss(None)")]

    def __init__(self, title: str, text: str | Content, options: Mapping[str, str], cancel: str = "Cancel") -> None:
        super().__init__()
        self._title, self._options, self._cancel = title, options, cancel
        self._text = words.text(text) if isinstance(text, str) else text

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(words.text(self._title), classes="heading")
            if self._text:
                yield VerticalScroll(Static(self._text), classes="dialog-text")
            for place, (key, label) in enumerate(self._options.items()):
                yield KeyButton(key, label, is_main=not place)
            yield KeyButton("Esc", self._cancel)

    def on_key(self, event: events.Key) -> None:
        if (key := (event.character or "").lower()) in self._options and self.is_current:
            event.stop()
            self.dismiss(key)
        elif event.key == "enter" and not self._options and self.is_current:  # A notice has nothing to choose.
            event.stop()
            self.dismiss(None)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        self.dismiss(event.button.name if event.button.name in self._options else None)


class Form(ModalScreen[dict[str, str] | None]):
    AUTO_FOCUS = "Choice, Input"
    BINDINGS = [Binding("escape", "dismiss(None)"), Binding("enter", "submit")]

    def __init__(
        self,
        title: str,
        text: str,
        questions: Sequence[Question],
        action: str,
        optional: Collection[str] = (),
        problem: str = "",
    ) -> None:
        super().__init__()
        self._title, self._text, self._action = title, text, action
        self._asked, self._optional, self._problem = questions, optional, problem
        self._questions = Questions(questions)
        self._required = [question for question in questions if question.key not in optional]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(words.text(self._title), classes="heading")
            if self._text:
                yield Static(words.text(self._text), classes="dialog-text")
            yield self._questions
            yield Static(words.signed("failure", self._problem) if self._problem else "", id="missing")
            yield Horizontal(
                KeyButton("Enter", self._action, is_main=True), KeyButton("Esc", "Cancel"), classes="buttons"
            )

    def again(self, answers: Mapping[str, str], problem: str) -> Form:
        questions = [replace(question, answer=answers.get(question.key, "")) for question in self._asked]
        return Form(self._title, self._text, questions, self._action, self._optional, problem)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        """People press Enter to reach the next line, and would miss an optional one."""
        if not (event.value and self._questions.focus_empty_after(event.input)):
            self.action_submit()

    def action_submit(self) -> None:
        answers = self._questions.answers
        if missing := next((question for question in self._required if question.key not in answers), None):
            self._questions.focus_question(missing.key)
            self.query_one("#missing", Static).update(words.signed("warning", f"Still needed: {missing.label}"))
        elif self.is_current:
            self.dismiss(answers)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        if event.button.name == "Enter":
            self.action_submit()
        else:
            self.dismiss(None)


def reason_form(title: str, text: str, action: str, suggestion: str = "") -> Form:
    return Form(title, text, [Question("reason", "Reason", answer=suggestion[:300])], action)
