"""An export is run again after people have worked in it, and after the study has changed."""

import json

import pytest
from pympi.Elan import Eaf

from rig.dataset import ClipDataset, open_study
from rig.errors import InputError
from rig.study.store import open_store
from tests.support import studies
from tests.support.commands import rig

TAKE, OTHER = (f"sub-P00{number}/ses-01/task-incision_run-01_take-01" for number in (1, 2))


def label(folder, rows, take=TAKE, header="label,start,end"):
    (table := folder.parent / "labels.csv").write_text(f"{header}\n{rows}\n")
    return rig("labels", "import", table, "--take", take, "--study", folder, "--json").json[0]


def labels_of(folder, take=TAKE):
    return [one.label for one in open_study(folder).take(take).labels.stored.intervals if one.label != "idle"]


def annotate(folder, take, start_ms, name):
    (path,) = folder.glob(f"{take[:8]}*/*.eaf")
    project = Eaf(str(path))
    project.add_annotation("gesture", start_ms, start_ms + 300, name)
    project.to_file(str(path))
    return path


def elan(study, out, *options, expect=0):
    return rig("export", "elan", "--study", study, "--out", out, "--view", "endo", *options, expect=expect)


def test_an_elan_project_never_undoes_a_later_change_unless_told_to(study, tmp_path):
    label(study, "I1,0,1.00037")
    elan(study, out := tmp_path / "elan", "--participant", "P001")
    imported = ("labels", "import", out, "--study", study, "--json")
    assert rig(*imported).json[0]["new"] is False
    for start_ms, version in ((1500, 2), (2000, 3)):
        annotate(out, TAKE, start_ms, "I4")
        assert rig(*imported).json[0]["version"] == version
    label(study, "II1,0,1")
    assert (rig(*imported).json[0]["new"], labels_of(study)[-1]) == (False, "II1")
    annotate(out, TAKE, 2500, "I5")
    assert "--replace" in rig(*imported, expect=1).err
    rig(*imported, "--replace")
    assert labels_of(study) == ["I1", "I4", "I4", "I5"]


def test_two_projects_of_one_take_are_never_merged(study, tmp_path):
    label(study, "I1,0,1")
    elan(study, out := tmp_path / "elan", "--participant", "P001")
    edited = annotate(out, TAKE, 1500, "I4")
    rig("take", "move", TAKE, "--run", 2, "--reason", "Wrong run.", "--study", study)
    elan(study, out, "--participant", "P001")
    assert f"{edited} and " in rig("labels", "import", out, "--study", study, expect=2).err
    assert rig("labels", "import", edited, "--study", study, "--json").json[0]["version"] == 2


def test_only_gestures_that_show_a_burst_are_left_out(study, tmp_path):
    with open_store(study) as store:
        studies.seat(store)
        take = studies.film(store, 3, studies.VIEWS[2:], flashes_s=[1.2, 1.3, 1.4, 1.5])
    label(study, "I1,0,1\nI2,1,2\nI4,2,3", take.stem)
    assert "are left out: 1." in rig("export", "clips", "--study", study, "--out", tmp_path / "out").err
    assert sorted(path.stem[-4:] for path in tmp_path.glob("out/clips/*/*")) == ["0001", "0003"]
    assert len(ClipDataset(open_study(study))) == 2


def test_a_column_of_errors_that_says_none_clears_them(study):
    label(study, "I1,0,1\nII1,0,1")
    label(study, "I1,none,0,1", header="gesture,error,start,end")
    assert labels_of(study) == ["I1"]


def test_a_project_that_is_edited_after_a_failed_export_is_kept(study, tmp_path):
    elan(study, out := tmp_path / "elan", "--participant", "P001")
    label(study, "I1,0,1")
    elan(study, out, "--participant", "P001", "--scheduler", "no address://", expect=2)
    edited = (path := annotate(out, TAKE, 2000, "I4")).read_bytes()
    elan(study, out, "--participant", "P001")
    assert path.read_bytes() == edited


def test_erasure_reaches_projects_and_a_withdrawal_blocks_nobody_elses(study, tmp_path):
    elan(study, out := tmp_path / "elan", "--participant", "P001,P002")
    paths = [annotate(out, take, 0, "I1") for take in (TAKE, OTHER)]
    rig("erase", "P002", "--confirm", "P002", "--study", study)
    assert "Passed over" in rig("labels", "import", out, "--study", study).err
    elan(study, out, "--participant", "P001,P002")
    assert ([path.exists() for path in paths], list(out.glob("sub-P002*"))) == ([True, False], [])


def test_work_in_a_hand_over_outlives_its_updates_but_not_an_erasure(study, tmp_path):
    export = ("export", "sessions", "--study", study, "--out", copy := tmp_path / "copy", "--purpose", "training")
    rig(*export)
    rig("mask", "endo", "--cover", "0,0,20,20", "--study", copy)
    label(copy, "I1,0,1"), label(copy, "I1,0,1", OTHER), label(study, "I4,0,1")
    rig("erase", "P002", "--confirm", "P002", "--study", study)
    assert "001.json has been edited" in rig(*export).err
    assert (labels_of(copy), len(list(copy.glob("labels/*")))) == (["I1"], 1)
    assert open_study(copy).masks.views["endo"][0].covers
    rig("verify", copy)
    assert "--purpose training" in rig(*export[:-1], "study", expect=1).err


def test_exporting_from_a_hand_over_keeps_its_purpose_and_leaves_it_untouched(study, tmp_path):
    rig("export", "sessions", "--study", study, "--out", bag := tmp_path / "bag", "--purpose", "training", "--bagit")
    before = set(bag.rglob("*"))
    result = rig("export", "aligned", "--study", bag, "--out", tmp_path / "out", "--view", "endo", "--json")
    assert (result.json["purpose"], set(bag.rglob("*"))) == ("training", before)


def test_erasure_names_an_export_that_holds_the_take_under_its_earlier_owner(study, tmp_path):
    elan(study, out := tmp_path / "elan", "--participant", "P001")
    rig("take", "move", TAKE, "--participant", "P002", "--run", 2, "--reason", "theirs", "--study", study)
    assert str(out) in rig("erase", "P002", "--confirm", "P002", "--study", study).out


@pytest.mark.parametrize("pattern", ["*endo_frames.csv", "events.csv"])
def test_a_changed_table_is_never_used(study, pattern):
    (table,) = (study / TAKE).glob(pattern)
    table.write_text(table.read_text().replace(".", "1.", 1))
    take = open_study(study).take(TAKE)
    with pytest.raises(InputError, match="changed since it was saved"):
        take.at(1, "endo"), take.events("mark")


@pytest.mark.parametrize(
    "name", ["labels", "masks.json", "splits", "consent/P002.json", "sub-P001/ses-01/session.json", "protocol.toml"]
)
def test_verify_names_a_lost_record(study, name):
    label(study, "I1,0,1"), rig("split", "--study", study), rig("mask", "C1", "--cover", "0,0,9,9", "--study", study)
    rig("verify", study)
    (study / name).rename(study.parent / "lost")
    assert str(study / name) in rig("verify", study, expect=1).out
    if name == "masks.json":
        assert "masks.json: missing" in rig("ls", "--study", study, expect=2).err


@pytest.mark.parametrize("name", ["names.xlsx", "sub-P001/ses-01.zip", "sub-P001/ses-01/task-notes.docx"])
def test_verify_names_an_extra_file_anywhere(study, name):
    (study / name).touch()
    assert f"{study / name}: extra file" in rig("verify", study, expect=1).out


def test_a_clip_has_only_the_errors_of_its_own_frames(study, tmp_path):
    label(study, "I1,0,1.01\nI4,1.01,2.5\nII2,1.01,2.5")
    rig("export", "clips", "--study", study, "--out", out := tmp_path / "clips", "--view", "endo")
    assert ["II2" in row for row in (out / "clips.csv").read_text().splitlines()[1:]] == [False, True]


def test_takes_with_different_views_still_give_a_data_set(study):
    with open_store(study) as store:
        studies.seat(store)
        lone = studies.film(store, 1, [studies.Filming("C9")])
    label(study, "I1,0,1"), label(study, "I1,0,1", OTHER), label(study, "I1,0,1", lone.stem)
    with pytest.warns(UserWarning, match="left out"):
        assert len(ClipDataset(open_study(study))) == 2


def test_a_camera_that_had_moved_is_marked(study, tmp_path):
    manifest = json.loads((path := study / TAKE / "manifest.json").read_text())
    manifest["streams"][0]["movement"] = {"turn_degrees": 2, "has_turned": True, "has_zoomed": False}
    path.write_text(json.dumps(manifest))
    assert rig("ls", "--study", study, "--json").json[0]["moved"] == "C1"
    assert "does not hold for C1" in elan(study, tmp_path / "out", "--participant", "P001").err


def test_python_finds_the_study_as_the_commands_do(study, monkeypatch):
    monkeypatch.setenv("RIG_STUDY", str(study))
    assert open_study().root == study


def test_a_report_from_inside_the_study_goes_beside_it(study, monkeypatch):
    monkeypatch.chdir(study)
    rig("report", "--no-video")
    assert study.with_name(f"{study.name}-report").joinpath("index.html").exists()
