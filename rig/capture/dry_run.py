"""Takes of an empty bench or a board. A controller of their own records them into a scratch study."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from rig.capture.concurrency import in_background, is_set_within
from rig.capture.controller import Controller
from rig.capture.states import Phase
from rig.capture.station import Station
from rig.capture.take.recording import RollingTake
from rig.capture.workers import Workers
from rig.checks import failures, in_words
from rig.errors import PreflightError, RefusedError
from rig.study import decisions, visits
from rig.study.manifest import Manifest, Stream
from rig.study.protocol import RECORD_SCOPE, Recording, Waiver, protocol_file
from rig.study.store import create_study, open_store

OPERATOR = "dry run"
LONGEST_S = 120


class DryRun:
    def __init__(self, controller: Controller) -> None:
        self.controller, self.store = controller, controller.store
        self.last_take: RollingTake | None = None
        self._stepped = asyncio.Event()
        controller.on_change = self._stepped.set

    async def record(self, seconds: float, has_flashes: bool, dispensable: Collection[str]) -> Manifest:
        """Refuses if a device fails that is not `dispensable`."""
        store, controller = self.store, self.controller
        store.protocol = store.protocol.changed(recording=Recording(sync=has_flashes, max_take_minutes=LONGEST_S / 30))
        store.commit(visits.current_session(store).changed(overrides=dict.fromkeys(dispensable, OPERATOR)))
        controller.start_take(None, None, True, OPERATOR)
        while controller.phase != Phase.IDLE:
            self._stepped.clear()
            self.last_take = controller.take or self.last_take
            if controller.phase != Phase.RECORDING:
                await self._stepped.wait()
            elif not await is_set_within(self._stepped, seconds):
                controller.stop_take(collect_later=False)
        if isinstance(controller.failure, PreflightError):  # Its advice to override a device does not apply here.
            raise RefusedError(in_words(failures(controller.checks, dispensable)))
        if controller.failure:
            raise controller.failure
        return decisions.accept(store, store.takes[str(controller.last_take_id)], None, OPERATOR)

    def video_of(self, take: Manifest, stream: Stream) -> Path:
        return self.store.folder_of(take) / str(stream.file)


@asynccontextmanager
async def dry_run(
    folder: Path, station: Station, workers: Workers, group_access: bool = False
) -> AsyncIterator[DryRun]:
    shutil.rmtree(folder, ignore_errors=True)  # Left by a kill.
    try:
        create_study(folder, protocol_file("open-surgery"), OPERATOR, group_access)
        with open_store(folder) as store:
            nobody = visits.enrol(store, store.protocol.groups[0].id, {}, OPERATOR)
            waiver = Waiver(reference="Nobody is filmed.", scopes=[RECORD_SCOPE])
            store.protocol = store.protocol.changed(consent=store.protocol.consent.changed(waiver=waiver))
            visits.start_session(store, nobody, OPERATOR)
            controller = Controller(store, station, workers)
            async with in_background(controller.run()):
                yield DryRun(controller)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
