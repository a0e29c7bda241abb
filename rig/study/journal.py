"""Changes to several files that happen together or not at all.

The steps are written down before the first is taken. Each is safe to repeat, so whoever opens the study
next finishes what a crash interrupted.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

from rig.errors import InputError
from rig.study import ledger
from rig.study.base import Inside, Model, read_json
from rig.study.disk import Disk

JOURNAL_FILE = "journal.json"
# For labels, masks, splits and the registers, which have a lock of their own.
DERIVED_JOURNAL_FILE = ".rig/derived-journal.json"
# One import can label a whole study.
_MAX_JOURNAL_BYTES = 2**30


class Step(Model):
    action: Literal["write", "write_at", "rename", "remove"]
    path: Inside
    text: str = ""
    offset: int = 0
    target: Inside | None = None


class Journal(Model):
    schema_version: Literal[1] = 1
    steps: list[Step]


def write(path: PurePosixPath | str, data: bytes) -> Step:
    return Step(action="write", path=str(path), text=data.decode())


def rename(path: PurePosixPath, target: PurePosixPath) -> Step:
    return Step(action="rename", path=str(path), target=str(target))


def remove(path: PurePosixPath | str) -> Step:
    return Step(action="remove", path=str(path))


def commit(disk: Disk, root: Path, steps: list[Step], journal_file: str = JOURNAL_FILE) -> None:
    disk.write(root / journal_file, Journal(steps=steps).to_json())
    _take_steps(disk, root, steps, journal_file)


def finish_interrupted(disk: Disk, root: Path, journal_file: str = JOURNAL_FILE) -> bool:
    if interrupted := (root / journal_file).exists():
        _take_steps(disk, root, read_json(Journal, root / journal_file, _MAX_JOURNAL_BYTES).steps, journal_file)
    return interrupted


def lasting_mismatches(root: Path, names: Iterable[str], is_complete: bool = False) -> dict[str, str]:
    """How these records differ from the ledger, leaving out those that are being changed just now."""
    found = ledger.mismatches(root, names, is_complete)
    for _ in range(2):
        changing = _paths_in_change(root) if found else set()
        settled = (name for name in found if not changing & {name, *map(str, PurePosixPath(name).parents)})
        found = ledger.mismatches(root, settled, is_complete) if found else {}
    return found


def _paths_in_change(root: Path) -> set[str]:
    """What a change that is under way, or was interrupted, may have written by now."""
    paths = set()
    for name in (JOURNAL_FILE, DERIVED_JOURNAL_FILE):
        with suppress(InputError):
            paths |= {step.path for step in read_json(Journal, root / name, _MAX_JOURNAL_BYTES).steps}
    return paths


def _take_steps(disk: Disk, root: Path, steps: list[Step], journal_file: str) -> None:
    hashes: dict[str, str] = {}
    for step in steps:
        path = root / step.path
        if step.action == "write":
            disk.write(path, data := step.text.encode())
            hashes[step.path] = hashlib.sha256(data).hexdigest()
        elif step.action == "write_at":
            disk.write_at(path, step.offset, step.text.encode())
            if _was_intact(root, step):
                hashes[step.path] = ledger.hash_of(root, step.path)
        elif step.action == "remove":
            disk.remove(path)
            hashes = {name: kept for name, kept in hashes.items() if not PurePosixPath(name).is_relative_to(step.path)}
        elif step.target and path.exists():
            disk.rename(path, root / step.target)
    if removed := {step.path for step in steps if step.action == "remove" and "/incoming-" not in step.path}:
        ledger.drop_from_ledger(disk, root, removed)
    ledger.add_to_ledger(disk, root, {name: digest for name, digest in hashes.items() if ledger.is_record(name)})
    disk.remove(root / journal_file)


def _was_intact(root: Path, step: Step) -> bool:
    """Adding a line to a damaged file must not make it pass for a sound one."""
    path, is_log = root / step.path, step.path == ledger.AUDIT_FILE
    before = ledger.last_line_of(path, step.offset)[1] if is_log else path.read_bytes()[: step.offset]
    return ledger.latest_hash(root, step.path) in (None, hashlib.sha256(before).hexdigest())
