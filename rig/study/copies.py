"""Where a study's data has gone: its exports and backups. Withdrawals and erasures must follow it there."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import ValidationError

from rig.errors import InputError
from rig.study.audit import entries_of_kind
from rig.study.base import Model, Text, describe, read_json
from rig.study.contents import Contents
from rig.study.derived import ExportRecord, keep
from rig.study.home import work_folder
from rig.study.ledger import EXPORTS_FILE, RESTORE_OR_ACCEPT, mismatches
from rig.study.protocol import AUDIO_SCOPE, RECORD_SCOPE, TRAINING_SCOPE

BACKUPS_FILE = "backups.json"
_ADDS_VIDEO = ("collect", "import", "import-recording")


class Backup(Model):
    # Two disks can take turns at one path, and one disk can turn up at another.
    id: Text
    path: Text
    # It has all that happened while the audit log grew to this length, except the takes that it lacks.
    audit_bytes: int = 0
    lacks: list[Text] = []


class Backups(Model):
    schema_version: Literal[1] = 1
    backups: list[Backup] = []


def backup_id_file(folder: Path) -> Path:
    return work_folder(folder) / "backup-id"


def known_backups(root: Path) -> list[Backup]:
    """A backup that is used as the study is no backup of itself."""
    backups = read_json(Backups, root / BACKUPS_FILE).backups if (root / BACKUPS_FILE).exists() else []
    return [backup for backup in backups if Path(backup.path) != root.resolve()]


def after_update(root: Path, backup: Backup, audit_bytes: int, not_copied: set[str]) -> Backup:
    """A take that could not be copied this time still counts as held, if the backup had all of it before."""
    lacks = not_copied & _lacking_in(root, backup)
    silenced = {entry.details["take_id"] for entry in entries_of_kind(root, ["remove-sound"], backup.audit_bytes)}
    if silenced & not_copied:  # It still has their sound.
        return backup
    return backup.changed(audit_bytes=audit_bytes, lacks=sorted(lacks))


def _lacking_in(root: Path, backup: Backup) -> set[str]:
    later = entries_of_kind(root, _ADDS_VIDEO, backup.audit_bytes)
    return {*backup.lacks, *(str(entry.details["take_id"]) for entry in later)}


def takes_in_no_backup(study: Contents, backups: list[Backup]) -> set[str]:
    lacking = {take.take_id for take in study.takes.values() if any(stream.file for stream in take.streams)}
    for backup in backups:
        lacking &= _lacking_in(study.root, backup)
    return lacking


def deletions_owed(root: Path, backup: Backup) -> list[str]:
    """The participants whose erasure or withdrawal has not reached this backup."""
    later = entries_of_kind(root, ("erase", "withdrawal", "remove-sound"), backup.audit_bytes)
    return sorted({str(entry.participant) for entry in later})


def own_register() -> Path:
    """For exports that cannot be registered in their source: a hand-over, or a read-only study."""
    return platformdirs.user_state_path("multicam-rig") / EXPORTS_FILE


def register_exports(root: Path, exports: Iterable[ExportRecord]) -> None:
    """Under the lock for derived records."""
    keep(root, {EXPORTS_FILE: with_exports(root / EXPORTS_FILE, exports)})


def with_exports(register: Path, exports: Iterable[ExportRecord]) -> bytes:
    earlier = register.read_bytes().splitlines() if register.exists() else []
    return b"\n".join([*earlier, *(export.model_dump_json().encode() for export in exports), b""])


def registered_exports(root: Path) -> Iterator[ExportRecord]:
    """Also those made from a backup that is within reach, and those in this user's own register."""
    for name, problem in mismatches(root, [EXPORTS_FILE], is_complete=False).items():
        raise InputError(f"{root / name}: {problem}, so an export could be missed. {RESTORE_OR_ACCEPT}")
    yield from read_register(root / EXPORTS_FILE)
    for register in (own_register(), *(Path(backup.path) / EXPORTS_FILE for backup in known_backups(root))):
        with suppress(OSError, InputError):
            # These may list other studies' exports, with the same pseudonyms.
            yield from (export.changed(participants=[]) for export in read_register(register))


def read_register(path: Path) -> list[ExportRecord]:
    lines = path.read_bytes().splitlines() if path.exists() else []
    try:
        return [ExportRecord.model_validate_json(line) for line in lines if line.strip()]
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)} Mend that line, so that no export is missed.") from error


def exports_to_recall(
    root: Path, participant: str, take_ids: Collection[str], withdrawn: Collection[str] = (RECORD_SCOPE,)
) -> list[str]:
    """Those that hold this participant, and that rest on one of the withdrawn scopes."""
    theirs = {participant, *take_ids}
    exports = (export for export in registered_exports(root) if theirs & {*export.participants, *export.take_ids})
    return list(dict.fromkeys(export.destination for export in exports if _scopes_used(export).intersection(withdrawn)))


def _scopes_used(export: ExportRecord) -> set[str]:
    scopes = {RECORD_SCOPE, *export.purpose.split(",")}
    if export.kind == "clips":
        scopes.add(TRAINING_SCOPE)
    if export.kind == "sessions" and export.has_audio is not False:
        scopes.add(AUDIO_SCOPE)
    return scopes
