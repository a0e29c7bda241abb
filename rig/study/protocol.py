"""A study's protocol: who takes part, what they agree to, and what they do."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from rig.errors import InputError
from rig.study.base import Key, Label, Model, Text, nearest, read_toml
from rig.study.forms import StudyForm
from rig.study.manifest import PRACTICE_RUN, Role

BUILT_IN_FOLDER = Path(__file__).parent / "protocols"
RECORD_SCOPE = "record"
AUDIO_SCOPE = "audio"
TRAINING_SCOPE = "training"
# The rig's own checklist step: someone looked at every view and saw no face or patient text.
PRIVACY_STEP = "privacy"


class Group(Model):
    id: Key
    label: Text
    target: int = Field(default=0, ge=0)


class Covariate(Model):
    """Without `choices`, the answer is free text."""

    id: Key
    label: Text
    choices: list[Text] = Field(default=[], max_length=100)


class Scope(Model):
    id: Key
    label: Text


class Waiver(Model):
    """An ethics committee's decision that these scopes need no individual consent."""

    reference: Text = Field(min_length=1)
    scopes: list[Key]


class ConsentForm(Model):
    form_id: Key
    version: int = Field(ge=1)
    # Consent given on this version or a later one still holds.
    oldest_valid_version: int = Field(ge=1)
    language: Text = "en"
    ethics_reference: Text = ""
    text: str = Field(min_length=1, max_length=100_000)
    scopes: list[Scope] = Field(max_length=50)
    waiver: Waiver | None = None

    @property
    def full_text(self) -> str:
        return self.text.strip() + "\n\n" + "".join(f"[{scope.id}] {scope.label}\n" for scope in self.scopes)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.full_text.encode()).hexdigest()

    @property
    def waives_recording(self) -> bool:
        return self.waiver is not None and RECORD_SCOPE in self.waiver.scopes

    @property
    def scope_ids(self) -> list[str]:
        return [scope.id for scope in self.scopes]

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        _unique("scopes", self.scope_ids)
        if RECORD_SCOPE not in self.scope_ids:
            raise ValueError(f"scopes must include one with the id {RECORD_SCOPE!r}")
        if self.oldest_valid_version > self.version:
            raise ValueError("oldest_valid_version cannot be above version")
        _known("waiver.scopes", self.waiver.scopes if self.waiver else [], self.scope_ids)
        return self


class BriefingStep(Model):
    """For all groups unless `groups` names some. `video` is a path, absolute or from the study's folder."""

    id: Key
    text: Text
    groups: list[Key] = []
    video: Text | None = None


class Task(Model):
    id: Label
    label: Text
    instructions: Text = ""
    repetitions: int = Field(default=1, ge=1, le=99)


class AnnotationLabel(Model):
    id: Key
    name: Text
    tier: Literal["gesture", "error"] = "gesture"


class Recording(Model):
    cameras: bool = True
    endoscope: Literal["required", "optional", "unused"] = "optional"
    sync: bool = True
    audio: bool = False
    max_take_minutes: float = Field(default=20, gt=0, le=24 * 60)
    burst_every_minutes: float | None = Field(default=None, ge=0.1)

    def uses(self, role: Role) -> bool:
        return self.cameras if role == "camera" else self.endoscope != "unused"


class Translation(Model):
    """What a participant reads or hears, in another language. Scopes, steps and tasks are given by their ids."""

    text: str = Field(min_length=1, max_length=100_000)
    scopes: dict[Key, Text]
    briefing: dict[Key, Text] = {}
    instructions: dict[Label, Text] = {}


@dataclass(frozen=True)
class Trial:
    task: Task
    run: int

    @property
    def title(self) -> str:
        if self.run == PRACTICE_RUN:
            return f"{self.task.label}, practice"
        if self.task.repetitions == 1:
            return self.task.label
        return f"{self.task.label}, repetition {self.run} of {self.task.repetitions}"


class Protocol(Model):
    schema_version: Literal[1] = 1
    title: Text
    order: Literal["fixed", "counterbalanced"] = "fixed"
    recording: Recording = Recording()
    groups: list[Group] = Field(min_length=1, max_length=50)
    covariates: list[Covariate] = Field(default=[], max_length=50)
    consent: ConsentForm
    briefing: list[BriefingStep] = Field(default=[], max_length=50)
    tasks: list[Task] = Field(min_length=1, max_length=50)
    labels: list[AnnotationLabel] = Field(default=[], max_length=1000)
    forms: list[StudyForm] = Field(default=[], max_length=50)
    # By language. They share the consent form's version.
    translations: dict[Key, Translation] = Field(default={}, max_length=50)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for name in ("groups", "covariates", "briefing", "tasks", "labels", "forms"):
            _unique(name, [entry.id for entry in getattr(self, name)])
        for number, step in enumerate(self.briefing, start=1):
            _known(f"briefing[{number}].groups", step.groups, [group.id for group in self.groups])
            if step.id == PRIVACY_STEP:
                raise ValueError(f"briefing[{number}].id: {PRIVACY_STEP!r} is the rig's own step. Choose another id")
        for number, form in enumerate(self.forms, start=1):
            _unique(f"forms[{number}].questions", [question.id for question in form.questions])
            _known(f"forms[{number}].tasks", form.tasks, [task.id for task in self.tasks])
        _unique("translations, with consent.language", self.languages)
        for language, translation in self.translations.items():
            key = f"translations.{language}"
            _known(f"{key}.scopes", translation.scopes, self.consent.scope_ids)
            _known(f"{key}.briefing", translation.briefing, [step.id for step in self.briefing])
            _known(f"{key}.instructions", translation.instructions, [task.id for task in self.tasks])
            if missing := [scope for scope in self.consent.scope_ids if scope not in translation.scopes]:
                raise ValueError(
                    f"{key}.scopes lacks {', '.join(missing)}. A participant must be able to read them all"
                )
        if self.recording.audio and AUDIO_SCOPE not in self.consent.scope_ids:
            raise ValueError(f"recording.audio needs a consent scope with the id {AUDIO_SCOPE!r}")
        if not self.recording.cameras and self.recording.endoscope == "unused":
            raise ValueError("recording: with no cameras and no endoscope there is nothing to record")
        return self

    @property
    def languages(self) -> list[str]:
        return [self.consent.language, *self.translations]

    def in_language(self, language: str | None) -> Protocol:
        """With its texts translated. In a language that it has no translation for, it stays as it is."""
        if (translation := self.translations.get(language or "")) is None:
            return self
        scopes = [Scope(id=scope, label=translation.scopes[scope]) for scope in self.consent.scope_ids]
        return self.changed(
            consent=self.consent.changed(language=language, text=translation.text, scopes=scopes),
            briefing=[step.changed(text=translation.briefing.get(step.id, step.text)) for step in self.briefing],
            tasks=[
                task.changed(instructions=translation.instructions.get(task.id, task.instructions))
                for task in self.tasks
            ],
            translations={},
        )

    def task(self, name: str) -> Task:
        task_id = choose("task", name, [task.id for task in self.tasks])
        return next(task for task in self.tasks if task.id == task_id)

    def form(self, name: str, answered_by: str) -> StudyForm:
        forms = {form.id: form for form in self.forms if form.answered_by == answered_by}
        return forms[choose(f"form for the {answered_by}", name, list(forms))]

    def trial(self, task_name: str, run: int) -> Trial:
        task = self.task(task_name)
        if not 1 <= run <= task.repetitions:
            raise InputError(f"{task.label} has no repetition {run}. Choose from 1 to {task.repetitions}.")
        return Trial(task, run)

    def label_ids(self, tier: str) -> list[str]:
        return [label.id for label in self.labels if label.tier == tier]

    def briefing_for(self, group: str) -> list[BriefingStep]:
        return [step for step in self.briefing if not step.groups or group in step.groups]

    def task_order(self, place_in_group: int) -> list[str]:
        """Counterbalanced orders are the rows of a Williams square: each task follows each other equally often."""
        ids, count = [task.id for task in self.tasks], len(self.tasks)
        if self.order == "fixed":
            return ids
        zigzag = [(step + 1) // 2 if step % 2 else -(step // 2) for step in range(count)]
        row = [ids[(first + place_in_group) % count] for first in zigzag]
        return row[::-1] if count % 2 and place_in_group // count % 2 else row


def is_template(form_text: str) -> bool:
    """The built-in protocols' forms begin with this word."""
    return form_text.lstrip().startswith("TEMPLATE")


def choose(kind: str, name: str, valid: list[str]) -> str:
    """The valid name that someone typed, in whatever letter case."""
    for option in valid:
        if option.casefold() == name.strip().casefold():
            return option
    raise InputError(f"There is no {kind} {name!r}. {nearest(name, valid)}")


def read_protocol(path: Path) -> Protocol:
    return read_toml(Protocol, path)


def protocol_file(name_or_path: str) -> Path:
    return built_in_or_file("protocol", BUILT_IN_FOLDER, name_or_path)


def built_in_or_file(kind: str, folder: Path, name_or_path: str) -> Path:
    if Path(name_or_path).is_file():
        return Path(name_or_path)
    built_in = {path.stem: path for path in sorted(folder.glob("*.toml"))}
    return built_in[choose(f"{kind} file or built-in {kind}", name_or_path, list(built_in))]


def _unique(key: str, ids: list[str]) -> None:
    for name, count in Counter(name.lower() for name in ids).items():
        if count > 1:
            raise ValueError(f"{key}: the id {name!r} is used {count} times. Give each its own")


def _known(key: str, names: Iterable[str], valid: list[str]) -> None:
    for name in names:
        if name not in valid:
            raise ValueError(f"{key}: {name!r} is unknown. {nearest(name, valid)}")
