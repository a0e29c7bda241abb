"""Checking that takes are as their manifests say. Reads only."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from rig.errors import InputError, RigError
from rig.media.clip import Clip
from rig.study.audit import AUDIT_FILE, first_broken_line, logged_takes
from rig.study.base import Model, read_json
from rig.study.calibrations import files_of
from rig.study.disk import sha256_of
from rig.study.home import STUDY_FILE
from rig.study.journal import JOURNAL_FILE
from rig.study.manifest import CHECKSUMS_FILE, MANIFEST_FILE, Manifest, Stream
from rig.study.records import (
    CALIBRATION_FILE,
    CalibrationRecord,
    CardListing,
    ConsentHistory,
    Erasure,
    Participant,
    Session,
    StudyInfo,
)
from rig.study.store import read_checksums

_LITTER = {".ds_store", "thumbs.db", "desktop.ini", ".directory"}
_RECORDS: dict[str, type[Model]] = {
    STUDY_FILE: StudyInfo,
    "consent/P*.json": ConsentHistory,
    f"calibration/*/{CALIBRATION_FILE}": CalibrationRecord,
    "cards/*.json": CardListing,
    "erasures/P*.json": Erasure,
    "sub-*/participant.json": Participant,
    "sub-*/ses-*/session.json": Session,
    "participant.json": Participant,
    "ses-*/session.json": Session,
    "session.json": Session,
}


@dataclass
class Report:
    takes: int = 0
    incomplete: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def verify(path: Path) -> Report:
    """`path` is a take, a session, a participant or a study."""
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Give the folder of a take, a session or a study.")
    is_take = (
        (path / MANIFEST_FILE).exists() or (path / CHECKSUMS_FILE).exists() or path.resolve().match("task-*_take-*")
    )
    patterns = ("task-*", "ses-*/task-*", "sub-*/ses-*/task-*")
    folders = [path] if is_take else sorted(one for pattern in patterns for one in path.glob(pattern) if one.is_dir())
    if not folders and not any(found for pattern in _RECORDS for found in path.glob(pattern)):
        raise InputError(f"{path} holds no take. Give the folder of a take, a session or a study.")

    report, manifests = Report(takes=len(folders)), []
    report.problems += damaged_records(path).values()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for folder, (manifest, problems) in zip(folders, pool.map(_check_take, folders), strict=True):
            report.problems += problems
            manifests += [manifest] if manifest else []
            if manifest and (manifest.status in ("recording", "uncollected") or not manifest.is_whole):
                report.incomplete.append(str(folder))
    accepted = Counter((take.participant, take.task, take.run) for take in manifests if take.status == "accepted")
    report.problems += [
        f"{participant} has {count} accepted takes of {task}, run {run}. Accept one of them again."
        for (participant, task, run), count in accepted.items()
        if count > 1
    ]
    if (path / STUDY_FILE).exists():
        report.problems += _check_study(path, manifests)
    return report


def damaged_records(folder: Path) -> dict[Path, str]:
    problems = {}
    for pattern, model in _RECORDS.items():
        for path in folder.glob(pattern):
            try:
                read_json(model, path)
            except InputError as error:
                problems[path] = str(error)
    return problems


def _check_study(root: Path, manifests: list[Manifest]) -> Iterator[str]:
    if (root / JOURNAL_FILE).exists():
        yield f"{root / JOURNAL_FILE}: a change was interrupted. Start the daemon once to finish it."
    for name in sorted({take.calibration_id for take in manifests if take.calibration_id}):
        record = root / "calibration" / name / CALIBRATION_FILE
        try:
            files_of(record.parent, read_json(CalibrationRecord, record))
        except InputError as error:
            yield str(error)
    if len({take.simulated for take in manifests}) > 1:
        yield f"{root} holds both simulated and real takes. Move the simulated ones out."
    if not (root / AUDIT_FILE).exists():
        yield f"{root / AUDIT_FILE}: missing."
    elif line := first_broken_line(root / AUDIT_FILE):
        yield f"{root / AUDIT_FILE}, line {line}: this entry or the one before it was changed or removed."
    else:
        present = {take.take_id for take in manifests}
        for take_id, folder in logged_takes(root / AUDIT_FILE).items():
            if take_id not in present and not (root / folder).exists():
                yield f"{root / folder}: this take was recorded, but its folder is missing."


def _check_take(folder: Path) -> tuple[Manifest | None, list[str]]:
    try:
        manifest = read_json(Manifest, folder / MANIFEST_FILE)
    except InputError as error:
        return None, [str(error)]
    try:
        # A take that is being recorded, or was when the daemon died, makes no claim about its files yet.
        if manifest.status == "recording" and not (folder / CHECKSUMS_FILE).exists():
            return manifest, []
        return manifest, list(_check_files(folder, manifest))
    except InputError as error:
        return manifest, [str(error)]
    except OSError as error:
        return manifest, [f"{error.filename}: cannot be read ({error.strerror})."]


def _check_files(folder: Path, manifest: Manifest) -> Iterator[str]:
    listed = read_checksums(folder / CHECKSUMS_FILE)
    present = {path.name for path in folder.iterdir() if path.name.lower() not in _LITTER and path.name[:2] != "._"}
    named = manifest.files
    for name in sorted(present - listed.keys() - {CHECKSUMS_FILE}):
        yield f"{folder / name}: {'not listed in ' + CHECKSUMS_FILE if name in named else 'extra file'}."
    for name in sorted((listed.keys() | named) - present):
        yield f"{folder / name}: missing."
    actual = {name: sha256_of(folder / name) for name in sorted(present & listed.keys())}
    changed = {name for name, digest in actual.items() if digest != listed[name]}
    changed |= {
        one.file for one in manifest.streams if one.file in actual and one.file and actual[one.file] != one.sha256
    }
    for name in sorted(changed):
        yield f"{folder / name}: changed since it was saved."
    for stream in manifest.streams:
        if {stream.file, stream.frames_file} <= actual.keys() - changed:
            yield from _check_frames(folder, stream)


def _check_frames(folder: Path, stream: Stream) -> Iterator[str]:
    video, table = folder / str(stream.file), folder / str(stream.frames_file)
    try:
        counts = {video: len(Clip.open(video)), table: table.read_bytes().count(b"\n") - 1}
    except RigError as error:
        yield f"{folder}: {error}"
        return
    for path, count in counts.items():
        if count != stream.frames:
            yield f"{path}: {count} frames, but the manifest says {stream.frames}."
