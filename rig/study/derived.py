"""What researchers add beside the takes: labels, splits and the register of exports.

These have a lock of their own, since a daemon holds the writer's for as long as it runs. Erasure takes both.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Literal

from filelock import FileLock
from pydantic import AwareDatetime, Field, ValidationError

from rig.errors import InputError
from rig.study.base import Inside, Key, Model, Pseudonym, Text, describe
from rig.study.disk import Disk
from rig.study.home import keep_private, work_folder

EXPORTS_FILE = "exports.jsonl"
LEDGER_FILE = "derived.txt"
IDLE = "idle"
MAX_INTERVALS = 20_000
_LOCK_WAIT_S = 30


class Interval(Model):
    """In seconds from the cue, up to but not including `end_s`."""

    tier: Literal["gesture", "error"]
    label: Key
    start_s: float
    end_s: float


class Labelling(Model):
    """Its gestures cover the take without gap or overlap."""

    schema_version: Literal[1] = 1
    take_id: Text
    version: int = Field(ge=1)
    intervals: list[Interval]
    # If it came from an exported ELAN project, the version which that began with; 0 for none.
    elan_base: int | None = None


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
    purpose: Key
    created_utc: AwareDatetime
    operator: Text | None = None
    participants: list[Pseudonym]
    # A take may be moved to someone else afterwards.
    take_ids: list[Text] = []
    left_out: list[Pseudonym] = []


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
    purpose: Key
    simulated: bool
    people: dict[Pseudonym, Person]
    takes: list[Inside]


def labels_folder(take_id: str) -> PurePosixPath:
    """By id, so that labels follow a take that is moved."""
    return PurePosixPath("labels", take_id)


@contextmanager
def derived_lock(root: Path) -> Iterator[None]:
    keep_private(root)
    work_folder(root).mkdir(exist_ok=True)
    with FileLock(work_folder(root) / "derived.lock", timeout=_LOCK_WAIT_S):
        yield


def keep(root: Path, name: str, record: Model) -> None:
    """Under the lock. The ledger tells a file that was lost from one that was never made."""
    is_new = not (root / name).exists()
    Disk().write(root / name, record.to_json())
    if is_new:
        with (root / LEDGER_FILE).open("a", encoding="utf-8", newline="\n") as ledger:
            print(name, file=ledger)


def kept_names(root: Path) -> set[str]:
    return set((root / LEDGER_FILE).read_text(encoding="utf-8").split()) if (root / LEDGER_FILE).exists() else set()


def exports_with(root: Path, participant: str, take_ids: Iterable[str]) -> list[str]:
    register = root / EXPORTS_FILE
    lines = register.read_bytes().splitlines() if register.exists() else []
    try:
        exports = [ExportRecord.model_validate_json(line) for line in lines if line.strip()]
    except ValidationError as error:
        raise InputError(f"{register}: {describe(error)} Mend that line, so that no export is missed.") from error
    theirs = {participant, *take_ids}
    return list(dict.fromkeys(one.destination for one in exports if theirs & {*one.participants, *one.take_ids}))
