"""Locks between processes. The system releases one however its holder ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rig.errors import RigError, writing_to


@contextmanager
def holding(path: Path, if_taken: RigError, wait_s: float = 0) -> Iterator[None]:
    with writing_to(path.parent, "Check who owns it, or choose another folder"):
        try:
            lock = FileLock(path, thread_local=False).acquire(timeout=wait_s)
        except Timeout as error:
            raise if_taken from error
    with lock:
        yield


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except OSError:  # Timeout is one. Where we cannot write, the lock cannot be tried at all.
        return os.access(path.parent, os.W_OK)
