"""A verified copy of a study that can be interrupted, resumed and brought up to date.

A backup never gets worse. A file that is damaged or gone in the study stays as it is in the copy, and one that is
damaged in the copy is mended. Only an erasure, or a take that is safe under its new name, removes anything.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rig.errors import InputError, RefusedError, RigError
from rig.litter import entries_of, files_below
from rig.locks import holding
from rig.passwords import without_passwords
from rig.study import ledger
from rig.study.answers import answers_folder
from rig.study.audit import REASONS_FILE, entries_of_kind, first_broken_line, logged_takes, steps_to_forget
from rig.study.base import read_json
from rig.study.copies import (
    BACKUPS_FILE,
    Backup,
    Backups,
    after_update,
    backup_id_file,
    known_backups,
    read_register,
    register_exports,
)
from rig.study.derived import derived_lock, keep
from rig.study.disk import Disk, partial_of, sha256_of
from rig.study.erasure import paths_of_takes
from rig.study.home import PROTOCOL_FILE, STUDY_FILE, keep_private, work_folder
from rig.study.journal import JOURNAL_FILE
from rig.study.ledger import EXPORTS_FILE
from rig.study.manifest import CHECKSUMS_FILE, MANIFEST_FILE, Manifest, participant_folder
from rig.study.masks import MASKS_FILE
from rig.study.records import CalibrationRecord, Erasure, StudyInfo
from rig.study.sound import LIVE_RECORDING
from rig.study.store import read_checksums
from rig.study.verify import own_files
from rig.study.verify_records import damaged_records

_TAKES = "sub-*/ses-*/task-*"
_RESEARCHERS_WORK = ("labels/", "answers/", "splits/", MASKS_FILE)
# Some file systems keep times to two seconds only.
_TIME_SLACK_S = 2.0


@dataclass
class BackupReport:
    copied: int = 0
    copied_bytes: int = 0
    unchanged: int = 0
    removed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def back_up(
    root: Path, destination: Path, progress: Callable[[str], None] | None = None, is_quick: bool = False
) -> BackupReport:
    """A quick backup does not read the videos that were copied earlier, and so cannot mend them."""
    destination = destination.resolve()
    busy = RefusedError(f"Another backup is writing {destination}. Wait until it has ended.")
    try:
        _check_is_ours(root, destination)
        keep_private(root)
        with holding(work_folder(destination) / "backup.lock", busy):
            _check_is_behind(root, destination)
            return _Backup(root, destination, progress or (lambda _: None), is_quick).run()
    except OSError as error:
        raise RigError(
            f"The backup stopped at {error.filename or destination}: {error.strerror}. "
            "Mend that and run it again; it resumes."
        ) from error


def forget_backup(root: Path, destination: Path) -> None:
    """Someone vouches that the backup there was destroyed."""
    with derived_lock(root):
        backups = known_backups(root)
        if len(kept := [backup for backup in backups if Path(backup.path) != destination.resolve()]) == len(backups):
            known = ", ".join(backup.path for backup in backups) or "none"
            raise InputError(f"No backup at {destination} is known. The known backups are: {known}.")
        keep(root, {BACKUPS_FILE: Backups(backups=kept).to_json()})


def _check_is_ours(root: Path, destination: Path) -> None:
    if destination.is_relative_to(root) or root.is_relative_to(destination) or destination.is_file():
        raise InputError(
            f"{destination} is a file, or overlaps the study. Choose a folder elsewhere, best on another disk."
        )
    ours = read_json(StudyInfo, root / STUDY_FILE)
    if not destination.exists() or not entries_of(destination):
        return
    try:
        is_ours = read_json(StudyInfo, destination / STUDY_FILE).created_utc == ours.created_utc
    except InputError:  # It is damaged or absent. The first line of the audit log is as much the study's own.
        if not (first_line := _audit_log_of(destination).partition(b"\n")[0]):
            raise RefusedError(
                f"{destination} is not empty, and is no backup of this study. Choose a new folder."
            ) from None
        is_ours = _audit_log_of(root).startswith(first_line)
    if not is_ours:
        raise RefusedError(f"{destination} holds another study. Choose another folder.")


def _check_is_behind(root: Path, destination: Path) -> None:
    """Refuses if the copy has work that the study lacks, as when two copies of a study have gone separate ways."""
    ours, theirs = ledger.read_ledger(root), ledger.read_ledger(destination)
    differing = [
        name
        for name in ledger.present_records(destination)
        if name.startswith(_RESEARCHERS_WORK)
        and (root / name).exists()
        and _is_other_work(root, destination, name, ours, theirs)
    ]
    log = _audit_log_of(destination)
    if not _audit_log_of(root).startswith(log) and not first_broken_line(destination / ledger.AUDIT_FILE):
        differing.insert(0, ledger.AUDIT_FILE)
    if differing:
        raise RefusedError(
            f"{destination} has changes that {root} lacks, in {', '.join(differing[:3])}. "
            "Check which is the backup, or use a new folder."
        )


def _is_other_work(root: Path, destination: Path, name: str, ours: ledger.Ledger, theirs: ledger.Ledger) -> bool:
    digest = sha256_of(destination / name)
    if digest in ours.get(name, []) or digest == sha256_of(root / name):
        return False
    if (listed := theirs.get(name, [ledger.UNKNOWN_HASH])[-1]) != ledger.UNKNOWN_HASH:
        return digest == listed  # Otherwise the copy is damaged.
    # A backup of format 1 has no hashes. A version of the labels never changes, but masks and splits do.
    return name.startswith("labels/")


def _audit_log_of(folder: Path) -> bytes:
    return (folder / ledger.AUDIT_FILE).read_bytes() if (folder / ledger.AUDIT_FILE).exists() else b""


class _Backup:
    def __init__(self, root: Path, destination: Path, progress: Callable[[str], None], is_quick: bool) -> None:
        self._root, self._destination, self._progress, self._is_quick = root, destination, progress, is_quick
        self._disk, self._report = Disk(), BackupReport()
        self._copied_records: set[str] = set()

    def run(self) -> BackupReport:
        with suppress(OSError):  # Not every file system has permissions.
            self._destination.chmod(self._root.stat().st_mode & 0o7777)
        audit_bytes = ledger.last_line_of(self._root / ledger.AUDIT_FILE)[0]
        damaged = damaged_records(self._root) | self._damaged_files()
        self._report.problems += damaged.values()
        if self._root / STUDY_FILE not in damaged or not (self._destination / STUDY_FILE).exists():
            self._copy(Path(STUDY_FILE))  # First, so that an interrupted backup is known for what it is.
        if not self._take_over_exports():
            damaged[self._root / EXPORTS_FILE] = ""
        self._remember(lambda backup: backup)  # However this run ends, an erasure must know of the copy.
        self._erase([read_json(Erasure, path) for path in self._root.glob("erasures/P*.json") if path not in damaged])
        # Before the takes, so that every take in the copied log is one that the loop below finds.
        self._copy_all_but_takes(damaged)
        safe = {}
        for folder in sorted(self._root.glob(_TAKES)):
            if take_id := self._copy_take(folder.relative_to(self._root)):
                safe[take_id] = folder.relative_to(self._root)
        self._remove_superseded(safe)
        if not any(path.parent.name == "erasures" for path in damaged):
            not_copied = logged_takes(self._root).keys() - safe.keys()
            self._remember(lambda backup: after_update(self._root, backup, audit_bytes, not_copied))
        if (register := self._root / BACKUPS_FILE).exists() and register not in damaged:
            self._copy(Path(BACKUPS_FILE))
        self._write_ledger()
        return self._report

    def _damaged_files(self) -> dict[Path, str]:
        """Those that are no records: what people keep in the study, and calibrations' files."""
        damaged = {path: f"{path}: it is empty." for path in own_files(self._root) if not path.stat().st_size}
        for record in self._root.glob("calibration/[!.]*/calibration.json"):
            with suppress(InputError):  # That has been named.
                for name, sha256 in read_json(CalibrationRecord, record).files.items():
                    if (path := record.parent / name).exists() and sha256_of(path) != sha256:
                        damaged[path] = f"{path}: changed since it was saved."
        return damaged

    def _take_over_exports(self) -> bool:
        """Adds exports that were made from the backup to the study's register. False if that cannot be done."""
        try:
            theirs = read_register(self._destination / EXPORTS_FILE)
        except InputError:
            return True  # The copy is damaged, and will be mended.
        try:
            ours = {export.model_dump_json() for export in read_register(self._root / EXPORTS_FILE)}
            if new := [export for export in theirs if export.model_dump_json() not in ours]:
                with derived_lock(self._root):
                    register_exports(self._root, new)
        except InputError, OSError:
            return False
        return True

    def _remember(self, update: Callable[[Backup], Backup]) -> None:
        if not (id_file := backup_id_file(self._destination)).exists():
            self._disk.write(id_file, uuid.uuid4().hex.encode())
        new = Backup(id=id_file.read_text(), path=str(self._destination))
        with suppress(OSError, InputError), derived_lock(self._root):  # It may be read-only, or the list damaged.
            known = {backup.id: backup for backup in known_backups(self._root)}
            if (updated := update(known.get(new.id, new).changed(path=new.path))) != known.get(new.id):
                keep(self._root, {BACKUPS_FILE: Backups(backups=[*(known | {new.id: updated}).values()]).to_json()})

    def _copy_all_but_takes(self, damaged: dict[Path, str]) -> None:
        editable = {self._root / PROTOCOL_FILE, *own_files(self._root)}
        if not (self._destination / ledger.LEDGER_FILE).exists():  # Then nothing tells whose masks and splits it has.
            editable |= {self._root / MASKS_FILE, *self._root.glob("splits/*")}
        for path in files_below(self._root):
            relative = path.relative_to(self._root)
            # A download that is not final may still have its sound, and its card has it anyway.
            is_download = path.parent.name.startswith("incoming-") and not LIVE_RECORDING.fullmatch(path.name)
            is_apart = str(relative) in (JOURNAL_FILE, STUDY_FILE, BACKUPS_FILE, ledger.LEDGER_FILE)
            if path in damaged or is_download or is_apart or relative.full_match(f"{_TAKES}/**"):
                continue
            with suppress(FileNotFoundError):  # A daemon has just filed it.
                if path in editable:
                    self._set_old_version_aside(relative)
                (self._copy_rig_file if _holds_passwords(path) else self._copy)(relative)

    def _set_old_version_aside(self, relative: Path) -> None:
        """Nothing tells an edit of such a file from damage to it."""
        source, target = self._root / relative, self._destination / relative
        if not target.exists() or (digest := sha256_of(target)) == sha256_of(source):
            return
        if not _holds_passwords(source) or target.read_bytes() != _without_passwords(source):
            replaced = work_folder(self._destination) / "replaced" / f"{digest[:8]}-{relative.name}"
            self._disk.rename(target, replaced)
            if _holds_passwords(replaced):
                self._disk.write(replaced, _without_passwords(replaced))

    def _write_ledger(self) -> None:
        """The study's own history, ending for each record with the version that the copy has."""
        ours, theirs, merged = ledger.read_ledger(self._root), ledger.read_ledger(self._destination), {}
        for name in ledger.present_records(self._destination):
            digests = ours.get(name) or theirs.get(name, [])
            if name in self._copied_records or name not in theirs:
                latest = ledger.hash_of(self._destination, name)
            else:
                latest = theirs[name][-1]
            merged[name] = digests if digests[-1:] == [latest] else [*digests, latest]
        ledger.write_ledger(self._disk, self._destination, merged)

    def _copy_take(self, folder: Path) -> str | None:
        """The take's id, if its copy is whole."""
        source, copy = self._root / folder, self._destination / folder
        try:
            take = read_json(Manifest, source / MANIFEST_FILE)
            if take.status == "recording":
                self._report.skipped.append(str(folder))
                self._copy(folder / MANIFEST_FILE)
                return None
            sums = read_checksums(source / CHECKSUMS_FILE)
        except InputError as error:
            self._report.problems.append(str(error))
            return None
        if not take.files <= sums.keys():
            self._report.problems.append(f"{source / CHECKSUMS_FILE} is damaged, so the take was not copied.")
            return None
        self._make_way(copy, take)
        copied_before = {}
        with suppress(InputError):
            copied_before = read_checksums(copy / CHECKSUMS_FILE)
        present = {path.name for path in source.iterdir()}
        problems = [f"{source / name}: missing." for name in sums.keys() - present]
        for name in sorted(sums.keys() & present, key=lambda name: name == MANIFEST_FILE):
            if name == MANIFEST_FILE and problems and copied_before:
                continue  # The copy's own manifest goes with its own files.
            is_trusted = self._is_quick and copied_before.get(name) == sums[name]
            if not self._copy(folder / name, sums[name], is_trusted):
                problems.append(f"{source / name}: changed since it was saved, so it was not copied. Run `rig verify`.")
        if not problems or not copied_before:
            self._copy(folder / CHECKSUMS_FILE)
        self._report.problems += problems
        return None if problems else take.take_id

    def _copy_rig_file(self, relative: Path) -> None:
        self._disk.write(self._destination / relative, _without_passwords(self._root / relative))

    def _make_way(self, copy: Path, take: Manifest) -> None:
        """After a move, a new take can get the folder name of an old one."""
        with suppress(InputError):
            if (old := read_json(Manifest, copy / MANIFEST_FILE)).take_id != take.take_id:
                self._disk.rename(copy, copy.with_name(f"{copy.name}-was-{old.take_id}"))

    def _copy(self, relative: Path, sha256: str | None = None, is_trusted: bool = False) -> bool:
        """False if the source does not have the hash that it should."""
        source, target = self._root / relative, self._destination / relative
        found = source.stat()
        self._copied_records.add(relative.as_posix())
        if target.exists() and target.stat().st_size == found.st_size:
            is_untouched = is_trusted and abs(target.stat().st_mtime - found.st_mtime) <= _TIME_SLACK_S
            if is_untouched or _sha256_on_medium(target) == (sha256 or sha256_of(source)):
                self._report.unchanged += 1
                return True
        if found.st_size > 50e6:
            self._progress(f"Copying {relative.name}")
        self._disk.make_folder(target.parent)
        partial, digest = partial_of(target), hashlib.sha256()
        try:
            with source.open("rb") as reading, partial.open("wb") as writing:
                while piece := reading.read(2**20):
                    digest.update(piece)
                    writing.write(piece)
            if sha256 not in (None, digest.hexdigest()):
                return False
            self._disk.flush(partial)
            if _sha256_on_medium(partial) != digest.hexdigest():
                raise RigError(f"{target} did not read back as it was written. That disk is failing; use another.")
            os.utime(partial, (found.st_atime, found.st_mtime))
            self._disk.rename(partial, target)
        finally:
            partial.unlink(missing_ok=True)
        self._report.copied += 1
        self._report.copied_bytes += found.st_size
        return True

    def _erase(self, erasures: list[Erasure]) -> None:
        """Also takes that the copy still has under another participant, from before a move."""
        if not erasures:
            return
        take_ids = [take_id for erasure in erasures for take_id in erasure.take_ids]
        doomed = [folder for folder, take_id in self._copied_takes().items() if take_id in take_ids]
        for folder in (self._destination / participant_folder(erasure.participant) for erasure in erasures):
            doomed += [*folder.glob("ses-*"), folder / REASONS_FILE]
        doomed += [self._destination / answers_folder(erasure.participant) for erasure in erasures]
        for path in [*doomed, *paths_of_takes(self._destination, take_ids)]:
            self._remove(path)
        for step in list(steps_to_forget(self._destination, take_ids)):
            if step.text:
                self._disk.write(self._destination / step.path, step.text.encode())
            else:
                self._remove(self._destination / step.path)

    def _remove_superseded(self, safe: dict[str, Path]) -> None:
        for folder, take_id in self._copied_takes().items():
            if take_id in safe and folder != self._destination / safe[take_id]:
                self._remove(folder)
        for folder in self._destination.glob("sub-*/ses-*/incoming-*"):
            if (
                folder.name.removeprefix("incoming-") in safe
                and not (self._root / folder.relative_to(self._destination)).exists()
            ):
                self._remove(folder)
        for path in self._destination.glob("sub-*/ses-*/unreadable-*"):  # It went with its take, in a move.
            homes = (folder.with_name(path.name) for take_id, folder in safe.items() if take_id in path.name)
            if any(self._destination / home != path and (self._destination / home).exists() for home in homes):
                self._remove(path)

    def _copied_takes(self) -> dict[Path, str]:
        """A folder whose manifest is damaged is known by the audit log, if its take has since been moved."""
        moves = {
            str(entry.details["from"]): entry.details["take_id"] for entry in entries_of_kind(self._root, ["move"])
        }
        takes = {}
        for folder in self._destination.glob(_TAKES):
            try:
                takes[folder] = read_json(Manifest, folder / MANIFEST_FILE).take_id
            except InputError:
                name = folder.relative_to(self._destination).as_posix()
                if name in moves and not (self._root / name).exists():
                    takes[folder] = str(moves[name])
        return takes

    def _remove(self, path: Path) -> None:
        if path.exists():
            self._disk.remove(path)
            self._report.removed.append(str(path.relative_to(self._destination)))


def _holds_passwords(path: Path) -> bool:
    """A rig file may be kept in the study under any name."""
    if path.suffix != ".toml":
        return False
    text = path.read_text("utf-8", "replace")
    return (
        bool(re.search(r"^\s*\[+\s*(cameras|endoscope)\s*\]", text, re.MULTILINE)) and without_passwords(text) != text
    )


def _without_passwords(path: Path) -> bytes:
    return without_passwords(path.read_text("utf-8", "replace")).encode()


def _sha256_on_medium(path: Path) -> str:
    """Past the page cache, where the system allows."""
    with path.open("rb") as file:
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return hashlib.file_digest(file, "sha256").hexdigest()
