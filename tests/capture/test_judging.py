"""A take is judged from what is stored, whenever a clip joins it or a clock's rate becomes known."""

import numpy as np
import pytest

from rig.capture.offload.ingest import Ingested, describe_clip
from rig.capture.offload.saving import save_streams
from rig.capture.take.timeline import Timeline
from rig.dataset import open_study
from rig.media.clip import Clip
from rig.study import decisions
from rig.study.manifest import Stream
from rig.study.store import open_store
from rig.study.verify import verify
from rig.sync.evidence import Anchor, Evidence
from rig.sync.timing.frame_clock import FrameClock
from tests.support import records
from tests.support.running import new_study

DRIFTS = {"C1": 30e-6, "C2": -20e-6, "C3": 5e-6}


@pytest.fixture
def store(tmp_path):
    with open_store(new_study(tmp_path / "study")) as store:
        records.seat(store)
        yield store
    assert verify(store.root).problems == []


def stopped_take(store, seconds):
    take = records.start(store)
    timeline = Timeline(store, take)
    timeline.add_flashes([0, 0.1, seconds, seconds + 0.1])
    streams = [Stream(name=name, view=name, role="camera", delivery="download", serial=name) for name in DRIFTS]
    take = take.changed(status="uncollected", cue_s=1, stop_s=seconds - 1, streams=streams)
    store.commit(take, checksums={take.take_id: timeline.seal()})
    return take


def collect(store, take, names):
    """The clips' measurements are made up, since it takes ten minutes of video for drift to matter."""
    clips, seconds = [], take.stop_s + 1
    store.disk.make_folder(folder := store.root / take.incoming_folder)
    for stream in (stream for stream in take.streams if stream.name in names):
        (video := folder / f"{stream.name}.mov").write_bytes(records.tiny_clip())
        clip = Clip.open(video)
        anchors = [Anchor(at_s, DRIFTS[stream.name] * at_s, 5e-5, 3e-4) for at_s in (0, seconds)]
        evidence = Evidence(video, clip.pts_s, FrameClock(np.linspace(0, seconds, len(clip)), 1 / 30), anchors)
        clips.append(Ingested(describe_clip(stream, clip).stream.changed(audio=False), video, evidence))
    return save_streams(store, take.take_id, clips, "collect", "tester")


def verdicts(take):
    return [stream.sync.verdict for stream in take.streams]


def test_clips_that_come_one_by_one_use_the_learnt_rates(store):
    decisions.accept(store, collect(store, stopped_take(store, 60), DRIFTS), None, "tester")
    long_take = stopped_take(store, 600)
    assert verdicts(collect(store, long_take, ["C1"])) == ["coarse", "fail", "fail"]
    assert verdicts(collect(store, long_take, ["C2"])) == ["pass", "pass", "fail"]
    assert verdicts(collect(store, long_take, ["C3"])) == ["pass"] * 3


def test_an_earlier_take_passes_once_the_rates_are_known_and_readers_see_its_new_times(store):
    long_take = decisions.accept(store, collect(store, stopped_take(store, 600), DRIFTS), "Too long.", "tester")
    assert (verdicts(long_take), long_take.flagged) == (["coarse"] * 3, True)
    collect(store, stopped_take(store, 60), DRIFTS)
    long_take = store.takes[long_take.take_id]
    assert (verdicts(long_take), long_take.flagged) == (["pass"] * 3, False)
    view = open_study(store.root).take(long_take.take_id).views["C1"]
    assert view.times_s[-1] == pytest.approx(600 * (1 + DRIFTS["C1"]) - 1, abs=1e-4)
