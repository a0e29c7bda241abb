"""The thin layer through which a study is written. When a call returns, its change survives a power cut."""

import errno
import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
lazy import fcntl

from rig.errors import InputError

# Recording and downloading stop while this much is free, so that the take can still be closed.
RESERVED_DISK_BYTES = 256 * 2**20
_RESERVE_BYTES = 2 * 2**20


class Disk:
    """`reserve` is a file that only holds space, so that a take can still be closed on a full disk."""

    def __init__(self, reserve: Path | None = None) -> None:
        self._reserve = reserve

    def keep_reserve(self) -> None:
        if self._reserve and (not self._reserve.exists() or self._reserve.stat().st_size < _RESERVE_BYTES):
            self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # Zeros would be compressed away.

    def write(self, path: Path, data: bytes) -> None:
        """All or nothing."""
        try:
            self._write(path, data)
        except OSError as error:
            if error.errno != errno.ENOSPC or not self._reserve or not self._reserve.exists():
                raise
            self._reserve.unlink()
            self._write(path, data)

    def _write(self, path: Path, data: bytes) -> None:
        self.make_folder(path.parent)
        partial = partial_of(path)
        try:
            partial.write_bytes(data)
            self.adopt(partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def write_at(self, path: Path, offset: int, data: bytes) -> None:
        """Replaces all from `offset` on. Unlike an append, it is safe to repeat and mends a torn last line."""
        self.make_folder(path.parent)
        path.touch()
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(data)
            file.truncate()
        self.flush(path)
        self._flush_folder(path.parent)

    def append(self, path: Path, data: bytes) -> None:
        is_new = not path.exists()
        with path.open("ab") as file:
            file.write(data)
        self.flush(path)
        if is_new:
            self._flush_folder(path.parent)

    def adopt(self, partial: Path, path: Path) -> None:
        """Gives a finished file its name."""
        self.flush(partial)
        self.rename(partial, path)

    def rename(self, source: Path, target: Path) -> None:
        self.make_folder(target.parent)
        _patiently(lambda: source.replace(target))
        for folder in {target.parent, source.parent}:
            self._flush_folder(folder)

    def remove(self, path: Path) -> None:
        if path.is_dir() and not path.is_symlink():
            _patiently(lambda: shutil.rmtree(path))
        else:
            _patiently(lambda: path.unlink(missing_ok=True))
        if path.parent.exists():
            self._flush_folder(path.parent)

    def make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self.make_folder(folder.parent)
            folder.mkdir(exist_ok=True)
            self._flush_folder(folder.parent)

    def flush(self, path: Path) -> None:
        with path.open("r+b") as file:
            flush_descriptor(file.fileno())

    def _flush_folder(self, folder: Path) -> None:
        if sys.platform != "win32":  # Windows cannot open a folder.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                flush_descriptor(descriptor)
            finally:
                os.close(descriptor)


def _patiently(change: Callable[[], object]) -> None:
    """Windows refuses to touch a file for as long as a virus scanner or an indexer has it open."""
    for wait_s in (0.05, 0.2, 0.5, 1, 2) if sys.platform == "win32" else ():
        with suppress(PermissionError):
            change()
            return
        time.sleep(wait_s)
    change()


def partial_of(path: Path) -> Path:
    """The name that a file has until it is whole."""
    return path.with_name(f".{path.name}.part")


def flush_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":  # There, fsync stops short of the drive's own cache.
        with suppress(OSError):  # Network shares lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def checksum_lines(hashes: Mapping[str, str]) -> bytes:
    """As `sha256sum -c` reads them."""
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(hashes.items())).encode()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_unchanged(path: Path, sha256: str | None) -> Path:
    """A damaged table or video mostly still reads, and would mislead without a sign."""
    if not path.is_file() or sha256_of(path) != sha256:
        raise InputError(f"{path}: missing, or changed since it was saved. Restore it from a backup.")
    return path
