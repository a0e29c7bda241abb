"""Every later version must open this study whole. Never change the fixture; add another for a new format."""

import shutil
from pathlib import Path

import pytest

from rig.dataset import open_study
from rig.study import consent, visits
from rig.study.derived import exports_with
from rig.study.store import open_store
from rig.study.verify import verify
from tests.support import studies
from tests.support.commands import rig

STUDY_V1 = Path(__file__).parents[1] / "fixtures" / "study-v1"


def test_a_study_of_format_version_1_is_read_whole():
    assert (verify(STUDY_V1).takes, verify(STUDY_V1).problems) == (3, [])
    study = open_study(STUDY_V1, "training")
    assert (study.damage, study.left_out) == ([], ["P002"])
    assert [take.status for take in study.takes(status=None)] == ["accepted", "rejected"]
    instant = study.takes()[0].at(1.1)
    assert (instant.gesture, instant.errors, instant.views["endo"].image[:12, :16].max()) == ("I4", ["II2"], 0)
    assert studies.time_shown(instant.views["C1"].image) == pytest.approx(1.1, abs=0.017)
    assert [row["part"] for row in rig("split", "--study", STUDY_V1, "--json").json] == ["train", "train"]
    assert exports_with(STUDY_V1, "P001", []) == ["aligned"]


def test_recording_goes_on_in_it(tmp_path):
    with open_store(shutil.copytree(STUDY_V1, tmp_path / "study")) as store:
        assert [consent.standing(store, one) for one in store.participants.values()] == ["given", "given", "erased"]
        assert [view.name for view in store.calibration.views] == ["C1", "C2"]
        visits.start_session(store, store.participant("P001"), "tester")
        assert studies.film(store, 0.2).stem == "sub-P001_ses-02_task-incision_run-02_take-02"
    assert verify(tmp_path / "study").problems == []
