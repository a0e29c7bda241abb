"""What researchers add beside the takes: labels, masks, splits, and the registers of exports and backups.

These have a lock of their own, since a daemon holds the writer's for as long as it runs. Erasure takes both.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from pydantic import AwareDatetime, Field, model_validator

from rig.errors import InputError, RefusedError
from rig.locks import holding
from rig.study import journal
from rig.study.base import Inside, Key, Model, Pseudonym, Text
from rig.study.disk import Disk
from rig.study.home import STUDY_FILE, keep_private, work_folder
from rig.study.ledger import RESTORE_OR_ACCEPT, mismatches

IDLE = "idle"
UNNAMED_RATER = "imported"
MAX_INTERVALS = 20_000
_LOCK_WAIT_S = 30


class Interval(Model):
    """In seconds from the cue, up to but not including `end_s`."""

    tier: Literal["gesture", "error"]
    label: Key
    start_s: float
    end_s: float


class Labelling(Model):
    """Its gestures cover the take without gap or overlap. It has none if only errors have been labelled."""

    schema_version: Literal[2] = 2
    take_id: Text
    version: int = Field(ge=1)
    intervals: list[Interval]
    # If it came from an exported ELAN project, the version which that began with; 0 for none.
    elan_base: int | None = None
    # Tells that project from a second annotator's copy of it: a hash of its path and author.
    elan_project: Text | None = None
    rater: Key = UNNAMED_RATER
    # A reference version was imported as such, is a copy of the first rater's own labels, or was made in a review.
    origin: Literal["import", "rater", "review"] = "import"
    # False while its rater is still at work on it.
    is_finished: bool = True

    @property
    def is_verified(self) -> bool:
        return self.origin == "review" and self.is_finished

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, data: Any) -> Any:
        """Format 1 stored a take of which only errors had been labelled as idle throughout."""
        if not isinstance(data, dict) or data.get("schema_version") != 1:
            return data
        match data.get("intervals"):
            case [{"label": "idle"}, {"tier": "error"} as first, *others]:
                data = data | {"intervals": [first, *others]}
        return data | {"schema_version": 2}


class Split(Model):
    schema_version: Literal[1] = 1
    seed: int
    shares: dict[Key, float]
    parts: dict[Pseudonym, Key] = {}


class ExportRecord(Model):
    """One line of `exports.jsonl`."""

    schema_version: Literal[1] = 1
    destination: Text
    kind: Key | None = None
    # Consent scopes with commas between them, or "study".
    purpose: Text
    created_utc: AwareDatetime
    operator: Text | None = None
    participants: list[Pseudonym]
    # A take may be moved to someone else afterwards.
    take_ids: list[Text] = []
    left_out: list[Pseudonym] = []
    # Null in an entry that does not say.
    has_audio: bool | None = None
    fps: float | None = None


class Person(Model):
    group: Key
    covariates: dict[Key, Text]
    # What their consent allows.
    scopes: list[Key]


class ExportContents(Model):
    """An export's `export.json`. In a hand-over it takes the place of the study's records."""

    schema_version: Literal[1] = 1
    kind: Key
    # Tells this study from others, and says nothing about it.
    study: Text
    purpose: Text
    fps: float | None = None
    simulated: bool
    people: dict[Pseudonym, Person]
    takes: list[Inside]


def labels_folder(take_id: str) -> PurePosixPath:
    """By id, so that labels follow a take that is moved."""
    return PurePosixPath("labels", take_id)


@contextmanager
def derived_lock(root: Path) -> Iterator[None]:
    keep_private(root)
    busy = RefusedError(f"Another command has been changing {root} for {_LOCK_WAIT_S} s. Try again when it has ended.")
    work_folder(root).mkdir(exist_ok=True)
    with holding(work_folder(root) / "derived.lock", busy, _LOCK_WAIT_S):
        journal.finish_interrupted(Disk(), root, journal.DERIVED_JOURNAL_FILE)
        yield


def keep(root: Path, files: Mapping[str, bytes]) -> None:
    """Under the lock; all or nothing. Refuses to write over damage, which would then pass for sound."""
    if (root / STUDY_FILE).exists():  # In a hand-over, an update of the export changes these files too.
        for name, problem in mismatches(root, files, is_complete=False).items():
            raise InputError(f"{root / name}: {problem}. {RESTORE_OR_ACCEPT}")
    journal.commit(Disk(), root, [journal.write(*file) for file in files.items()], journal.DERIVED_JOURNAL_FILE)
