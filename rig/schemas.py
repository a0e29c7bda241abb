"""The published JSON Schemas."""

import json
from pathlib import Path

from rig.capture.selftest_results import SelfTestResults
from rig.daemon.messages import Request
from rig.devices.config import RigConfig
from rig.errors import writing_to
from rig.export.preset import Preset
from rig.study import derived, records
from rig.study.answers import Answers
from rig.study.audit import AuditEntry
from rig.study.base import Model
from rig.study.copies import Backups
from rig.study.manifest import Manifest
from rig.study.masks import Masks
from rig.study.measurement import Measurement
from rig.study.protocol import Protocol

SCHEMAS: dict[str, type[Model]] = {
    "audit-entry": AuditEntry,
    "backups": Backups,
    "calibration": records.CalibrationRecord,
    "card-listing": records.CardListing,
    "consent": records.ConsentHistory,
    "erasure": records.Erasure,
    "export": derived.ExportRecord,
    "export-contents": derived.ExportContents,
    "labels": derived.Labelling,
    "answers": Answers,
    "masks": Masks,
    "split": derived.Split,
    "manifest": Manifest,
    "measurement": Measurement,
    "participant": records.Participant,
    "preset": Preset,
    "protocol": Protocol,
    "request": Request,
    "rig": RigConfig,
    "selftest": SelfTestResults,
    "session": records.Session,
    "study": records.StudyInfo,
}


def write_schemas(folder: Path) -> None:
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, model in SCHEMAS.items():
            schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}
            version = getattr(model.model_fields.get("schema_version"), "default", 1)
            (folder / f"{name}-v{version}.json").write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
