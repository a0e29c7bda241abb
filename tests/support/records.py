"""Takes filed by the real store and ingest code, with tiny clips and no devices."""

import time
import uuid
from fractions import Fraction
from functools import cache
from io import BytesIO

import numpy as np

from rig.capture.filing import file_streams
from rig.capture.ingest import ingest_clip
from rig.capture.planning import choose_trial, new_manifest
from rig.capture.station import Station
from rig.capture.timeline import Timeline
from rig.devices.config import CameraConfig, RigConfig
from rig.media.writer import Encoding, VideoWriter
from rig.study import consent, visits
from rig.study.decisions import act_on
from rig.study.manifest import CardCopy

NO_SYNC = {"sync = true ": "sync = false "}
RIG = RigConfig(simulated=True, cameras=[CameraConfig(name="C1", serial="0123")])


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
    take = new_manifest(store, Station(RIG, store.protocol.recording, store.root), trial, [], "tester")
    store.commit(store.info.changed(simulated=True), take, act=act_on(take, "start-take", "tester"))
    return take


def stop(store, take, note="a note"):
    timeline = Timeline(store, take)
    timeline.add_event("mark", note)
    take = take.changed(status="uncollected", cue_s=time.monotonic(), stop_s=time.monotonic())
    store.commit(take, checksums={take.take_id: timeline.seal()})
    return take


def collect(store, take):
    received = store.root / take.incoming_folder / "C1-MVI.MOV"
    store.disk.make_folder(received.parent)
    received.write_bytes(tiny_clip())
    card = CardCopy(path=f"100___01/{uuid.uuid4().hex[:8]}.MOV", size_bytes=len(tiny_clip()))
    ingested = ingest_clip(take.streams[0].changed(card=card), received, False, None, 0)
    return file_streams(store, take, [ingested], "collect", "tester")


def record(store, *trial, **options):
    return collect(store, stop(store, start(store, *trial, **options)))
