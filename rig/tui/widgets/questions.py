"""Forms that work with gloves: one line per question, one key per answer, and nothing chosen in advance."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.reactive import reactive
from textual.style import Style
from textual.widget import Widget
from textual.widgets import Input, Label

from rig.study.base import plain
from rig.tui import words

YES_NO = {"yes": "yes", "no": "no"}
_MAX_ANSWER_CHARACTERS = 300


@dataclass(frozen=True)
class Question:
    """`options` maps values to what is shown. Without any, the answer is typed."""

    key: str
    label: str
    options: dict[str, str] = field(default_factory=dict)
    answer: str = ""


class Choice(Widget, can_focus=True):
    BINDINGS = [Binding("left", "shift(-1)", show=False), Binding("right,space", "shift(1)", show=False)]
    value = reactive("")

    class Changed(Message):
        pass

    def __init__(self, question: Question) -> None:
        super().__init__()
        self._options = question.options
        self.set_reactive(Choice.value, question.answer)
        labels = list(question.options.values())
        # On a scale, a key must never choose another number than its own.
        self._is_numbered = question.options != YES_NO and not all(label.lstrip("-").isdecimal() for label in labels)
        self._keys = list("123456789") if self._is_numbered else ["y", "n"] if question.options == YES_NO else labels

    def render(self) -> Content:
        return words.lines(self._lines(self.size.width))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def _lines(self, width: int) -> list[Content]:
        """An option is never split over two."""
        lines = [Content()]
        for place, (value, label) in enumerate(self._options.items()):
            key = f"{self._keys[place]} " if place < len(self._keys) and self._is_numbered else ""
            option = words.text(f"● {label}", "bold $text-primary") if value == self.value else words.text(f"○ {label}")
            shown = (words.muted(key) + option).stylize(Style.from_meta({"option": place}))
            if lines[-1] and lines[-1].cell_length + shown.cell_length > width:
                lines.append(Content())
            lines[-1] += shown + "   "
        return [line.rstrip() for line in lines]

    def watch_value(self) -> None:
        self.post_message(self.Changed())

    def action_shift(self, by: int) -> None:
        values = list(self._options)
        self.value = values[(values.index(self.value) + by) % len(values) if self.value else min(0, by)]

    def answer_with(self, key: str) -> bool:
        if is_an_answer := key in self._keys[: len(self._options)]:
            self.value = list(self._options)[self._keys.index(key)]
        return is_an_answer

    def on_click(self, event: events.Click) -> None:
        if (place := event.style.meta.get("option")) is not None:
            self.value = list(self._options)[place]


class Questions(VerticalScroll, can_focus=False, inherit_bindings=False):
    BINDINGS = [Binding("up", "app.focus_previous", show=False), Binding("down", "app.focus_next", show=False)]

    def __init__(self, questions: Sequence[Question]) -> None:
        super().__init__()
        self._questions = questions
        self._fields: dict[str, Choice | Input] = {
            question.key: Choice(question)
            if question.options
            else Input(question.answer, compact=True, max_length=_MAX_ANSWER_CHARACTERS)
            for question in questions
        }

    def compose(self) -> ComposeResult:
        width = min(36, max(len(question.label) for question in self._questions)) + 2
        for question in self._questions:
            label = Label(words.text(question.label))
            label.styles.width = width
            yield Horizontal(label, self._fields[question.key], classes="question")

    @property
    def answers(self) -> dict[str, str]:
        """Only those that were given."""
        return {key: answer for key, field in self._fields.items() if (answer := plain(field.value))}

    def on_key(self, event: events.Key) -> None:
        """Here, not in each choice: keys that come in a burst are all addressed to the one that had focus first."""
        focused, fields = self.screen.focused, list(self._fields.values())
        if isinstance(focused, Choice) and focused.answer_with((event.character or "").lower()):
            event.stop()
            self.screen.set_focus(fields[min(fields.index(focused) + 1, len(fields) - 1)])

    def focus_empty_after(self, answered: Input) -> bool:
        fields = list(self._fields.values())
        empty = next((field for field in fields[fields.index(answered) + 1 :] if not field.value), None)
        if empty:
            empty.focus()
        return empty is not None

    def focus_question(self, key: str) -> None:
        self._fields[key].focus()
