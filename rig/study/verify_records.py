"""Checking the files of a study that are outside its takes, and accepting those that were changed on purpose."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from rig.errors import InputError, RefusedError
from rig.study import ledger
from rig.study.answers import Answers
from rig.study.audit import Act, first_broken_line, logged_takes
from rig.study.base import Model, read_json
from rig.study.copies import BACKUPS_FILE, Backups, read_register
from rig.study.derived import Labelling, Split, derived_lock
from rig.study.disk import sha256_of
from rig.study.home import PROTOCOL_FILE, STUDY_FILE
from rig.study.journal import lasting_mismatches
from rig.study.ledger import EXPORTS_FILE
from rig.study.masks import MASKS_FILE, Masks
from rig.study.protocol import read_protocol
from rig.study.records import (
    CALIBRATION_FILE,
    CalibrationRecord,
    CardListing,
    ConsentHistory,
    Erasure,
    Participant,
    Session,
    StudyInfo,
)
from rig.study.store import Store

RECORDS: dict[str, type[Model]] = {
    STUDY_FILE: StudyInfo,
    "consent/P*.json": ConsentHistory,
    f"calibration/[!.]*/{CALIBRATION_FILE}": CalibrationRecord,
    "labels/*/[!.]*[0-9][0-9].json": Labelling,
    "answers/*/[!.]*.*[0-9][0-9][0-9].json": Answers,
    "splits/[!.]*.json": Split,
    MASKS_FILE: Masks,
    BACKUPS_FILE: Backups,
    "cards/[!.]*.json": CardListing,
    "erasures/P*.json": Erasure,
    "sub-*/participant.json": Participant,
    "sub-*/ses-*/session.json": Session,
    "participant.json": Participant,
    "ses-*/session.json": Session,
    "session.json": Session,
}


def damaged_records(folder: Path) -> dict[Path, str]:
    """What is wrong with each. `folder` is a study or a hand-over, or a participant's or a session's folder."""
    return {folder / name: f"{folder / name}: {problem}." for name, problem in _against_ledger(folder).items()} | dict(
        _unreadable(folder)
    )


def accept_records(store: Store, operator: str) -> list[str]:
    """Someone vouches that the records are right as they are now, as after restoring some from a backup."""
    root = store.root
    with derived_lock(root):
        for _, problem in _unreadable(root):
            raise RefusedError(f"Only readable records can be accepted. {problem}")
        names = sorted(_against_ledger(root))
        if names:
            store.commit(act=Act("accept-records", operator, details={"records": len(names)}))
        hashes = {name: ledger.hash_of(root, name) for name in names if (root / name).exists()}
        ledger.add_to_ledger(store.disk, root, hashes)
        ledger.drop_from_ledger(store.disk, root, set(names) - hashes.keys())
    store.reload()
    return names


def _against_ledger(root: Path) -> dict[str, str]:
    try:
        is_complete = read_json(StudyInfo, root / STUDY_FILE).schema_version > 1
    except InputError:
        is_complete = False
    names = {*ledger.read_ledger(root), *ledger.present_records(root)}
    if not is_complete:  # A hand-over, or a study of format 1: an erasure there leaves its labels' names listed.
        take_ids = set(logged_takes(root)) | {path.name for path in root.glob("labels/*")}
        names = {name for name in names if not name.startswith("labels/") or name.split("/")[1] in take_ids}
    found = lasting_mismatches(root, names, is_complete)
    is_hand_over = not (root / STUDY_FILE).exists()  # Updating one changes its masks and splits.
    return {name: problem for name, problem in found.items() if not is_hand_over or not (root / name).exists()}


def _unreadable(folder: Path) -> Iterator[tuple[Path, str]]:
    readers: dict[str, Callable[[Path], object]] = {PROTOCOL_FILE: read_protocol, EXPORTS_FILE: read_register}
    readers |= {pattern: partial(read_json, model) for pattern, model in RECORDS.items()}
    for pattern, read in readers.items():
        for path in folder.glob(pattern):
            try:
                read(path)
            except InputError as error:
                yield path, str(error)
    for path in (*folder.glob("protocols/[!.]*.toml"), *folder.glob("consent/forms/[!.]*.txt")):
        if sha256_of(path) != path.stem:
            yield path, f"{path}: changed since it was saved."
    if (log := folder / ledger.AUDIT_FILE).exists() and (line := first_broken_line(log)):
        yield log, f"{log}, line {line}: this entry or the one before it was changed or removed."
