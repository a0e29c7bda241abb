"""A span that someone has cut is in no export."""

import av
import numpy as np
import pytest

from rig.dataset import open_study
from rig.export.masking import change_cuts
from rig.media.clip import Clip
from tests.support.commands import rig
from tests.support.studies import time_shown


@pytest.mark.parametrize("kind", ["aligned", "clips", "sessions"])
def test_an_update_takes_a_cut_span_out_of_every_video(study, tmp_path, kind):
    take, out = open_study(study).takes()[1], tmp_path / "out"
    (table := tmp_path / f"{take.name}.csv").write_text("label,start_s,end_s\nI1,0,0.8\nI4,0.8,1.6\nI5,1.6,2.4\n")
    rig("labels", "import", table, "--study", study)
    export = ["export", kind, "--participant", "P002", "--purpose", "study", "--out", out, "--study", study]
    export += ["--with-audio"] * (kind == "sessions")
    rig(*export)
    change_cuts(take, (1.0, 1.4), is_cut=True)
    change_cuts(take, (2.5, 9), is_cut=True)
    rig("mask", "C1", "--whole", "--study", study)
    rig(*export)
    videos = [path for path in out.rglob("*recording-*") if path.suffix in (".mp4", ".mkv", ".mov")]
    assert len(videos) >= 3
    for video in videos:
        lumas = (picture.planes()[0] for _, picture in Clip.open(video).pictures())
        shown_s = [time_shown(luma) for luma in lumas if luma.max() > 30]
        assert shown_s
        assert not [time_s for time_s in shown_s if 0.991 < time_s < 1.409 or time_s > 2.491]
        with av.open(str(video)) as file:
            assert not file.streams.audio


def test_cuts_join_and_can_be_restored_in_part(study):
    take = open_study(study).takes()[0]
    for span_s, is_cut in (((1, 2), True), ((1.5, 2.5), True), ((1.2, 1.4), False)):
        change_cuts(take, span_s, is_cut)
    assert open_study(study).takes()[0].cuts == [(1, 1.2), (1.4, 2.5)]


def test_no_instant_gives_a_picture_that_was_shown_at_an_instant_which_is_now_cut(study):
    take, instants_s = open_study(study).takes()[0], np.arange(0, 3, 0.001)
    inside = (instants_s >= 1) & (instants_s < 1.44)
    hidden = {name: set(view.nearest(instants_s[inside])[0]) for name, view in take.views.items()}
    change_cuts(take, (1, 1.44), is_cut=True)
    for name, view in open_study(study).takes()[0].views.items():
        frames = view.nearest(instants_s)[0]
        assert not hidden[name] & set(frames)
        assert 0.44 <= (frames == -1).sum() / 1000 < 0.53
