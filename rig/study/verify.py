"""Checking that takes are as their manifests say. Reads only."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from rig.errors import InputError, RigError
from rig.litter import entries_of, files_below
from rig.media.clip import Clip
from rig.study.audit import logged_takes, with_consent_events
from rig.study.base import read_json
from rig.study.calibrations import files_of
from rig.study.contents import Contents
from rig.study.derived import ExportContents
from rig.study.disk import sha256_of
from rig.study.home import EXPORT_FILE, PROTOCOL_FILE, STUDY_FILE, downloads_folder, is_being_written
from rig.study.journal import JOURNAL_FILE
from rig.study.ledger import AUDIT_FILE
from rig.study.manifest import CHECKSUMS_FILE, IMPORTED_FROM, MANIFEST_FILE, Manifest, Stream
from rig.study.masks import MASKS_FILE
from rig.study.protocol import read_protocol
from rig.study.records import CALIBRATION_FILE, CalibrationRecord, form_file
from rig.study.sound import unconsented_downloads, unconsented_streams
from rig.study.store import read_checksums
from rig.study.verify_records import RECORDS, damaged_records

_BETWEEN_TAKES = re.compile(r"participant\.json|reasons\.jsonl|session\.json|(ses|task|incoming)-[^/]*/|unreadable-.*")
_IN_A_STUDY = re.compile(
    r"(study|rates|masks|backups|journal)\.json|(audit|exports)\.jsonl|(protocol|rig)\.toml|derived\.txt|checksums\.log"
    r"|rig\.selftest\.(json|md)"
    r"|(sub-P\d+|protocols|consent|cards|erasures|calibration|labels|answers|splits|locks)/"
)
GROWING = (MASKS_FILE, "splits/")


@dataclass
class Verification:
    takes: int = 0
    incomplete: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def verify(path: Path) -> Verification:
    """`path` is a take, a session, a participant, a study or an export."""
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Give the folder of a take, a session or a study.")
    path = path / "data" if (path / "bagit.txt").exists() else path
    is_export, is_hand_over = (path / EXPORT_FILE).exists(), (path / PROTOCOL_FILE).exists()
    is_take = (
        (path / MANIFEST_FILE).exists() or (path / CHECKSUMS_FILE).exists() or path.resolve().match("task-*_take-*")
    )
    patterns = ("task-*", "ses-*/task-*", "sub-*/ses-*/task-*")
    folders = sorted(one for pattern in patterns for one in path.glob(pattern) if one.is_dir())
    folders = [path] if is_take and not is_export else folders
    if not folders and not is_export and not any(found for pattern in RECORDS for found in path.glob(pattern)):
        raise InputError(f"{path} holds no take. Give the folder of a take, a session or a study.")
    report, manifests = Verification(takes=len(folders)), []
    # Takes wait for their files, so each kind needs threads of its own.
    with ThreadPoolExecutor(os.cpu_count()) as for_files, ThreadPoolExecutor(2) as for_takes:
        checked = for_takes.map(partial(_check_take, for_files), folders)
        report.problems += damaged_records(path).values()
        for folder, (manifest, problems) in zip(folders, checked, strict=True):
            report.problems += problems
            manifests += [manifest] if manifest else []
            if manifest and (manifest.status in ("recording", "uncollected") or not manifest.is_whole):
                report.incomplete.append(str(folder))
        if is_export:
            report.takes = len(read_json(ExportContents, path / EXPORT_FILE).takes)
            report.problems += _check_export(for_files, path, folders, is_hand_over)
    accepted = Counter((take.participant, take.task, take.run) for take in manifests if take.status == "accepted")
    report.problems += [
        f"{participant} has {count} accepted takes of {task}, run {run}. Accept one of them again."
        for (participant, task, run), count in accepted.items()
        if count > 1
    ]
    if (path / STUDY_FILE).exists():
        report.problems += _check_study(path, manifests)
    if is_hand_over or not is_export:
        report.problems += (f"{one}: missing." for one in sorted(_implied(path, manifests)) if not one.exists())
        report.problems += _strays(path)
    report.problems = list(dict.fromkeys(report.problems))
    return report


def _implied(root: Path, manifests: list[Manifest]) -> set[Path]:
    """The records that must be there, given the takes that are."""
    names = {PROTOCOL_FILE, AUDIT_FILE} if (root / STUDY_FILE).exists() else set()
    for take in manifests if (root / STUDY_FILE).exists() else ():
        session = take.folder.parent
        names |= {f"{session}/session.json", f"{session.parent}/participant.json"}
        names |= {str(form_file(take.consent.form_sha256))} if take.consent.form_sha256 else set()
    names |= {f"consent/{participant}.json" for participant in with_consent_events(root)}
    return {root / name for name in names}


def _strays(path: Path) -> Iterator[str]:
    """Files between the takes: in a study's, participants' and sessions' folders."""
    own = [path] if re.fullmatch(r"sub-P\d+|ses-\d+", path.resolve().name) else []
    inner = filter(Path.is_dir, (*own, *path.glob("ses-*"), *path.glob("sub-*"), *path.glob("sub-*/ses-*")))
    expected = ({path: _IN_A_STUDY} if (path / STUDY_FILE).exists() else {}) | dict.fromkeys(inner, _BETWEEN_TAKES)
    briefing = _briefing_entries(path)
    for folder, names in expected.items():
        for entry in sorted(set(entries_of(folder)) - briefing):
            if not names.fullmatch(entry.name + "/" * entry.is_dir()):
                yield f"{entry}: extra file."


def _briefing_entries(root: Path) -> set[Path]:
    """The videos that the protocol shows from the study's folder, or the folders that they are in."""
    try:
        videos = [step.video for step in read_protocol(root / PROTOCOL_FILE).briefing if step.video]
    except InputError:
        return set()
    return {entry for entry in root.iterdir() for video in videos if (root / video).is_relative_to(entry)}


def _check_export(pool: Executor, root: Path, takes: list[Path], is_hand_over: bool) -> Iterator[str]:
    """Researchers add labels, masks and splits to a hand-over, and its takes vouch for themselves."""
    if not (root / CHECKSUMS_FILE).exists():
        yield f"{root}: this export is unfinished. Run it again; it resumes."
        return
    listed = read_checksums(root / CHECKSUMS_FILE)
    present = {path.relative_to(root).as_posix() for path in files_below(root)} - {CHECKSUMS_FILE}
    if is_hand_over:
        checked = {take.relative_to(root).as_posix() for take in takes}
        listed = {
            name: digest
            for name, digest in listed.items()
            if name.rpartition("/")[0] not in checked and not name.startswith(GROWING)
        }
    else:
        yield from (f"{root / name}: extra file." for name in sorted(present - listed.keys()))
    yield from (f"{root / name}: missing." for name in sorted(listed.keys() - present))
    names = sorted(present & listed.keys())
    for name, digest in zip(names, pool.map(sha256_of, (root / name for name in names)), strict=True):
        if digest != listed[name]:
            yield f"{root / name}: changed since it was saved."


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
    present = {take.take_id for take in manifests}
    for take_id, folder in logged_takes(root).items():
        if take_id not in present and not (root / folder).exists():
            yield f"{root / folder}: this take was recorded, but its folder is missing."
    yield from (f"{path}: it is empty." for path in own_files(root) if not path.stat().st_size)
    yield from _unconsented_sound(root)


def own_files(root: Path) -> list[Path]:
    """What people keep in a study, and may change: the rig file, its self-test and the briefing's videos."""
    entries = (*root.glob("rig.*"), *_briefing_entries(root))
    return sorted(file for entry in entries for file in (files_below(entry) if entry.is_dir() else [entry]))


def _unconsented_sound(root: Path) -> Iterator[str]:
    try:
        study = Contents(root)
    except InputError:
        return  # That damage has been named.
    for take, stream in unconsented_streams(study):
        remedy = f"Run `rig withdraw {take.participant} --scope audio`"
        yield f"{study.folder_of(take) / str(stream.file)}: it has sound, for which consent is withdrawn. {remedy}."
    if not is_being_written(root):
        for path in (*unconsented_downloads(study), *files_below(downloads_folder(root))):
            yield f"{path}: this download may have sound without consent. Start the daemon once, which deletes it."


def _check_take(pool: Executor, folder: Path) -> tuple[Manifest | None, list[str]]:
    try:
        manifest = read_json(Manifest, folder / MANIFEST_FILE)
    except InputError as error:
        return None, [str(error)]
    try:
        # A take that is being recorded, or was when the daemon died, makes no claim about its files yet.
        if manifest.status == "recording" and not (folder / CHECKSUMS_FILE).exists():
            return manifest, []
        return manifest, list(_check_files(pool, folder, manifest))
    except InputError as error:
        return manifest, [str(error)]
    except OSError as error:
        return manifest, [f"{error.filename}: cannot be read ({error.strerror})."]


def _check_files(pool: Executor, folder: Path, manifest: Manifest) -> Iterator[str]:
    listed = read_checksums(folder / CHECKSUMS_FILE)
    present = {path.name for path in entries_of(folder)}
    named = manifest.files
    for name in sorted(present - listed.keys() - {CHECKSUMS_FILE}):
        yield f"{folder / name}: {'not listed in ' + CHECKSUMS_FILE if name in named else 'extra file'}."
    for name in sorted((listed.keys() | named) - present):
        yield f"{folder / name}: missing."
    hashes = {name: pool.submit(sha256_of, folder / name) for name in sorted(present & listed.keys(), reverse=True)}
    whole = [stream for stream in manifest.streams if {stream.file, stream.frames_file} <= hashes.keys()]
    counted = [pool.submit(list, _check_frames(folder, stream, manifest.status)) for stream in whole]
    actual = {name: job.result() for name, job in hashes.items()}
    changed = {name for name, digest in actual.items() if digest != listed[name]}
    changed |= {
        one.file for one in manifest.streams if one.file in actual and one.file and actual[one.file] != one.sha256
    }
    for name in sorted(changed):
        yield f"{folder / name}: changed since it was saved."
    for stream, job in zip(whole, counted, strict=True):
        if not {stream.file, stream.frames_file} & changed:
            yield from job.result()


def _check_frames(folder: Path, stream: Stream, status: str) -> Iterator[str]:
    video, table = folder / str(stream.file), folder / str(stream.frames_file)
    try:
        counts = {video: len(clip := Clip.open(video)), table: table.read_bytes().count(b"\n") - 1}
    except RigError as error:
        yield f"{folder}: {error}"
        return
    is_imported = IMPORTED_FROM in stream.settings and status != "rejected"
    if is_imported and not (clip.keyframe_pts <= clip.pts[0]).any():
        yield f"{video}: it begins between keyframes, and cannot be exported. Reject this take, and import it again."
    for path, count in counts.items():
        if count != stream.frames:
            yield f"{path}: {count} frames, but the manifest says {stream.frames}."
