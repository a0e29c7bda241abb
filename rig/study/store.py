"""An open study: the one way to change its records on disk."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rig.errors import InputError, RefusedError, RigError, StudyBusyError, StudyMovedError, writing_to
from rig.litter import entries_of
from rig.locks import holding
from rig.study import audit, journal, ledger
from rig.study.audit import Act
from rig.study.base import MAX_DOCUMENT_BYTES, now_utc, parse_toml
from rig.study.contents import Contents, Record, path_of
from rig.study.disk import Disk, checksum_lines
from rig.study.home import (
    PROTOCOL_FILE,
    STUDY_FILE,
    downloads_folder,
    folder_identity,
    keep_private,
    lock_file,
    work_folder,
)
from rig.study.manifest import CHECKSUMS_FILE, MANIFEST_FILE, Manifest
from rig.study.protocol import Protocol
from rig.study.records import StudyInfo, form_file
from rig.tables import read_text

# An export lists millions of clips at the most.
_MAX_CHECKSUMS_BYTES = 2**30
_DEVICE_KEYS = ("cameras", "endoscope", "sync")


def create_study(root: Path, protocol_path: Path, operator: str, group_access: bool = False) -> None:
    text = read_text(protocol_path, MAX_DOCUMENT_BYTES)
    parse_toml(Protocol, text, protocol_path)
    disk = Disk()
    with writing_to(root):
        # The protocol alone may be there: a lab's own, or one left by an interrupted start.
        if root.exists() and any(path.name != PROTOCOL_FILE for path in entries_of(root)):
            raise RefusedError(f"{root} is not empty. Choose a new folder for the study.")
        if (root / PROTOCOL_FILE).exists() and read_text(root / PROTOCOL_FILE, MAX_DOCUMENT_BYTES) != text:
            raise RefusedError(f"{root} already has another {PROTOCOL_FILE}. Name it with --protocol, or move it.")
        disk.make_folder(root)
        root.chmod(0o2770 if group_access else 0o700)
        keep_private(root)
        disk.write(root / PROTOCOL_FILE, text.encode())
        disk.write(root / STUDY_FILE, info := StudyInfo(name=root.resolve().name, created_utc=now_utc()).to_json())
        steps = [journal.write(STUDY_FILE, info), *audit.steps_to_log(root, Act("create", operator))]
        journal.commit(disk, root, steps)


@contextmanager
def open_store(root: Path, wait_s: float = 0) -> Iterator[Store]:
    keep_private(root)
    busy = StudyBusyError(f"{root} is in use by another daemon. Use that one, or stop it first.")
    with holding(lock_file(root), busy, wait_s):
        shutil.rmtree(downloads_folder(root), ignore_errors=True)  # Left by a kill, and may hold voices.
        yield Store(root, Disk(reserve=work_folder(root) / "reserve"))


class Store(Contents):
    def __init__(self, root: Path, disk: Disk) -> None:
        self.disk = disk
        # Rises with every change, so that views know when to look again.
        self.revision = 0
        journal.finish_interrupted(disk, root)
        super().__init__(root)
        self._folder_identity = folder_identity(root)
        if self.info.schema_version == 1:
            self._start_ledger()
        self._keep_versions(self.protocol_text, self.protocol)

    @property
    def is_in_place(self) -> bool:
        return self.root.is_dir() and folder_identity(self.root) == self._folder_identity

    def check_in_place(self) -> None:
        if not self.is_in_place:
            raise StudyMovedError(
                f"The study has been moved or renamed since its daemon opened {self.root}, so nothing more is changed. "
                "Move it back, or run `rig stop` on the new folder and start the daemon there."
            )

    def commit(
        self,
        *records: Record,
        act: Act | None = None,
        first: Sequence[journal.Step] = (),
        checksums: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        """Takes the steps in `first`, saves the records and logs the act, all or nothing.

        `checksums` gives, by take id, the hashes of a take's files where they are not those already listed.
        """
        self.check_in_place()
        with writing_to(self.root, "Free space or check the disk", RigError):
            if journal.finish_interrupted(self.disk, self.root):
                self._load()
                raise RefusedError("An earlier change had to be finished first. Check the study and try again.")
            steps = list(first)
            for record in records:
                data = record.to_json()
                steps.append(journal.write(path_of(record), data))
                if isinstance(record, Manifest) and record.status != "recording":
                    listed = (checksums or {}).get(record.take_id)
                    sums = dict(self.checksums_of(record) if listed is None else listed)
                    sums[MANIFEST_FILE] = hashlib.sha256(data).hexdigest()
                    steps.append(journal.write(record.folder / CHECKSUMS_FILE, checksum_lines(sums)))
            journal.commit(self.disk, self.root, steps + (audit.steps_to_log(self.root, act) if act else []))
        for record in records:
            self._remember(record)
        self.revision += 1

    def reload(self) -> None:
        self._load()
        self.revision += 1

    def reload_protocol(self) -> None:
        """Takes on the file as it is now. If that cannot be used, it raises and keeps the one before."""
        text, protocol = self._read_protocol()
        if text == self.protocol_text:
            return
        if any(getattr(protocol.recording, key) != getattr(self.protocol.recording, key) for key in _DEVICE_KEYS):
            raise RefusedError("It now asks for other devices. Run `rig stop`, and start again.")
        self._keep_versions(text, protocol)
        self.protocol_text, self.protocol = text, protocol
        self.reload()

    def checksums_of(self, take: Manifest) -> dict[str, str]:
        path = self.folder_of(take) / CHECKSUMS_FILE
        return read_checksums(path) if path.exists() else {}

    def forget_recordings(self, participant: str) -> None:
        for take_id in self._takes_by_participant.pop(participant, {}):
            del self.takes[take_id]
        for key in [key for key in self.sessions if key[0] == participant]:
            del self.sessions[key]
        self.revision += 1

    def _start_ledger(self) -> None:
        """Takes a study of format 1 as it is now. What its own list says is lost stays known as lost."""
        names = ledger.present_records(self.root)
        hashes = {name: digests[-1] for name, digests in ledger.read_ledger(self.root).items()}
        hashes = {name: digest for name, digest in hashes.items() if not self._was_erased(name)}
        ledger.add_to_ledger(self.disk, self.root, hashes | {name: ledger.hash_of(self.root, name) for name in names})
        self.commit(self.info.changed(schema_version=2))

    def _was_erased(self, name: str) -> bool:
        return any(take_id in name for erasure in self.erasures.values() for take_id in erasure.take_ids)

    def _keep_versions(self, protocol_text: str, protocol: Protocol) -> None:
        """Every hash in a manifest or consent event must lead to its text."""
        form, forms = protocol.consent, {name: protocol.in_language(name).consent for name in protocol.languages}
        events = (event for history in self.consents.values() for event in history.events)
        signed = (event for event in events if (event.form_id, event.form_version) == (form.form_id, form.version))
        if any(event.form_sha256 != forms.get(event.language, form).sha256 for event in signed):
            raise InputError(
                f"{self.root / PROTOCOL_FILE}: the consent form changed, "
                f"but people have signed version {form.version}. "
                "Raise consent.version, and consent.oldest_valid_version too if they must consent again."
            )
        texts = {str(form_file(own.sha256)): own.full_text for own in forms.values()}
        texts[f"protocols/{hashlib.sha256(protocol_text.encode()).hexdigest()}.toml"] = protocol_text
        if new := [
            journal.write(name, text.encode()) for name, text in texts.items() if not (self.root / name).exists()
        ]:
            self.commit(first=new)


def read_checksums(path: Path) -> dict[str, str]:
    lines = read_text(path, _MAX_CHECKSUMS_BYTES).splitlines()
    return {line[66:]: line[:64] for line in lines if line}
