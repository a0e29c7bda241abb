"""The one way from an import request to its work, with or without a daemon."""

from pathlib import Path

from rig.capture.offload.import_card import Imported, import_card
from rig.capture.offload.import_recording import import_recording
from rig.capture.states import Tally
from rig.capture.workers import Workers
from rig.daemon.messages import Import
from rig.errors import InputError
from rig.study.store import Store


async def carry_out_import(
    store: Store, workers: Workers, asked: Import, operator: str, tally: Tally
) -> list[Imported]:
    sources = [Path(source) for source in (asked.source, *asked.further_parts)]
    if asked.participant is not None:
        return await import_recording(
            store, workers, sources, asked.participant, asked.task, asked.run, asked.camera, operator
        )
    if asked.task is not None or asked.run is not None:
        raise InputError("--task and --run say where a new take is filed. Add --participant, or leave them out.")
    return await import_card(store, workers, sources, asked.camera, operator, tally)
