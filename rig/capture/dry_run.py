"""Takes of an empty bench or a board. They go the way of any take, but into a scratch study that is then deleted."""

import asyncio
import shutil
from collections.abc import Collection as Names
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.capture import planning, preflight
from rig.capture.checks import failures, in_words
from rig.capture.collect import Collection
from rig.capture.states import Phase
from rig.capture.station import Station
from rig.capture.take import Take
from rig.capture.workers import Workers
from rig.errors import RefusedError
from rig.study import consent, visits
from rig.study.manifest import PRACTICE_RUN, Manifest, Stream
from rig.study.protocol import RECORD_SCOPE, Recording, Trial, protocol_file
from rig.study.store import Store, create_study, open_store

OPERATOR = "dry run"
LONGEST_S = 120


class DryRun:
    def __init__(self, store: Store, station: Station, workers: Workers) -> None:
        self.store, self.station, self.workers = store, station, workers
        self.phase = Phase.IDLE
        self.take: Take | None = None

    async def record(self, seconds: float, has_flashes: bool, dispensable: Names[str]) -> Manifest:
        """Refuses if a device fails that is not `dispensable`."""
        store, station = self.store, self.station
        recording = Recording(sync=has_flashes, max_take_minutes=LONGEST_S / 60 + 1)
        store.protocol, self.phase = store.protocol.changed(recording=recording), Phase.STARTING
        checks = await preflight.quick_checks(station, store)
        if failed := failures(checks, dispensable):
            raise RefusedError(in_words(failed))
        manifest = planning.new_manifest(store, station, Trial(store.protocol.tasks[0], PRACTICE_RUN), checks, OPERATOR)
        take = self.take = Take(store, station, manifest.changed(overrides=dict.fromkeys(dispensable, OPERATOR)))

        def enter(phase: Phase) -> None:
            self.phase = phase
            if phase == Phase.RECORDING:
                asyncio.get_running_loop().call_later(seconds, take.stop_asked.set)

        if failure := await take.record(enter):
            raise failure
        self.phase = Phase.COLLECTING
        return await Collection(store, station, self.workers, take.manifest).run(OPERATOR)

    def video_of(self, take: Manifest, stream: Stream) -> Path:
        return self.store.folder_of(take) / str(stream.file)


@contextmanager
def dry_run(folder: Path, station: Station, workers: Workers, group_access: bool = False) -> Iterator[DryRun]:
    shutil.rmtree(folder, ignore_errors=True)  # Left by a kill.
    try:
        create_study(folder, protocol_file("open-surgery"), OPERATOR, group_access)
        with open_store(folder) as store:
            nobody = visits.enrol(store, store.protocol.groups[0].id, {}, OPERATOR)
            consent.record_consent(store, nobody, [RECORD_SCOPE], "paper", OPERATOR)
            visits.start_session(store, nobody, OPERATOR)
            yield DryRun(store, station, workers)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
