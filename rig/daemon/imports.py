"""The one way from an import request to its work, with or without a daemon."""

from pathlib import Path

from rig.capture.offload.import_card import Imported, import_card
from rig.capture.offload.import_recording import import_recording
from rig.capture.states import Tally
from rig.capture.workers import Workers
from rig.daemon.messages import Import
from rig.study.store import Store


async def carry_out_import(
    store: Store, workers: Workers, asked: Import, operator: str, tally: Tally
) -> list[Imported]:
    source = Path(asked.source)
    if asked.participant is None:
        return await import_card(store, workers, source, asked.camera, operator, tally)
    return await import_recording(store, workers, source, asked.participant, asked.task, asked.run, operator)
