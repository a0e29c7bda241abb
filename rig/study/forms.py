"""Questionnaires, as a protocol defines them."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from rig.errors import InputError
from rig.study.base import Key, Label, Model, Text, nearest
from rig.tables import number_in

_MOST_SCALE_POINTS = 101


class FormQuestion(Model):
    """With none of `choices`, `scale` and `number`, the answer is free text."""

    id: Key
    label: Text
    choices: list[Text] = Field(default=[], max_length=100)
    # The lowest and the highest whole number.
    scale: tuple[int, int] | None = None
    number: bool = False
    optional: bool = False

    @property
    def options(self) -> list[str]:
        return [str(point) for point in range(self.scale[0], self.scale[1] + 1)] if self.scale else self.choices

    @property
    def is_free_text(self) -> bool:
        return not self.options and not self.number

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.choices) + bool(self.scale) + self.number > 1:
            raise ValueError("give only one of choices, scale and number")
        if self.scale and not 0 < self.scale[1] - self.scale[0] < _MOST_SCALE_POINTS:
            raise ValueError(f"a scale is its lowest and its highest number, with at most {_MOST_SCALE_POINTS} points")
        return self

    def value_of(self, text: str) -> float | str:
        by_lower = {option.casefold(): option for option in self.options}
        if self.options and text.casefold() not in by_lower:
            raise InputError(f"{self.label}: {text!r} is no answer. {nearest(text, self.options)}")
        if not self.scale and not self.number:
            return by_lower.get(text.casefold(), text)
        if (number := number_in(text)) is None:
            raise InputError(f"{self.label}: {text!r} is no number. Write one such as 12.5, without a unit.")
        return number


class StudyForm(Model):
    """The operator is asked about a take once it has stopped. `when` places the other forms within a session."""

    id: Key
    title: Text
    about: Literal["participant", "session", "take"]
    answered_by: Literal["operator", "rater"] = "operator"
    when: Literal["before", "after"] = "before"
    # Only for takes of these tasks. Empty means all.
    tasks: list[Label] = []
    questions: list[FormQuestion] = Field(min_length=1, max_length=50)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.about != "take" and (self.answered_by == "rater" or self.tasks):
            raise ValueError('a form for raters, or for some tasks, needs about = "take"')
        return self

    def is_for(self, task: str) -> bool:
        return self.about == "take" and (not self.tasks or task in self.tasks)

    def values_of(self, texts: Mapping[str, str]) -> dict[str, float | str]:
        known = [question.id for question in self.questions]
        if unknown := texts.keys() - known:
            raise InputError(f"{self.title} has no question {min(unknown)!r}. {nearest(min(unknown), known)}")
        if missing := [one.label for one in self.questions if not one.optional and not texts.get(one.id)]:
            raise InputError(f"Still needed: {missing[0]}")
        return {one.id: one.value_of(texts[one.id]) for one in self.questions if texts.get(one.id)}
