"""A verified copy of a study that can be interrupted, resumed and brought up to date.

A backup must not learn a loss: a file that is damaged or gone in the study stays as it is in the copy.
Only an erasure, or a take that is safe under its new name, removes anything.
"""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rig.errors import InputError, RefusedError, RigError
from rig.passwords import without_passwords
from rig.study.audit import AUDIT_FILE, REASONS_FILE
from rig.study.base import read_json
from rig.study.derived import labels_folder
from rig.study.disk import Disk, partial_of, sha256_of
from rig.study.home import STUDY_FILE, keep_private
from rig.study.journal import JOURNAL_FILE
from rig.study.manifest import CHECKSUMS_FILE, MANIFEST_FILE, Manifest, participant_folder
from rig.study.records import Erasure, StudyInfo
from rig.study.store import read_checksums
from rig.study.verify import damaged_records

_TAKES = "sub-*/ses-*/task-*"
_LIVE_RECORDING = re.compile(r"\w+-\d{5}\.(mkv|csv|json)")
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


def back_up(root: Path, destination: Path, progress: Callable[[str], None] | None = None) -> BackupReport:
    destination = destination.resolve()
    try:
        _check_destination(root, destination)
        return _Backup(root, destination, progress or (lambda _: None)).run()
    except OSError as error:
        raise RigError(
            f"The backup stopped at {error.filename or destination}: {error.strerror}. "
            "Mend that and run it again; it resumes."
        ) from error


def _check_destination(root: Path, destination: Path) -> None:
    if destination.is_relative_to(root) or root.is_relative_to(destination) or destination.is_file():
        raise InputError(
            f"{destination} is a file, or overlaps the study. Choose a folder elsewhere, best on another disk."
        )
    if (destination / STUDY_FILE).exists():
        if (
            read_json(StudyInfo, destination / STUDY_FILE).created_utc
            != read_json(StudyInfo, root / STUDY_FILE).created_utc
        ):
            raise RefusedError(f"{destination} holds another study. Choose another folder.")
        ours, theirs = (
            (folder / AUDIT_FILE).read_bytes() if (folder / AUDIT_FILE).exists() else b""
            for folder in (root, destination)
        )
        if not ours.startswith(theirs):
            raise RefusedError(
                f"{destination} has changes that {root} lacks. Check which is the backup, or use a new folder."
            )
    elif destination.exists() and any(
        path.name[0] != "." and path.name != "lost+found" for path in destination.iterdir()
    ):
        raise RefusedError(f"{destination} is not empty, and is no backup of this study. Choose a new folder.")


class _Backup:
    def __init__(self, root: Path, destination: Path, progress: Callable[[str], None]) -> None:
        self._root, self._destination, self._progress = root, destination, progress
        self._disk, self._report = Disk(), BackupReport()

    def run(self) -> BackupReport:
        keep_private(self._root)
        self._disk.make_folder(self._destination)
        with suppress(OSError):  # Not every file system has permissions.
            self._destination.chmod(self._root.stat().st_mode & 0o7777)
        self._copy(Path(STUDY_FILE))  # First, so that an interrupted backup is known for what it is.
        for receipt in self._root.glob("erasures/P*.json"):
            self._erase(read_json(Erasure, receipt))
        damaged = damaged_records(self._root)
        self._report.problems += damaged.values()
        # Before the takes, so that every take in the copied log is one that the loop below finds.
        for path in sorted(self._root.rglob("*")):
            relative = path.relative_to(self._root)
            is_hidden = any(part[0] == "." for part in relative.parts)
            in_take = (
                len(relative.parts) > 3
                and relative.parts[0].startswith("sub-")
                and relative.parts[2].startswith("task-")
            )
            # A download that is not final may still have its sound, and its card has it anyway.
            is_download = path.parent.name.startswith("incoming-") and not _LIVE_RECORDING.fullmatch(path.name)
            is_passing = is_hidden or is_download or str(relative) in (JOURNAL_FILE, STUDY_FILE)
            if path.is_file() and not is_passing and not in_take and path not in damaged:
                with suppress(FileNotFoundError):  # A daemon has just filed it.
                    (self._copy_rig_file if _holds_passwords(path) else self._copy)(relative)
        safe = {}
        for folder in sorted(self._root.glob(_TAKES)):
            if take_id := self._copy_take(folder.relative_to(self._root)):
                safe[take_id] = folder.relative_to(self._root)
        self._remove_superseded(safe)
        return self._report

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
        copied_before = read_checksums(copy / CHECKSUMS_FILE) if (copy / CHECKSUMS_FILE).exists() else {}
        present = {path.name for path in source.iterdir()}
        problems = [f"{source / name}: missing." for name in sums.keys() - present]
        for name in sorted(sums.keys() & present, key=lambda name: name == MANIFEST_FILE):
            if not self._copy(folder / name, sums[name], is_trusted=copied_before.get(name) == sums[name]):
                problems.append(f"{source / name}: changed since it was saved, so it was not copied. Run `rig verify`.")
        if not problems or not copied_before:
            self._copy(folder / CHECKSUMS_FILE)
        self._report.problems += problems
        return None if problems else take.take_id

    def _copy_rig_file(self, relative: Path) -> None:
        text = (self._root / relative).read_text("utf-8", "replace")
        self._disk.write(self._destination / relative, without_passwords(text).encode())

    def _make_way(self, copy: Path, take: Manifest) -> None:
        """After a move, a new take can get the folder name of an old one."""
        with suppress(InputError):
            if (old := read_json(Manifest, copy / MANIFEST_FILE)).take_id != take.take_id:
                self._disk.rename(copy, copy.with_name(f"{copy.name}-was-{old.take_id}"))

    def _copy(self, relative: Path, sha256: str | None = None, is_trusted: bool = False) -> bool:
        """False if the source does not have the hash that it should."""
        source, target = self._root / relative, self._destination / relative
        found = source.stat()
        if target.exists() and target.stat().st_size == found.st_size:
            is_untouched = is_trusted and abs(target.stat().st_mtime - found.st_mtime) <= _TIME_SLACK_S
            if is_untouched or sha256_of(target) == (sha256 or sha256_of(source)):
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

    def _erase(self, erasure: Erasure) -> None:
        """Also takes that the copy still has under another participant, from before a move."""
        doomed = list((self._destination / participant_folder(erasure.participant)).glob("ses-*"))
        doomed += (self._destination / participant_folder(erasure.participant)).glob(REASONS_FILE)
        doomed += [self._destination / labels_folder(take_id) for take_id in erasure.take_ids]
        doomed += [folder for folder, take_id in self._copied_takes().items() if take_id in erasure.take_ids]
        for path in doomed:
            self._remove(path)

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

    def _copied_takes(self) -> dict[Path, str]:
        takes = {}
        for folder in self._destination.glob(_TAKES):
            with suppress(InputError):
                takes[folder] = read_json(Manifest, folder / MANIFEST_FILE).take_id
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


def _sha256_on_medium(path: Path) -> str:
    """Past the page cache, where the system allows."""
    with path.open("rb") as file:
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return hashlib.file_digest(file, "sha256").hexdigest()
