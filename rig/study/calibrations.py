"""Keeping calibrations in a study. None is ever changed; new takes name the newest."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from rig.errors import InputError
from rig.study.audit import Act
from rig.study.base import now_utc, read_json
from rig.study.disk import check_unchanged
from rig.study.records import CALIBRATION_FILE, CalibrationRecord
from rig.study.store import Store


def keep_calibration(store: Store, files: Mapping[str, bytes], operator: str, /, **facts: object) -> CalibrationRecord:
    """The record comes last, so that a calibration whose saving was cut off does not exist."""
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in sorted(files.items())}
    identity = hashlib.sha256(str(hashes).encode()).hexdigest()[:12]
    sequence = store.calibration.sequence + 1 if store.calibration else 1
    own = {"id": identity, "sequence": sequence, "created_utc": now_utc(), "files": hashes}
    record = CalibrationRecord.model_validate(facts | own)
    for name, data in files.items():
        store.disk.write(store.root / record.folder / name, data)
    store.commit(record, act=Act("calibrate", operator, details={"calibration_id": record.id}))
    return record


def files_of(folder: Path, record: CalibrationRecord) -> dict[str, bytes]:
    return {name: check_unchanged(folder / name, sha256).read_bytes() for name, sha256 in record.files.items()}


def adopt_calibration(store: Store, folder: Path, operator: str) -> CalibrationRecord:
    """From another study of the same rig, or an earlier one of this study."""
    if not (folder / CALIBRATION_FILE).is_file():
        raise InputError(f"{folder} is no stored calibration. Give a folder such as STUDY/calibration/3f2a9c01b7d4.")
    record = read_json(CalibrationRecord, folder / CALIBRATION_FILE)
    return keep_calibration(store, files_of(folder, record), operator, **dict(record))
