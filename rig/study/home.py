"""Where a study is, and the lock that its one writer holds. Light enough for every command to import."""

import getpass
import os
from pathlib import Path

from rig.errors import InputError
lazy from rig.locks import is_held

STUDY_FILE = "study.json"
PROTOCOL_FILE = "protocol.toml"
EXPORT_FILE = "export.json"
DEFAULT_HOME = Path("sessions")


def login_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A user with no entry, as in some containers.
        return "unknown"


def work_folder(root: Path) -> Path:
    """Locks, addresses and logs: nothing that a copy of the study needs."""
    return root / ".rig"


def downloads_folder(root: Path) -> Path:
    """Cameras' own files, sound included, until they have been copied or kept."""
    return work_folder(root) / "downloads"


def lock_file(root: Path) -> Path:
    return work_folder(root) / "writer.lock"


def log_file(root: Path) -> Path:
    return work_folder(root) / "daemon.log"


def folder_identity(folder: Path) -> str:
    """Stays the same when the folder is renamed, and differs in a copy of it."""
    found = folder.stat()
    return f"{found.st_dev}-{found.st_ino}"


def is_being_written(root: Path) -> bool:
    return is_held(lock_file(root))


def is_open_to_group(root: Path) -> bool:
    return bool(root.stat().st_mode & 0o020)


def keep_private(root: Path) -> None:
    """From here on, this process makes files as private as the study's folder is."""
    os.umask(0o007 if is_open_to_group(root) else 0o077)


def find_study(given: Path | None) -> Path:
    """The given folder; otherwise the current one, or the only study under `sessions/`."""
    if given is not None:
        if not (given / STUDY_FILE).is_file():
            raise InputError(f"{given} is not a study: it has no {STUDY_FILE}. Check the path, or run `rig init`.")
        return given.resolve()
    found = list(Path().glob(STUDY_FILE)) or list(DEFAULT_HOME.glob(f"*/{STUDY_FILE}"))
    if len(found) != 1:
        raise InputError("Say which study: add --study DIR or set RIG_STUDY. `rig init DIR` makes a new one.")
    return found[0].parent.resolve()


def find_data(given: Path | None) -> Path:
    """A study, or what `rig export sessions` made of one, bagged or not."""
    for folder in (given or Path(), (given or Path()) / "data"):
        if (folder / EXPORT_FILE).is_file() and (folder / PROTOCOL_FILE).is_file():
            return folder.resolve()
    return find_study(given)
