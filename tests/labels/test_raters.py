import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.dataset import open_study
from rig.labels.agreement import edit_score
from rig.study.verify import verify
from tests.support.commands import rig


def label(study, rows, *options, take=0):
    (table := study.with_name("labels.csv")).write_text("label,start_s,end_s\n" + rows.replace(" ", "\n"))
    rig("labels", "import", table, "--take", open_study(study).takes()[take].name, *options, "--study", study)


def test_kappa_is_that_of_the_published_example_and_f1_goes_by_overlap(study):
    """Two readers of 50 proposals: both accept 20, both reject 15, and they differ on 5 and 10. Kappa is 0.4.

    It is the first example in Wikipedia's "Cohen's kappa". Here a proposal is three frames of two takes.
    """
    label(study, "I1,0,3", "--rater", "a")
    label(study, "I1,0,2.4 I4,2.4,3", "--rater", "b")
    label(study, "I4,0,3", "--rater", "a", take=1)
    label(study, "I1,0,1.2 I4,1.2,3", "--rater", "b", take=1)
    tables = rig("labels", "agreement", "--study", study, "--json").json
    assert tables["pairs"] == [
        {"raters": "a b", "takes": 2, "same_gesture": 0.7, "kappa": 0.4, "edit": 0.5}
        | dict.fromkeys(("f1_10", "f1_25", "f1_50"), 0.667)
    ]
    assert [(row["label"], row["kappa"]) for row in tables["labels"]] == [("I1", 0.4), ("I4", 0.4)]


@given(st.text("abc", max_size=6), st.text("abc", max_size=6))
def test_the_edit_score_follows_the_definition_of_the_distance(first, second):
    def distance(ours, theirs):
        if not ours or not theirs:
            return len(ours + theirs)
        replacing = distance(ours[1:], theirs[1:]) + (ours[0] != theirs[0])
        return min(replacing, 1 + distance(ours[1:], theirs), 1 + distance(ours, theirs[1:]))

    expected = 1 - distance(first, second) / max(len(first), len(second), 1)
    assert edit_score(list(first), list(second)) == pytest.approx(expected)


def test_exports_use_the_first_raters_labels_until_an_import_overrules_them_and_say_so(study, tmp_path):
    def reference():
        labels = open_study(study).takes()[0].labels
        return labels.stored.rater, labels.gesture_at(1)

    assert "two raters" in rig("labels", "agreement", "--study", study, expect=1).err
    label(study, "I1,0,3", "--rater", "a")
    label(study, "I2,0,3", "--rater", "b")
    label(study, "I3,0,3", "--rater", "A")
    assert reference() == ("a", "I3")
    rig("export", "sessions", "--purpose", "study", "--out", tmp_path / "out", "--study", study)
    assert "1 by a. Verified by a reviewer: 0" in (tmp_path / "out" / "README.md").read_text()
    assert not list((tmp_path / "out").rglob("b-*.json"))
    label(study, "I4,0,3")
    label(study, "I5,0,3", "--rater", "a")
    assert reference() == ("imported", "I4")
    pairs = rig("labels", "agreement", "--study", study, "--json").json["pairs"]
    assert [row["raters"] for row in pairs] == ["a b", "a imported", "b imported"]
    rig("backup", tmp_path / "backup", "--study", study)
    assert verify(study).problems == verify(tmp_path / "backup").problems == []
    assert len(list((tmp_path / "backup").rglob("b-001.json"))) == 1
