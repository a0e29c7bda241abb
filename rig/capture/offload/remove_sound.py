"""Removing withdrawn sound from stored videos. It is the only change that a saved video ever undergoes."""

from functools import partial
from pathlib import Path

from rig.capture.workers import Workers, deadline_for
from rig.errors import RigError
from rig.media.remux import check_same_timestamps, copy_video_only
from rig.study import journal
from rig.study.decisions import act_on
from rig.study.disk import Disk, check_unchanged, sha256_of
from rig.study.manifest import Manifest, Stream
from rig.study.sound import unconsented_downloads, unconsented_streams
from rig.study.store import Store


def has_sound_to_remove(store: Store) -> bool:
    return any(unconsented_streams(store)) or any(unconsented_downloads(store))


async def remove_unconsented_sound(store: Store, workers: Workers, operator: str) -> None:
    for download in list(unconsented_downloads(store)):
        store.disk.remove(download)
    problems = []
    for take, stream in list(unconsented_streams(store)):
        try:
            await _silence(store, workers, store.takes[take.take_id], stream, operator)
        except RigError as error:
            problems.append(str(error))
    if problems:
        raise RigError(f"Withdrawn sound is still in {len(problems)} videos. {problems[0]} Then withdraw again.")


async def _silence(store: Store, workers: Workers, take: Manifest, stream: Stream, operator: str) -> None:
    name, folder = str(stream.file), take.folder.with_name("incoming-silent")
    store.check_in_place()
    store.disk.make_folder(store.root / folder)
    job = partial(_silent_copy, store.folder_of(take) / name, stream.sha256, copy := store.root / folder / name)
    try:
        sha256 = await workers.run(job, deadline_for(stream.size_bytes or 0))
    except RigError:
        store.disk.remove(store.root / folder)
        raise
    silent = stream.changed(audio=False, sha256=sha256, size_bytes=copy.stat().st_size)
    store.commit(
        take.with_stream(silent).changed(keep_audio=False),
        first=[journal.rename(folder / name, take.folder / name), journal.remove(folder)],
        act=act_on(take, "remove-sound", operator),
        checksums={take.take_id: store.checksums_of(take) | {name: sha256}},
    )


def _silent_copy(video: Path, sha256: str | None, copy: Path) -> str:
    copy_video_only(check_unchanged(video, sha256), copy, video.suffix)
    check_same_timestamps(video, copy)
    Disk().flush(copy)
    return sha256_of(copy)
