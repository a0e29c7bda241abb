import multiprocessing
import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from rig.dataset import ClipDataset, open_study
from rig.errors import InputError
from rig.media.writer import Encoding
from rig.study.store import open_store
from tests.support import studies
from tests.support.commands import rig
from tests.support.running import new_study
from tests.support.studies import B_FRAMES, MJPEG, VIEWS, Filming, time_shown

GOP_STRUCTURES = (
    *VIEWS,
    Filming("C2", replace(B_FRAMES, time_base=Fraction(1, 1000)), ".mkv", dropped=(30, 31)),
    Filming("C3", Encoding(options={"preset": "ultrafast", "g": "999"}), ".mp4"),
    Filming("C5", B_FRAMES, ".avi", Fraction(25)),
    Filming("C6", replace(MJPEG, time_base=None), ".avi", Fraction(25)),
)
TROUBLED = (
    Filming("C1", verdict="coarse"),
    Filming("C2", verdict="rough"),
    Filming("C3", verdict="fail"),
    Filming("endo", MJPEG, ".mkv", Fraction(25), end_s=1.0),
    Filming("endo2", MJPEG, ".mkv", Fraction(25), start_s=2.0, continues="endo"),
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = new_study(tmp_path_factory.mktemp("reading") / "study")
    with open_store(root) as store:
        studies.seat(store)
        first = studies.film(store, views=GOP_STRUCTURES)
        studies.film(store, views=TROUBLED)
        studies.seat(store, "trainee", ["record"])
        studies.film(store, views=VIEWS[:1], accept=False)
    (table := root.parent / f"{first.stem}.csv").write_text("label,start,end\nI1,0.2,1\nI4,1,2.5\nII2,2,2.2\n")
    rig("labels", "import", table, "--study", root)
    return root


def assert_is_exact(instant, take):
    for name, frame in instant.views.items():
        assert time_shown(frame.image) == pytest.approx(frame.time_s, abs=0.0011)
        assert frame.time_s == pytest.approx(take.views[name].times_s[frame.number])
        assert abs(frame.residual_s) == pytest.approx(np.abs(take.views[name].times_s - instant.time_s).min())


def test_any_instant_in_any_order_is_frame_exact_on_any_gop_structure(root):
    take = open_study(root).takes()[0]
    for time_s in [*np.random.default_rng(0).uniform(0, 3, 40), 0, 0, 3, 0]:
        assert_is_exact(take.at(time_s), take)
    with pytest.raises(InputError, match="lasts from 0 to 3"):
        take.at(3.1)


def test_instants_and_windows_come_at_the_chosen_rate_with_labels(root):
    take = open_study(root).takes(labelled=True)[0]
    instants = list(take.instants(fps=60))
    assert len(instants) == 180
    for instant in instants:
        assert_is_exact(instant, take)
    assert [(one.gesture, one.errors) for one in instants[::30]] == [
        ("idle", []), ("I1", []), ("I4", []), ("I4", []), ("I4", ["II2"]), ("idle", [])
    ]  # fmt: skip
    windows = list(take.windows(frames=16, stride=20, views=["c1"], size=(80, 60)))
    assert [window.instants[0].time_s for window in windows] == [0, 0.8, 1.6]
    assert windows[0].images["C1"].shape == (16, 60, 80, 3)


def test_full_range_sources_keep_their_black_and_white(root):
    for name in ("C1", "endo"):
        image = open_study(root).takes()[0].at(1).views[name].image
        assert image[10, [60, 100, 140], 0] == pytest.approx([120, 0, 255], abs=3)


def test_views_with_bad_sync_are_left_out_and_a_gap_is_never_filled_with_a_stale_frame(root):
    take = open_study(root).takes()[1]
    assert (list(take.views), list(take.left_out)) == (["C1", "endo"], ["C2", "C3"])
    assert "C2" in open_study(root, sync_within_frames=5).takes()[1].views
    gap = take.at(1.5).views["endo"]
    assert (gap.number, gap.image.max()) == (None, 0)
    assert_is_exact(take.at(2.5), take)
    with pytest.raises(InputError, match="its sync failed"):
        take.at(1, ["C3"])


def test_filters_purposes_and_the_listing(root):
    study = open_study(root)
    assert [len(study.takes(**one)) for one in ({}, {"status": None}, {"run": 2}, {"group": "Trainee"})] == [2, 3, 1, 0]
    assert open_study(root, "training").left_out == ["P002"]
    assert [row["sync"] for row in rig("ls", "--study", root, "--participant", "p1", "--json").json] == ["pass", "fail"]
    assert rig("ls", "--study", root, "--sync", "fail", "--csv").out.count("\n") == 2
    assert "Did you mean 'suturing'" in rig("ls", "--study", root, "--task", "suture", expect=2).err
    figures = rig("stats", "--study", root, "--json").json
    assert figures["groups"][0] | {"hours": 0} == {
        "group": "expert",
        "participants": 1,
        "takes": 2,
        "hours": 0,
        "frames": 150,
        "view_frames": 675,
        "share_labelled": 0.5,
    }
    assert {"label": "I4", "group": "expert", "count": 1, "seconds": 1.5} in figures["labels"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_clip_data_set_works_in_workers_after_the_parent_has_read_from_it(root):
    clips = ClipDataset(open_study(root), frames=4, size=(160, 120), views=["C1", "C4"])
    own = [clips[index] for index in range(len(clips))]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        theirs = pool.map(clips.__getitem__, range(len(clips)))
    for item in (own[1], theirs[1], pickle.loads(pickle.dumps(clips))[1]):
        assert (clips.gestures[item["label"]], item["errors"].nonzero()[0].tolist()) == ("I4", [1])
        shown_s = [[time_shown(image) for image in view] for view in item["video"]]
        assert shown_s == pytest.approx(item["times_s"] + item["residuals_s"], abs=0.0011)


def test_reading_writes_nothing(root):
    def state():
        return {path: path.stat().st_mtime_ns for path in root.rglob("*")}

    before = state()
    for command in ("ls", "stats"):
        rig(command, "--study", root)
    rig("verify", root)
    open_study(root).takes()[0].at(1)
    assert state() == before
