"""Bringing in an endoscope recording that was made without the rig, as a take of its own."""

import asyncio
import hashlib
import uuid
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path, PurePosixPath

import numpy as np

from rig.capture.offload.import_card import Imported
from rig.capture.offload.ingest import Ingested, describe_clip
from rig.capture.take.planning import refuse_to_mix
from rig.capture.workers import Workers, deadline_for
from rig.devices.no_signal import shows_no_signal
from rig.errors import InputError, MediaError, RefusedError
from rig.media.clip import Clip
from rig.media.cursor import Cursor
from rig.media.remux import VIDEO_SUFFIXES, copy_video_only
from rig.study import journal, visits
from rig.study.base import now_utc
from rig.study.consent import basis_for_recording
from rig.study.decisions import act_on, next_take_number
from rig.study.disk import sha256_of
from rig.study.manifest import (
    ENDOSCOPE,
    EVENT_COLUMNS,
    EVENTS_FILE,
    FLASH_COLUMNS,
    FLASHES_FILE,
    IMPORTED_FROM,
    PIXEL_ASPECT,
    Manifest,
    PictureFault,
    Stream,
    Sync,
)
from rig.study.protocol import Trial
from rig.study.records import Session
from rig.study.store import Store
from rig.sync.files import frames_csv
from rig.sync.verdict import ClipSync
from rig.tables import format_table

_LOOK_EVERY_S = 1.0


async def import_recording(
    store: Store, workers: Workers, source: Path, participant: str, task: str | None, run: int | None, operator: str
) -> list[Imported]:
    """Its sound and tags are dropped. It is accepted, unless its trial has an accepted take."""
    if not source.is_file():
        raise InputError(f"{source} is a folder. With --participant, give one recording.")
    person = store.participant(participant)
    basis, source_sha256 = basis_for_recording(store, person), await asyncio.to_thread(sha256_of, source)
    refuse_to_mix(store, simulated=False)
    for erasure in store.erasures.values():
        if source_sha256 in erasure.imported_sha256:
            return [Imported(str(source), "refused", f"It belongs to {erasure.participant}, who was erased.")]
    for take in store.takes.values():
        if any(stream.settings.get(IMPORTED_FROM) == source_sha256 for stream in take.streams):
            return [
                Imported(
                    str(source),
                    "already saved" if take.participant == person.id else "refused",
                    f"It is {take.folder}.",
                )
            ]
    trial, is_open = _trial(store, person.id, task, run)
    settings: dict[str, int | str] = {"driver": "import", IMPORTED_FROM: source_sha256}
    take = Manifest(
        take_id=str(uuid.uuid4()),
        participant=person.id,
        session=visits.next_session_number(store, person.id),
        task=trial.task.id,
        run=trial.run,
        take=next_take_number(store, person.id, trial.task.id, trial.run),
        status="accepted" if is_open else "recorded",
        simulated=False,
        operator=operator,
        consent=basis,
        protocol_sha256=store.protocol_sha256,
        software_version=version("multicam-rig"),
        started_utc=now_utc(),
        started_s=0,
        cue_s=0,
        sync_required=False,
        streams=[Stream(name=ENDOSCOPE, view=ENDOSCOPE, role="endoscope", delivery="import", settings=settings)],
    )
    suffix = source.suffix.lower() if source.suffix.lower() in VIDEO_SUFFIXES else ".mkv"
    staging = take.folder.with_name("incoming-import")  # One name, so that the next import clears what a kill left.
    store.disk.make_folder(store.root / staging)
    try:
        job = partial(_copied, take.streams[0], source, store.root / staging / f"video{suffix}")
        _file(store, take, await workers.run(job, deadline_for(source.stat().st_size)), staging / f"video{suffix}")
    except MediaError as error:
        raise InputError(str(error)) from error
    finally:
        if not (store.root / journal.JOURNAL_FILE).exists():
            store.disk.remove(store.root / staging)
            with suppress(OSError):  # Only if it is empty.
                (store.root / staging.parent).rmdir()
    return [Imported(str(source), "imported", f"{take.folder}, {take.status}")]


def _trial(store: Store, participant: str, task: str | None, run: int | None) -> tuple[Trial, bool]:
    """The trial that a recording is filed under, and whether that trial still lacks an accepted take."""
    if task is not None and run is not None:
        store.protocol.trial(task, run)  # Names the repetitions that there are.
    rows = [
        row
        for row in visits.progress(store, participant)
        if (task is None or row.trial.task == store.protocol.task(task)) and run in (None, row.trial.run)
    ]
    due = [row for row in rows if row.state != "accepted"] or (rows if task and len(rows) == 1 else [])
    if not due:
        raise RefusedError(
            f"{participant} has no such trial left. Name one with --task and --run, or raise its repetitions."
        )
    return due[0].trial, due[0].state != "accepted"


def _copied(stream: Stream, source: Path, target: Path) -> Ingested:
    original = Clip.open(source)
    copy_video_only(source, target, target.suffix)
    if len(clip := Clip.open(target)) != len(original):
        raise MediaError(f"{source.name} has {len(original)} frames, but {len(clip)} were copied. Encode it anew.")
    if clip.pixel_aspect != original.pixel_aspect:  # PyAV cannot write it into Matroska's own header.
        stream = stream.changed(settings=stream.settings | {PIXEL_ASPECT: str(original.pixel_aspect)})
    return describe_clip(stream.changed(picture_faults=_blank_spans(clip)), clip)


def _blank_spans(clip: Clip) -> list[PictureFault]:
    """Judged at keyframes, about a second apart at the closest."""
    keyframes = np.unique(np.minimum(np.searchsorted(clip.pts, clip.keyframe_pts), len(clip) - 1))
    looks = keyframes[np.unique(clip.pts_s[keyframes] // _LOOK_EVERY_S, return_index=True)[1]].tolist()
    with closing(Cursor(clip)) as cursor:
        is_blank = [shows_no_signal(cursor.picture(frame).rgb(160)) for frame in looks]
    edges = np.append(looks, len(clip))[np.flatnonzero(np.diff(is_blank, prepend=False, append=False))].tolist()
    return [
        PictureFault(kind="no_signal", start=start, stop=stop)
        for start, stop in zip(edges[::2], edges[1::2], strict=True)
    ]


def _file(store: Store, take: Manifest, copy: Ingested, staged: PurePosixPath) -> None:
    pts_s = copy.evidence.pts_s
    stream = copy.stream.changed(
        file=take.file_name(ENDOSCOPE, f"video{copy.video.suffix}"),
        frames_file=take.file_name(ENDOSCOPE, "frames.csv"),
        sync=Sync(verdict="unchecked"),
    )
    stop_s = round(float(np.ptp(pts_s)) * len(pts_s) / max(1, len(pts_s) - 1), 6)
    tables = {
        FLASHES_FILE: format_table(FLASH_COLUMNS, []),
        EVENTS_FILE: format_table(EVENT_COLUMNS, [["0.000000", "cue", ""], [f"{stop_s:.6f}", "stop", ""]]),
        str(stream.frames_file): frames_csv(ClipSync(copy.video, "fail", None, pts_s)),
    }
    steps = [journal.rename(staged, take.folder / str(stream.file))]
    for name, table in tables.items():
        store.disk.write(store.root / staged.with_name(name), table)
        steps.append(journal.rename(staged.with_name(name), take.folder / name))
    sums = {name: hashlib.sha256(table).hexdigest() for name, table in tables.items()} | {
        str(stream.file): str(stream.sha256)
    }
    session = Session(
        participant=take.participant,
        number=take.session,
        operator=take.operator,
        started_utc=take.date,
        ended_utc=now_utc(),
    )
    store.commit(
        store.info.changed(simulated=False),
        session,
        take.changed(streams=[stream], stop_s=stop_s),
        first=steps,
        act=act_on(take, "import-recording", take.operator),
        checksums={take.take_id: sums},
    )
