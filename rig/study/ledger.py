"""The ledger: the hash of every version of every record outside the takes, which have checksums of their own.

It tells a record that was damaged, lost or put back from the one that was last written. It also tells a backup
whether its copy of a record is an earlier version, or another line of work.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from rig.study.disk import Disk, checksum_lines, sha256_of

LEDGER_FILE = "checksums.log"
AUDIT_FILE = "audit.jsonl"
EXPORTS_FILE = "exports.jsonl"
# Studies of format 1 have only this: the names of their labels, masks and splits.
_NAMES_FILE = "derived.txt"
RESTORE_OR_ACCEPT = "Restore it from a backup or, if it is right as it is, run `rig verify --accept` on the study."
UNKNOWN_HASH = "0" * 64
_PATTERNS = (
    *("study.json", "rates.json", "masks.json", "backups.json", EXPORTS_FILE, AUDIT_FILE, _NAMES_FILE),
    *("protocols/*.toml", "consent/P*.json", "consent/forms/*.txt", "erasures/P*.json", "cards/*.json"),
    *("sub-*/participant.json", "sub-*/reasons.jsonl", "sub-*/ses-*/session.json"),
    *("calibration/*/calibration.json", "labels/*/*.json", "answers/*/*.json", "splits/*.json"),
)
_RECORD = re.compile("|".join(re.escape(pattern).replace(r"\*", r"[A-Za-z0-9][\w.-]*") for pattern in _PATTERNS))
_LINE = re.compile(r"^([0-9a-f]{64})  (\S+)$", re.MULTILINE)
_LONGEST_LINE_BYTES = 2**16

# Each record's hashes, oldest first, by its path in the study.
type Ledger = dict[str, list[str]]


def is_record(name: str) -> bool:
    return bool(_RECORD.fullmatch(name))


def present_records(root: Path) -> list[str]:
    names = (path.relative_to(root).as_posix() for pattern in _PATTERNS for path in root.glob(pattern))
    return sorted(filter(is_record, names))


def hash_of(root: Path, name: str) -> str:
    """Of the audit log, only the last line, which vouches for all before it."""
    if name == AUDIT_FILE:
        return hashlib.sha256(last_line_of(root / name)[1]).hexdigest()
    return sha256_of(root / name)


def read_ledger(root: Path) -> Ledger:
    ledger = defaultdict(list, {name: [UNKNOWN_HASH] for name in _text_of(root / _NAMES_FILE).split()})
    if (text := _text_of(root / LEDGER_FILE)) and f"  {_NAMES_FILE}\n" in text:
        ledger.clear()  # Those names were taken over.
    for digest, name in _LINE.findall(text):
        ledger[name].append(digest)
    return dict(ledger)


def latest_hash(root: Path, name: str) -> str | None:
    """Much quicker than reading the whole ledger."""
    text = _text_of(root / LEDGER_FILE)
    return text[end - 64 : end] if (end := text.rfind(f"  {name}\n")) >= 64 else None


def write_ledger(disk: Disk, root: Path, ledger: Ledger) -> None:
    lines = (f"{digest}  {name}\n" for name, digests in ledger.items() for digest in digests)
    disk.write(root / LEDGER_FILE, "".join(lines).encode())


def add_to_ledger(disk: Disk, root: Path, hashes: Mapping[str, str]) -> None:
    """The daemon and researchers' commands may both do this at once, which an append allows."""
    if hashes:
        disk.append(root / LEDGER_FILE, b"\n" + checksum_lines(hashes))  # A power cut may have torn the last line.


def drop_from_ledger(disk: Disk, root: Path, paths: Collection[str]) -> None:
    """Also all that is below them. The hash of a short record would give away what it said."""
    ledger, folders = read_ledger(root), tuple(f"{path}/" for path in paths)
    if gone := [name for name in ledger if name in paths or name.startswith(folders)]:
        write_ledger(disk, root, {name: ledger[name] for name in ledger.keys() - gone})


def mismatches(root: Path, names: Iterable[str], is_complete: bool) -> dict[str, str]:
    """How each of these records differs from the ledger. Only a complete ledger lists every record."""
    ledger, found = read_ledger(root), dict[str, str]()
    for name in names:
        digests = ledger.get(name, [])
        if not (root / name).is_file():
            found |= {name: "missing"} if digests else {}
        elif name == EXPORTS_FILE and _was_only_added_to(root / name, digests):
            continue  # Whoever exports from a read-only study sends its keeper a line to add.
        elif not digests:
            found |= {name: f"not listed in {LEDGER_FILE}"} if is_complete else {}
        elif digests[-1] not in (digest := hash_of(root, name), UNKNOWN_HASH):
            found[name] = "an earlier version was put back" if digest in digests else "changed since it was saved"
    return found


def _was_only_added_to(path: Path, digests: list[str]) -> bool:
    digest = hashlib.sha256()
    for line in path.read_bytes().splitlines(keepends=True):
        digest.update(line)
        if not digests or digest.hexdigest() == digests[-1]:
            return True
    return False


def last_line_of(path: Path, size_bytes: int | None = None) -> tuple[int, bytes]:
    """Where the last whole line ends, and that line; of the first `size_bytes`, if given."""
    if not path.exists():
        return 0, b""
    with path.open("rb") as file:
        end = path.stat().st_size if size_bytes is None else size_bytes
        start = file.seek(max(0, end - _LONGEST_LINE_BYTES))
        whole, newline, _ = file.read(end - start).rpartition(b"\n")
    return start + len(whole + newline), whole.rpartition(b"\n")[2]


def _text_of(path: Path) -> str:
    return path.read_text("ascii", "replace") if path.exists() else ""
