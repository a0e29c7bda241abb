"""Every later version must open these studies whole. Never change a fixture; add another for a new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rig.dataset import open_study
from rig.study import consent, visits
from rig.study.copies import exports_to_recall
from rig.study.manifest import Manifest, further_stream_name
from rig.study.store import open_store
from rig.study.verify import verify
from tests.support import studies
from tests.support.commands import rig
from tests.support.running import new_study

STUDY_V1 = Path(__file__).parents[1] / "fixtures" / "study-v1"
STUDY_V2 = STUDY_V1.with_name("study-v2")


def test_a_study_of_format_version_1_is_read_whole():
    assert (verify(STUDY_V1).takes, verify(STUDY_V1).problems) == (3, [])
    study = open_study(STUDY_V1, "training")
    assert (study.damage, study.left_out) == ([], ["P002"])
    assert [take.status for take in study.takes(status=None)] == ["accepted", "rejected"]
    instant = study.takes()[0].at(1.1)
    assert (instant.gesture, instant.errors, instant.views["endo"].image[:12, :16].max()) == ("I4", ["II2"], 0)
    assert studies.time_shown(instant.views["C1"].image) == pytest.approx(1.1, abs=0.017)
    assert [row["part"] for row in rig("split", "--study", STUDY_V1, "--json").json] == ["train", "train"]
    assert exports_to_recall(STUDY_V1, "P001", []) == ["aligned"]


def test_a_study_of_format_version_2_is_read_whole_and_can_be_recorded_into(tmp_path):
    assert (verify(STUDY_V2).takes, verify(STUDY_V2).problems) == (2, [])
    study = open_study(STUDY_V2)
    take, other = study.takes()
    assert (study.damage, take.cuts, take.labels.stored.rater, take.labels.stored.is_verified) == (
        [],
        [(0.8, 1)],
        "ef",
        True,
    )
    instant = take.at(0.5)
    assert (instant.gesture, instant.views["endo"].image[:12, :16].max(), take.at(0.9).views["C1"].number) == (
        "I4",
        0,
        None,
    )
    assert studies.time_shown(instant.views["C1"].image) == pytest.approx(0.5, abs=0.017)
    view = other.views["C1"]
    assert view.row_times_s(48) - view.times_s == pytest.approx(0.01)
    assert np.isnan(other.views["endo"].row_times_s(0)).all()
    assert [row["raters"] for row in rig("labels", "agreement", "--study", STUDY_V2, "--json").json["pairs"]] == [
        "ab cd"
    ]
    with open_store(shutil.copytree(STUDY_V2, tmp_path / "study")) as store:
        assert (store.participant("P002").external_id, store.consents["P002"].events[0].form_number) == ("R-2", "A-2")
        studies.film(store, 0.2)
    assert verify(tmp_path / "study").problems == []


def test_recording_goes_on_in_it(tmp_path):
    with open_store(shutil.copytree(STUDY_V1, tmp_path / "study")) as store:
        assert [consent.standing(store, one) for one in store.participants.values()] == ["given", "given", "erased"]
        assert [view.name for view in store.calibration.views] == ["C1", "C2"]
        visits.start_session(store, store.participant("P001"), "tester")
        assert studies.film(store, 0.2).stem == "sub-P001_ses-02_task-incision_run-02_take-02"
    assert verify(tmp_path / "study").problems == []


@pytest.mark.parametrize(("serial", "views"), [("same", ["C1", "C1"]), ("another", ["C1", "C1b"])])
def test_format_1_tells_a_second_copy_from_a_camera_with_a_similar_name(serial, views):
    manifest = json.loads(next(STUDY_V1.rglob("manifest.json")).read_text())
    first = manifest["streams"][0] | {"serial": "same"}
    streams = Manifest.model_validate(
        manifest | {"streams": [first, first | {"name": "C1b", "serial": serial}]}
    ).streams
    assert [stream.view for stream in streams] == views
    assert streams[1].replaces == ("C1" if serial == "same" else None)


def test_views_with_similar_names_keep_their_own_video_and_masks(tmp_path):
    with open_store(new_study(tmp_path / "study")) as store:
        studies.seat(store)
        studies.film(store, 1, [studies.Filming("C1"), studies.Filming("C1b", size=(64, 48))])
    rig("mask", "C1", "--cover", "0,0,160,120", "--study", store.root)
    views = open_study(store.root).takes()[0].at(0.5).views
    assert {name: (view.image.shape[1], view.image.any()) for name, view in views.items()} == {
        "C1": (160, False),
        "C1b": (64, True),
    }
    assert further_stream_name("C1", ["C1", "c1b"], is_replacement=True) == "C1bb"
    assert further_stream_name("endo", ["endo", "endo2"]) == "endo3"
