"""Bringing in a recording that was made without the rig, as a take of its own."""

import asyncio
import hashlib
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path, PurePosixPath

import numpy as np
from pydantic import ValidationError

from rig.capture.offload.collect import scratch_for_downloads
from rig.capture.offload.import_card import Imported, Outcome
from rig.capture.offload.ingest import Ingested, describe_clip
from rig.capture.take.planning import refuse_to_mix
from rig.capture.workers import Workers, deadline_for
from rig.devices.no_signal import shows_no_signal
from rig.errors import InputError, MediaError, RefusedError
from rig.media.clip import Clip
from rig.media.cursor import Cursor
from rig.media.foreign import Stored, store_recording
from rig.study import journal, visits
from rig.study.base import describe, now_utc
from rig.study.consent import basis_for_recording, refuse_template_consent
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
    ROTATION,
    Manifest,
    PictureFault,
    Stream,
    Sync,
    further_stream_name,
)
from rig.study.protocol import Trial
from rig.study.records import Session
from rig.study.store import Store
from rig.sync.files import frames_csv
from rig.sync.verdict import ClipSync
from rig.tables import format_table

_LOOK_EVERY_S = 1.0
_LONGEST_TAKE_S = 24 * 3600
# Encoding again is much slower than copying.
_ENCODING_SLOWNESS = 30


async def import_recording(
    store: Store,
    workers: Workers,
    parts: Sequence[Path],
    participant: str,
    task: str | None,
    run: int | None,
    view: str | None,
    operator: str,
) -> list[Imported]:
    """Its sound and tags are dropped. It is accepted, unless its trial has an accepted take."""
    source, person = parts[0], store.participant(participant)
    if folders := [part for part in parts if not part.is_file()]:
        raise InputError(f"{folders[0]} is a folder. With --participant, give one recording, or its parts in order.")
    basis = basis_for_recording(store, person)
    refuse_to_mix(store, simulated=False)
    refuse_template_consent(store, person.id)
    hashes = [await asyncio.to_thread(sha256_of, part) for part in parts]
    if len(set(hashes)) < len(hashes):
        raise InputError("Two of these parts are the same file. Give each once, in order.")
    if known := _if_known(store, source, set(hashes), person.id):
        return [known]
    trial, is_open = _trial(store, person.id, task, run)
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
        sequence=store.info.takes_begun + 1,
        started_utc=now_utc(),
        started_s=0,
        cue_s=0,
        sync_required=False,
        streams=[_stream_for(store, view or ENDOSCOPE, hashes)],
    )
    staging = take.folder.with_name("incoming-import")  # One name, so that the next import clears what a kill left.
    store.disk.make_folder(store.root / staging)
    try:
        with scratch_for_downloads(store) as scratch:
            job = partial(_ingested, take.streams[0], parts, store.root / staging, scratch)
            size_bytes = sum(part.stat().st_size for part in parts)
            stored, clips = await workers.run(job, deadline_for(_ENCODING_SLOWNESS * size_bytes))
        _file(store, take, stored, clips, staging)
    except MediaError as error:
        raise InputError(str(error)) from error
    finally:
        if not (store.root / journal.JOURNAL_FILE).exists():
            store.disk.remove(store.root / staging)
            with suppress(OSError):  # Only if it is empty.
                (store.root / staging.parent).rmdir()
    notes = {
        "It was encoded again, since a copy could not be read frame for frame": stored.was_encoded,
        f"Jumps in its timestamps that were closed: {stored.closed_jumps}": stored.closed_jumps,
        f"Its format changes, so it is stored as {len(clips)} files": len(clips) > 1,
    }
    detail = ". ".join([f"{take.folder}, {take.status}", *(note for note, applies in notes.items() if applies)])
    return [Imported(str(source), "imported", detail)]


def _if_known(store: Store, source: Path, hashes: set[str], participant: str) -> Imported | None:
    for erasure in store.erasures.values():
        if hashes.intersection(erasure.imported_sha256):
            return Imported(str(source), "refused", f"It belongs to {erasure.participant}, who was erased.")
    for take in store.takes.values():
        theirs = {digest for stream in take.streams for digest in str(stream.settings.get(IMPORTED_FROM, "")).split()}
        is_saved = hashes <= theirs and take.status != "rejected"
        if is_saved or (hashes & theirs and take.participant != participant):
            outcome: Outcome = "already saved" if take.participant == participant else "refused"
            return Imported(str(source), outcome, f"It is {take.folder}.")
    return None


def _stream_for(store: Store, view: str, hashes: list[str]) -> Stream:
    """A view that the study has keeps its spelling and its role, and so its mask."""
    known = {other.view.lower(): other for take in store.takes.values() for other in take.streams}.get(view.lower())
    role = known.role if known else "endoscope" if view.lower().startswith(ENDOSCOPE) else "camera"
    name, settings = known.view if known else view, {"driver": "import", IMPORTED_FROM: " ".join(hashes)}
    try:
        return Stream.model_validate(
            {"name": name, "view": name, "role": role, "delivery": "import", "settings": settings}
        )
    except ValidationError as error:
        raise InputError(f"--camera cannot be used. Its {describe(error)}") from error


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


def _ingested(stream: Stream, parts: Sequence[Path], folder: Path, scratch: Path) -> tuple[Stored, list[Ingested]]:
    stored, clips = store_recording(parts, folder, scratch), list[Ingested]()
    for stretch in stored.stretches:
        clip = stretch.clip
        shape = {PIXEL_ASPECT: str(stretch.pixel_aspect), ROTATION: clip.picture(0).rotation_degrees % 360}
        own = stream.changed(settings=stream.settings | shape, picture_faults=_blank_spans(clip))
        if clips:
            name = further_stream_name(stream.view, (earlier.stream.name for earlier in clips))
            own = own.changed(name=name, continues=clips[-1].stream.name, gap_s=0)
        clips.append(describe_clip(own, clip))
    return stored, clips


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


def _file(store: Store, take: Manifest, stored: Stored, clips: list[Ingested], staging: PurePosixPath) -> None:
    last = stored.stretches[-1]
    if (stop_s := round(last.start_s + last.clip.duration_s, 6)) > _LONGEST_TAKE_S:
        raise InputError(f"The recording lasts {stop_s / 3600:.0f} hours, and a take may last 24. Split it.")
    tables = {
        FLASHES_FILE: format_table(FLASH_COLUMNS, []),
        EVENTS_FILE: format_table(EVENT_COLUMNS, [["0.000000", "cue", ""], [f"{stop_s:.6f}", "stop", ""]]),
    }
    streams, steps, sums = [], [], {}
    for stretch, clip in zip(stored.stretches, clips, strict=True):
        video, table = (take.file_name(clip.stream.name, end) for end in (f"video{clip.video.suffix}", "frames.csv"))
        streams.append(clip.stream.changed(file=video, frames_file=table, sync=Sync(verdict="unchecked")))
        pts_s = clip.evidence.pts_s
        # Without sync, readers place a stream by its first frame's arrival.
        arrivals = [f"{time_s:.6f}" for time_s in pts_s - pts_s[0] + stretch.start_s]
        columns = {"arrival_s": arrivals} if stretch.start_s else {}
        tables[table] = frames_csv(ClipSync(clip.video, "fail", None, pts_s), columns)
        steps.append(journal.rename(staging / clip.video.name, take.folder / video))
        sums[video] = str(clip.stream.sha256)
    for name, data in tables.items():
        store.disk.write(store.root / staging / name, data)
        steps.append(journal.rename(staging / name, take.folder / name))
        sums[name] = hashlib.sha256(data).hexdigest()
    session = Session(
        participant=take.participant,
        number=take.session,
        operator=take.operator,
        started_utc=take.date,
        ended_utc=now_utc(),
    )
    store.commit(
        store.info.changed(simulated=False, takes_begun=take.sequence),
        session,
        take.changed(streams=streams, stop_s=stop_s),
        first=steps,
        act=act_on(take, "import-recording", take.operator),
        checksums={take.take_id: sums},
    )
