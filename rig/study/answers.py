"""Answers to a protocol's forms. Each change is a new version, and erasure deletes them all."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import Field

from rig.errors import RefusedError
from rig.study.base import Key, Model, Text, read_json
from rig.study.derived import derived_lock, keep
from rig.study.forms import StudyForm

ANSWERS_FOLDER = "answers"
_FILE_NAME = re.compile(r"(?P<series>[A-Za-z][\w.-]*)\.(?P<version>[0-9]+)\.json")


class Answers(Model):
    schema_version: Literal[1] = 1
    form: Key
    # For a form about a session, and for one that raters answer.
    session: int | None = None
    rater: Key | None = None
    version: int = Field(default=1, ge=1)
    values: dict[Key, float | Text] = {}
    # Kept apart, since it may identify someone.
    free_text: dict[Key, Text] = {}

    @property
    def series(self) -> str:
        """What all its versions share."""
        session = f"ses-{self.session:02}" if self.session else None
        return ".".join(filter(None, [self.form, session, self.rater]))


def answers_folder(subject: str) -> PurePosixPath:
    """`subject` is a pseudonym, or a take's id so that answers follow a take that is moved."""
    return PurePosixPath(ANSWERS_FOLDER, subject)


def newest_versions(root: Path, subject: str) -> dict[str, int]:
    """By series."""
    versions: dict[str, int] = {}
    for path in (root / answers_folder(subject)).glob("*.json"):
        if found := _FILE_NAME.fullmatch(path.name):
            versions[found["series"]] = max(int(found["version"]), versions.get(found["series"], 0))
    return versions


def read_answers(root: Path, subject: str) -> list[Answers]:
    """The newest version of each."""
    versions = sorted(newest_versions(root, subject).items())
    return [read_json(Answers, root / _file(subject, series, version)) for series, version in versions]


def save_answers(
    root: Path,
    subject: str,
    home: Path,
    form: StudyForm,
    texts: Mapping[str, str],
    session: int | None = None,
    rater: str | None = None,
) -> Answers:
    """`home` is a folder that an erasure of the subject deletes."""
    values, free = form.values_of(texts), {question.id for question in form.questions if question.is_free_text}
    answers = Answers(
        form=form.id,
        session=session,
        rater=rater,
        values={name: value for name, value in values.items() if name not in free},
        free_text={name: str(value) for name, value in values.items() if name in free},
    )
    with derived_lock(root):
        if not home.exists():
            raise RefusedError("What this form is about was moved or erased just now, so nothing was saved.")
        answers = answers.changed(version=newest_versions(root, subject).get(answers.series, 0) + 1)
        keep(root, {_file(subject, answers.series, answers.version): answers.to_json()})
    return answers


def _file(subject: str, series: str, version: int) -> str:
    return f"{answers_folder(subject)}/{series}.{version:03}.json"
