"""The audit log: who did what, and when. Each line holds the hash of the one before it.

Free text stays out of the chain. Reasons go to a file in the participant's folder, where erasure reaches them.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, ValidationError

from rig.study.base import Model, Pseudonym, Text, now_utc
from rig.study.journal import Step, remove, write
from rig.study.ledger import AUDIT_FILE, last_line_of
from rig.study.manifest import participant_folder

REASONS_FILE = "reasons.jsonl"


class AuditEntry(Model):
    schema_version: Literal[1] = 1
    time_utc: AwareDatetime
    operator: Text
    action: str
    participant: Pseudonym | None
    details: dict[str, str | int]
    previous_sha256: str


@dataclass(frozen=True)
class Act:
    action: str
    operator: str
    participant: str | None = None
    details: dict[str, str | int] = field(default_factory=dict)
    reason: str | None = None


def steps_to_log(root: Path, act: Act) -> list[Step]:
    end, last_line = last_line_of(root / AUDIT_FILE)
    entry = AuditEntry(
        time_utc=now_utc(),
        operator=act.operator,
        action=act.action,
        participant=act.participant,
        details=act.details,
        previous_sha256=_hash(last_line),
    ).model_dump_json()
    steps = [Step(action="write_at", path=AUDIT_FILE, offset=end, text=entry + "\n")]
    if act.reason and act.participant:
        path = participant_folder(act.participant) / REASONS_FILE
        line = json.dumps(
            {"entry_sha256": _hash(entry.encode()), "take_id": act.details.get("take_id"), "reason": act.reason}
        )
        steps.append(Step(action="write_at", path=str(path), offset=last_line_of(root / path)[0], text=line + "\n"))
    return steps


def steps_to_forget(root: Path, take_ids: list[str]) -> Iterator[Step]:
    """A take that was moved leaves its earlier reasons with the participant whom it was filed under."""
    for path in root.glob(f"sub-*/{REASONS_FILE}"):
        lines = path.read_bytes().splitlines(keepends=True)
        kept = [line for line in lines if not any(take_id.encode() in line for take_id in take_ids)]
        if kept != lines:
            relative = path.relative_to(root).as_posix()
            yield write(relative, b"".join(kept)) if kept else remove(relative)


def first_broken_line(path: Path) -> int | None:
    previous = b""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            try:
                if AuditEntry.model_validate_json(line).previous_sha256 != _hash(previous):
                    return number
            except ValidationError:
                return number
            previous = line.rstrip(b"\n")
    return None


def logged_takes(root: Path) -> dict[str, str]:
    """The folder of every take that was started and not erased, by take id."""
    folders: dict[str, str] = {}
    for entry in entries_of_kind(root, ("start-take", "import-recording", "move", "erase")):
        if entry.action == "erase":
            prefix = f"{participant_folder(str(entry.participant))}/"
            folders = {take_id: folder for take_id, folder in folders.items() if not folder.startswith(prefix)}
        else:
            folders[str(entry.details["take_id"])] = str(entry.details.get("to") or entry.details["take"])
    return folders


def entries_of_kind(root: Path, actions: Collection[str], from_byte: int = 0) -> Iterator[AuditEntry]:
    """Damaged lines are passed over; `rig verify` names them."""
    wanted = re.compile(f'"action":"({"|".join(actions)})"'.encode())
    with suppress(FileNotFoundError), (root / AUDIT_FILE).open("rb") as lines:
        lines.seek(from_byte if from_byte <= (root / AUDIT_FILE).stat().st_size else 0)  # It may have been cut short.
        for line in filter(wanted.search, lines):
            with suppress(ValidationError):
                yield AuditEntry.model_validate_json(line)


def with_consent_events(root: Path) -> set[str]:
    """Who must have a consent record. A search, since parsing the whole log would slow every command."""
    log = (root / AUDIT_FILE).read_bytes() if (root / AUDIT_FILE).exists() else b""
    return set(map(bytes.decode, re.findall(rb'"action":"(?:consent|withdrawal)","participant":"(P\d+)"', log)))


def _hash(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()
