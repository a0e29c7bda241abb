"""Changes to several files that happen together or not at all.

The steps are written down before the first is taken. Each is safe to repeat, so whoever opens the study
next finishes what a crash interrupted.
"""

from pathlib import Path, PurePosixPath
from typing import Literal

from rig.study.base import Inside, Model, read_json
from rig.study.disk import Disk

JOURNAL_FILE = "journal.json"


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


def commit(disk: Disk, root: Path, steps: list[Step]) -> None:
    disk.write(root / JOURNAL_FILE, Journal(steps=steps).to_json())
    _take_steps(disk, root, steps)


def finish_interrupted(disk: Disk, root: Path) -> bool:
    if interrupted := (root / JOURNAL_FILE).exists():
        _take_steps(disk, root, read_json(Journal, root / JOURNAL_FILE).steps)
    return interrupted


def _take_steps(disk: Disk, root: Path, steps: list[Step]) -> None:
    for step in steps:
        path = root / step.path
        if step.action == "write":
            disk.write(path, step.text.encode())
        elif step.action == "write_at":
            disk.write_at(path, step.offset, step.text.encode())
        elif step.action == "remove":
            disk.remove(path)
        elif step.target and path.exists():
            disk.rename(path, root / step.target)
    disk.remove(root / JOURNAL_FILE)
