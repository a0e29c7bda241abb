"""What desktops, file servers and office programs leave in folders. No command counts it as content."""

from collections.abc import Iterator
from pathlib import Path, PurePath

_NAMES = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "lost+found", "@eadir"),
}


def is_litter(path: PurePath) -> bool:
    """Hidden files count too, such as .DS_Store, and so do Office's lock files."""
    return path.name.startswith((".", "~$")) or path.name.lower() in _NAMES


def entries_of(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_litter(path))


def files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, files in folder.walk():
        folders[:] = sorted(name for name in folders if not is_litter(PurePath(name)))
        yield from (parent / name for name in sorted(files) if not is_litter(PurePath(name)))
