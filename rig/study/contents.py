"""All of a study's records, in memory. Loading them writes nothing."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from rig.errors import InputError
from rig.study.audit import with_consent_events
from rig.study.base import MAX_DOCUMENT_BYTES, parse_toml, read_json
from rig.study.home import PROTOCOL_FILE, STUDY_FILE
from rig.study.journal import lasting_mismatches
from rig.study.ledger import RESTORE_OR_ACCEPT
from rig.study.manifest import MANIFEST_FILE, Manifest, participant_folder, pseudonym_in, session_folder
from rig.study.protocol import Protocol
from rig.study.records import (
    CALIBRATION_FILE,
    CalibrationRecord,
    ConsentHistory,
    Erasure,
    Participant,
    Session,
    StudyInfo,
)
from rig.tables import read_text

type Record = StudyInfo | Participant | ConsentHistory | Session | Manifest | Erasure | CalibrationRecord


class Contents:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.protocol_text, self.protocol = self._read_protocol()
        self._load()

    @property
    def protocol_sha256(self) -> str:
        return hashlib.sha256(self.protocol_text.encode()).hexdigest()

    def takes_of(self, participant: str) -> list[Manifest]:
        """Oldest first."""
        return sorted(self._takes_by_participant[participant].values(), key=lambda take: take.order)

    def folder_of(self, take: Manifest) -> Path:
        return self.root / take.folder

    def participant(self, name: str) -> Participant:
        if found := self.participants.get(pseudonym_in(name)):
            return found
        raise InputError(f"There is no participant {name!r} in this study. Check the pseudonym, or enrol them.")

    @property
    def open_session(self) -> Session | None:
        return next((session for session in self.sessions.values() if session.ended_utc is None), None)

    @property
    def calibration(self) -> CalibrationRecord | None:
        return max(self.calibrations.values(), key=lambda record: (record.sequence, record.created_utc), default=None)

    def _read_protocol(self) -> tuple[str, Protocol]:
        text = read_text(self.root / PROTOCOL_FILE, MAX_DOCUMENT_BYTES)
        return text, parse_toml(Protocol, text, self.root / PROTOCOL_FILE)

    def _load(self) -> None:
        self.info = read_json(StudyInfo, self.root / STUDY_FILE)
        self.participants: dict[str, Participant] = {}
        self.consents: dict[str, ConsentHistory] = {}
        self.sessions: dict[tuple[str, int], Session] = {}
        self.takes: dict[str, Manifest] = {}
        self.erasures: dict[str, Erasure] = {}
        self.calibrations: dict[str, CalibrationRecord] = {}
        self._takes_by_participant: dict[str, dict[str, Manifest]] = defaultdict(dict)
        # One damaged record must not keep everyone else from being recorded.
        self.damage: list[str] = []
        for record in (
            *self._read_all(Participant, "sub-*/participant.json"),
            *self._read_all(ConsentHistory, "consent/P*.json"),
            *self._read_all(Session, "sub-*/ses-*/session.json"),
            *self._read_all(Manifest, f"sub-*/ses-*/task-*/{MANIFEST_FILE}"),
            *self._read_all(Erasure, "erasures/P*.json"),
            *self._read_all(CalibrationRecord, f"calibration/*/{CALIBRATION_FILE}"),
        ):
            self._remember(record)
        # An older version may lack a withdrawal.
        consent_files = {str(path_of(history)): participant for participant, history in self.consents.items()}
        for name, problem in lasting_mismatches(self.root, consent_files).items():
            self.damage.append(f"{self.root / name}: {problem}. {RESTORE_OR_ACCEPT}")
            del self.consents[consent_files[name]]
        # A record that is lost or damaged may hold a refusal, which no waiver overrules.
        self.beyond_waiver = {path.stem for path in self.root.glob("consent/P*.json")}
        self.beyond_waiver |= with_consent_events(self.root) if self.protocol.consent.waiver else set()
        self.beyond_waiver -= self.consents.keys()

    def _read_all(self, model: type[Record], pattern: str) -> Iterator[Record]:
        for path in sorted(self.root.glob(pattern)):
            try:
                record = read_json(model, path)
            except InputError as error:
                self.damage.append(str(error))
                continue
            if self.root / path_of(record) == path:
                yield record
            else:
                self.damage.append(f"{path} belongs at {path_of(record)}. Move it back, or out of the study.")

    def _remember(self, record: Record) -> None:
        match record:
            case StudyInfo():
                self.info = record
            case Participant():
                self.participants[record.id] = record
            case ConsentHistory():
                self.consents[record.participant] = record
            case Session():
                self.sessions[record.participant, record.number] = record
            case Erasure():
                self.erasures[record.participant] = record
            case CalibrationRecord():
                self.calibrations[record.id] = record
            case Manifest():
                if before := self.takes.get(record.take_id):
                    del self._takes_by_participant[before.participant][record.take_id]
                self.takes[record.take_id] = self._takes_by_participant[record.participant][record.take_id] = record


def path_of(record: Record) -> PurePosixPath:
    match record:
        case StudyInfo():
            return PurePosixPath(STUDY_FILE)
        case Participant():
            return participant_folder(record.id) / "participant.json"
        case ConsentHistory():
            return PurePosixPath("consent", f"{record.participant}.json")
        case Session():
            return session_folder(record.participant, record.number) / "session.json"
        case Erasure():
            return PurePosixPath("erasures", f"{record.participant}.json")
        case CalibrationRecord():
            return record.folder / CALIBRATION_FILE
        case Manifest():
            return record.folder / MANIFEST_FILE
