"""Takes filed by the real store and ingest code, with tiny clips and no devices."""

import time
import uuid
from fractions import Fraction
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np

from rig.capture.offload.ingest import IngestOrder, ingest
from rig.capture.offload.saving import save_streams
from rig.capture.station import Station
from rig.capture.take.planning import announce_take, choose_trial
from rig.capture.take.timeline import Timeline
from rig.devices.config import RigConfig
from rig.devices.source import Footage
from rig.media.writer import Encoding, VideoWriter
from rig.study import consent, visits
from rig.study.home import downloads_folder
from rig.study.manifest import CardCopy

NO_SYNC = {"sync = true ": "sync = false "}
RIG = RigConfig(simulated=True, cameras=[{"name": "C1", "serial": "0123"}])


@cache
def tiny_clip():
    file = BytesIO()
    with VideoWriter(file, 32, 32, Fraction(25), Encoding(container="mov", audio_rate_hz=8000)) as writer:
        for frame in range(5):
            writer.write(np.full((48, 32), 40 * frame, np.uint8))
        writer.write_audio(np.zeros(1600, np.int16))
    return file.getvalue()


def seat(store, group="expert"):
    if store.open_session:
        visits.end_session(store, "tester")
    participant = visits.enrol(store, group, {}, "tester")
    consent.record_consent(store, participant, ["record"], "paper", "tester")
    visits.start_session(store, participant, "tester")
    return participant


def start(store, task=None, run=None, practice=False):
    trial = choose_trial(store, True, task, run, practice)
    return announce_take(store, Station(RIG, store.protocol.recording, store.root), trial, "tester")


def stop(store, take, note="a note"):
    timeline = Timeline(store, take)
    timeline.add_event("mark", note)
    take = take.changed(status="uncollected", cue_s=time.monotonic(), stop_s=time.monotonic())
    store.commit(take, checksums={take.take_id: timeline.seal()})
    return take


def collect(store, take):
    received = downloads_folder(store.root) / "C1-MVI.MOV"
    received.parent.mkdir(parents=True, exist_ok=True)
    store.disk.make_folder(incoming := store.root / take.incoming_folder)
    received.write_bytes(tiny_clip())
    card = CardCopy(path=f"100___01/{uuid.uuid4().hex[:8]}.MOV", size_bytes=len(tiny_clip()))
    ingested = ingest(take.streams[0], Footage(received, card=card), IngestOrder(incoming))
    received.unlink(missing_ok=True)
    return save_streams(store, take.take_id, [ingested], "collect", "tester")


def record(store, *trial, **options):
    return collect(store, stop(store, start(store, *trial, **options)))


def example_forms():
    """Those of the manual."""
    page = (Path(__file__).parents[2] / "docs" / "forms.md").read_text("utf-8")
    return "\n" + page.split("```")[1].removeprefix("toml")
