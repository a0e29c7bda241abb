from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pympi.Elan import Eaf

from rig.dataset import open_study
from rig.errors import InputError
from rig.labels.files import read_sheets
from rig.labels.importing import Entry, Sheet, checked_intervals, import_sheets
from rig.labels.times import Reading
from rig.study.derived import Labelling
from tests.support.commands import rig

TAKE = "sub-P001/ses-01/task-incision_run-01_take-01"
CLEAN = [("idle", 0, 0.4), ("I1", 0.4, 1.0), ("I4", 1.0, 2.0), ("idle", 2.0, 3.0), ("II2", 1.2, 1.6)]


def intervals_from(pristine, tmp_path, text, **reading):
    (path := tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    study = open_study(pristine)
    sheets = read_sheets([path], study, Reading(take=TAKE, **reading), print)
    intervals = checked_intervals(study.protocol, study.take(TAKE), sheets, [])
    return [(one.label, one.start_s, one.end_s) for one in intervals]


@pytest.mark.parametrize(
    "text",
    [
        "label,start,end\nI1,0.4,1\nI4,1,2\nII2,1.2,1.6\n",
        "\ufeffLabels of take 1\n\nStart (s);End (s);Gesture;Comment\r\n1;2;i4;\r\n\r\n0,4;1; "
        "I1 ;ok\r\n1,2;1,6;wrong angle;\r\n",
        "ID\tBegin Time\tEnd Time\tAnnotation\n1\t00:00.4\t00:01\tI1 - pick up scalpel and "
        "forceps\n2\t0:00:01.000\t0:00:02\tcut\n3\t00:00:01:05\t00:00:01:15\tII2\n",
        "start_frame,end_frame,gesture,error\n10,25,I1,\n25,50,I4,none\n30,40,,II2\n",
        "Start frame,End frame,label\n10,24,I1\n25,49,I4\n30,39,II2\n",
        "onset,duration,action\n0.4,0.6,I1\n1,1,I4\n2,1,idle\n1.2,0.4,II2\n",
        "endoscope,gesture,error type,error comment,start,end\n1,I1,,,0.4,1\n1,I4,,,1,2\n1,,II2,bad,1.2,1.6\n",
        "from_ms,to_ms,class\n400,1000,I1\n1000,2000,I4\n1200,1600,II2\n",
    ],
)
def test_tables_as_people_save_them_give_the_clean_result(pristine, tmp_path, text):
    assert intervals_from(pristine, tmp_path, text) == CLEAN


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label,start,end\nI1,0,1\nI44,1,2\n", "line 3: the protocol has no label 'I44'. Did you mean 'I4'"),
        ("label,start,end\nI1,0,1.5\nI4,1,2\n", "line 3: I4 begins at 1.00 s, while I1 lasts until 1.50 s"),
        ("label,start,end\nmove to the tissue,0,1\n", "could be I2 or S3"),
        ("label,start,end\nI1,10,50\n", "give --unit"),
        ("label,start,end\nI1,2,1\n", "Check both times"),
        ("label,start,end\n,1,2\n", "the label is empty"),
        ("label,start,end\nI1,soon,2\n", "start is 'soon'"),
        ("label,error,error,start,end\nI1,II1,II2,0,1\n", "two columns named error"),
        ("label,start (min),end (min)\nI1,0,0.02\n", "not in seconds"),
        ("label,offset,start,end\nI1,2,0,1\n", "could be offset or end"),
        (f"take,label,start,end\n{TAKE.replace('P001', 'P002')},I1,0,1\n", "names other takes"),
        ("what,when\nI1,1\n", "no header with the columns label, start and end"),
    ],
)
def test_a_faulty_table_names_the_line_and_the_cause(pristine, tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        intervals_from(pristine, tmp_path, text)


def test_frames_of_one_stored_view_are_carried_to_every_other(study, tmp_path):
    (table := tmp_path / "t.csv").write_text(f"take,label,start frame,end frame\n{TAKE},I4,50,75\n")
    rig("labels", "import", table, "--view", "endo", "--end-frame", "excluded", "--study", study)
    rows = rig("labels", "show", TAKE, "--view", "C4", "--study", study, "--json").json
    # The endoscope's frame 50 is 0.983 s after the cue, and C4 began 0.291 s before it, at 50 fps.
    assert [row["frame"] for row in rows if row["gesture"] == "I4"] == list(range(64, 114))
    assert rows[0]["gesture"] is None


@given(
    st.lists(st.tuples(st.sampled_from(["I1", "I4", "idle", "II1"]), st.floats(0, 3.5), st.floats(0, 3.5)), max_size=5)
)
def test_whatever_is_accepted_covers_the_take_exactly_once(pristine, rows):
    study = open_study(pristine)
    sheet = Sheet(pristine, study.take(TAKE), [Entry("here", *row) for row in rows])
    try:
        gestures = [
            one for one in checked_intervals(study.protocol, study.take(TAKE), [sheet], []) if one.tier == "gesture"
        ]
    except InputError:
        return
    if not gestures:
        assert {label for label, *_ in rows} <= {"II1"}
        return
    assert [one.start_s for one in gestures] == [0, *(one.end_s for one in gestures[:-1])]
    assert gestures[-1].end_s == pytest.approx(3)
    assert all(one.start_s < one.end_s for one in gestures)


def test_elan_round_trip_keeps_versions_and_never_overwrites_an_annotators_work(study, tmp_path):
    export = ("export", "elan", "--study", study, "--out", tmp_path / "elan", "--participant", "P001,P002")
    rig(*export)
    path = sorted((tmp_path / "elan").glob("*/*.eaf"))[0]
    project = Eaf(str(path))
    assert all((path.parent / one["RELATIVE_MEDIA_URL"]).exists() for one in project.media_descriptors)
    assert list(project.get_tier_names()) == ["gesture", "error", "error 2", "error 3"]
    assert len(project.get_cv_entries("gesture")) == 15
    for tier, start_ms, end_ms, label in (
        ("gesture", 400, 1000, "I1"),
        ("gesture", 1000, 2000, "I4"),
        ("error 2", 1200, 1600, "II2"),
    ):
        project.add_annotation(tier, start_ms, end_ms, label)
    project.to_file(str(path))
    edited = path.read_bytes()
    result = rig("labels", "import", tmp_path / "elan", "--study", study, "--json")
    assert ([row["version"] for row in result.json], "passed over: 1" in result.err) == ([1], True)
    assert rig("labels", "import", path, "--study", study, "--json").json[0]["new"] is False
    assert "has been edited" in rig(*export).err
    assert path.read_bytes() == edited

    (table := tmp_path / "errors.csv").write_text("label,start,end\nII1,0,1\nII3,0.5,2\n")
    rig("labels", "import", table, "--take", TAKE, "--study", study)

    def shown(*options):
        rows = rig("labels", "show", TAKE, "--study", study, "--json", *options).json
        return [(row["label"], row["start_s"], row["end_s"]) for row in rows]

    assert shown("--version", 1) == CLEAN
    assert shown() == [*CLEAN[:4], ("II1", 0, 1), ("II3", 0.5, 2)]
    rig("export", "elan", "--study", study, "--out", tmp_path / "again", "--participant", "P001", "--view", "C1")
    assert rig("labels", "import", tmp_path / "again", "--study", study, "--json").json[0]["new"] is False
    path.write_text("<broken")
    assert "no usable ELAN file" in rig("labels", "import", path, "--study", study, expect=2).err


def test_labels_follow_a_moved_take_and_go_with_its_erasure_in_backups_too(study, tmp_path):
    (table := tmp_path / "t.csv").write_text("label,start,end\nI1,0,1\n")
    rig("labels", "import", table, "--take", TAKE, "--study", study)
    rig("backup", tmp_path / "backup", "--study", study)
    moved = rig("take", "move", TAKE, "--participant", "P002", "--run", 2, "--reason", "theirs", "--study", study).out
    assert open_study(study).take(moved.strip()).labels.gesture_at(0.5) == "I1"
    rig("erase", "P002", "--confirm", "P002", "--study", study)
    rig("backup", tmp_path / "backup", "--study", study)
    assert not [*study.glob("labels/*"), *tmp_path.glob("backup/labels/*")]


def work_in(project_file, saved_as, *annotations):
    project = Eaf(str(project_file))
    for tier, start_ms, end_ms, label in annotations:
        if tier not in project.tiers:
            project.add_tier(tier, "gesture")
        project.add_annotation(tier, start_ms, end_ms, label)
    saved_as.unlink(missing_ok=True)
    project.to_file(str(saved_as))
    return saved_as


@pytest.fixture
def project(study, tmp_path, monkeypatch):
    monkeypatch.setenv("RIG_STUDY", str(study))
    rig("export", "elan", "--out", tmp_path / "elan", "--participant", "P001", "--view", "C1")
    return next(tmp_path.glob("elan/*/*.eaf"))


def labelled(study):
    return [one.label for one in open_study(study).take(TAKE).labels.stored.intervals if one.label != "idle"]


def test_every_vocabulary_and_entry_has_the_description_that_elan_needs(project):
    for vocabulary in ElementTree.parse(project).iter("CONTROLLED_VOCABULARY"):
        assert vocabulary.find("DESCRIPTION").text
        assert all(value.get("DESCRIPTION") for value in vocabulary.iter("CVE_VALUE"))


@pytest.mark.parametrize("second_file", ["second.eaf", "first.eaf"])
def test_a_second_annotator_never_silently_replaces_the_first(study, project, tmp_path, second_file):
    first = work_in(project, tmp_path / "first.eaf", ("gesture", 400, 1000, "I1"))
    rig("labels", "import", first)
    rig("labels", "import", work_in(first, first, ("gesture", 1000, 2000, "I4")))
    second = work_in(project, tmp_path / second_file, ("gesture", 380, 900, "I1"), ("gesture", 900, 2100, "I3"))
    assert "another annotator" in rig("labels", "import", second, expect=1).err
    assert labelled(study) == ["I1", "I4"]
    assert rig("labels", "import", second, "--replace", "--json").json[0]["replaced"] == 2


def test_a_further_tier_neither_vanishes_nor_merges(study, project, tmp_path):
    annotations = [("gesture", 0, 1000, "I1"), ("remarks", 0, 500, "shaky")]
    assert "passed over the tiers remarks" in rig("labels", "import", work_in(project, project, *annotations)).err
    for tier in ("gesture rater 2", "left hand"):
        path = work_in(project, tmp_path / "more.eaf", (tier, 1000, 2000, "I4"))
        assert f"on the tier {tier!r}" in rig("labels", "import", path, expect=2).err
    rig("labels", "import", path, "--tier", "gesture", "--tier", "Left hand")
    assert labelled(study) == ["I1", "I4"]


def test_errors_alone_do_not_make_a_take_idle_or_labelled(study, tmp_path):
    (table := tmp_path / "errors.csv").write_text("label,start,end\nII1,0,1\n")
    rig("labels", "import", table, "--take", TAKE, "--study", study)
    take = open_study(study).take(TAKE)
    assert (take.is_labelled, take.at(0.5).gesture, take.at(0.5).errors) == (False, None, ["II1"])
    assert rig("stats", "--study", study, "--json").json["groups"][-1]["share_labelled"] == 0
    stored = take.labels.stored.model_dump()
    idle = {"tier": "gesture", "label": "idle", "start_s": 0, "end_s": 3}
    format_1 = stored | {"schema_version": 1, "intervals": [idle, *stored["intervals"]]}
    assert Labelling.model_validate(format_1) == take.labels.stored


def test_an_import_keeps_what_another_stored_while_it_was_reading(study):
    def sheet(found, label):
        take = found.take(TAKE)
        assert take.labels is None
        return Sheet(study, take, [Entry("here", label, 0, 1)])

    imports = [
        (found, [sheet(found, label)]) for found, label in ((open_study(study), "I1"), (open_study(study), "II1"))
    ]
    for found, sheets in imports:
        import_sheets(found, sheets)
    assert labelled(study) == ["I1", "II1"]
