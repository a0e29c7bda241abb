import errno
import json
import re
import shutil

import numpy as np
import pytest

from rig.dataset import open_study
from rig.export.scrubbing import scrubbed
from rig.media.clip import Clip
from rig.study.store import open_store
from tests.support import studies
from tests.support.commands import rig
from tests.support.studies import NOTE, PATIENT_TEXT, SERIAL, Filming, time_shown

TAKE = "sub-P001/ses-01/task-incision_run-01_take-01"


def assert_nothing_leaks(folder, study):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = path.read_bytes()
        assert not [
            word for word in ("Operator Name", SERIAL, NOTE, str(study.parent), "TEMPLATE") if word.encode() in data
        ], path
        assert not re.search(rb"20\d\d-\d\d-\d\d", data), path
        assert path.suffix not in (".mov", ".mp4", ".mkv") or not Clip.open(path).has_audio


@pytest.mark.parametrize(
    "command",
    [["export", kind, "--purpose", "study"] for kind in ("aligned", "elan", "clips", "sessions")] + [["report"]],
)
def test_by_default_no_export_carries_sound_dates_serials_names_notes_or_paths(study, tmp_path, command):
    with open_store(study) as store:
        take = studies.film(store, 1, [Filming("C1"), Filming("C2", verdict="fail")], overrides={"C2": NOTE})
    (table := tmp_path / f"{take.stem}.csv").write_text("label,start,end\nI1,0,1\n")
    rig("labels", "import", table, "--study", study)
    before = {path: path.stat().st_mtime_ns for path in study.glob("sub-*/**/*")}
    rig(
        *command,
        *([study / "sub-P003" / "ses-01"] if command == ["report"] else ["--study", study, "--run", 2]),
        "--out",
        tmp_path / "out",
    )
    assert_nothing_leaks(tmp_path / "out", study)
    assert not list((tmp_path / "out").rglob("*recording-C2*"))
    assert {path: path.stat().st_mtime_ns for path in study.glob("sub-*/**/*")} == before
    rig("verify", tmp_path / "out")


def test_everything_for_researchers_works_on_a_hand_over_and_its_masks_are_burnt_in(study, tmp_path):
    rig("mask", "endo", "--cover", ",".join(map(str, PATIENT_TEXT)), "--study", study)
    parts = rig("split", "--study", study, "--json").json
    rig("export", "sessions", "--study", study, "--out", bag := tmp_path / "bag", "--purpose", "training", "--bagit")
    shutil.rmtree(study)
    assert not {"consent", "audit.jsonl", "sub-P003", "study.json"} & {path.name for path in (bag / "data").iterdir()}
    assert len(rig("ls", "--study", bag, "--json").json) == 2
    assert rig("split", "--study", bag, "--json").json == parts[:2]
    take = open_study(bag, masks=False).take(TAKE)
    for instant in take.read(np.array([2.9, 0.1, 1.3])):
        assert instant.views["endo"].image[:28, :38].max() < 8
        for frame in instant.views.values():
            assert time_shown(frame.image) == pytest.approx(frame.time_s, abs=0.0011)
    (table := tmp_path / "t.csv").write_text("label,start,end\nI1,0,1\n")
    rig("labels", "import", table, "--take", TAKE, "--study", bag)
    assert rig("stats", "--study", bag, "--json").json["groups"][0]["share_labelled"] == 0.5
    for command in (["export", "clips"], ["export", "sessions"], ["report", "--no-video"]):
        rig(*command, "--study", bag, "--out", tmp_path / command[1].strip("-"))
    assert (
        "nothing to export"
        in rig("export", "aligned", "--study", bag, "--out", tmp_path / "x", "--purpose", "public", expect=1).err
    )
    rig("verify", bag)
    shutil.rmtree(bag / "data" / "sub-P002")
    (bag / "data" / TAKE / "events.csv").write_text("")
    (bag / "data" / "sub-P001" / "ses-01" / "stray.txt").touch()
    (bag / "data" / "sub-P001" / ".DS_Store").touch()
    problems = " ".join(rig("verify", bag, "--json", expect=1).json["problems"])
    assert all(words in problems for words in ("events.csv: changed", "manifest.json: missing", "stray.txt: extra"))
    assert "DS_Store" not in problems


@pytest.mark.parametrize("mask", [["--clear"], ["--cover", "0,0,8,8"]])
def test_sound_and_details_go_only_when_asked_for_and_allowed(study, mask, tmp_path):
    rig("mask", "C1", *mask, "--study", study)
    rig(
        "export",
        "sessions",
        "--purpose",
        "study",
        "--study",
        study,
        "--out",
        tmp_path / "out",
        "--with-audio",
        "--with-details",
    )
    assert [Clip.open(path).has_audio for path in sorted(tmp_path.glob("out/*/*/*/*C1_video.*"))] == [
        False,
        True,
        False,
    ]
    assert json.loads((tmp_path / "out" / TAKE / "manifest.json").read_text())["operator"] == "Operator Name"
    rig("verify", tmp_path / "out")


def test_an_export_from_read_only_media_is_registered_with_the_user(study, tmp_path, monkeypatch):
    def refuse(root):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("rig.export.run.derived_lock", refuse)
    assert (
        "is read-only"
        in rig("export", "sessions", "--purpose", "study", "--study", study, "--out", tmp_path / "out").err
    )
    assert json.loads((tmp_path / "state" / "exports.jsonl").read_text())["kind"] == "sessions"


@pytest.mark.parametrize("private", ["/home/a b/study/x.mov", r"C:\Users\ab\x.mov", "tcp://10.0.0.7:99/x", SERIAL])
def test_paths_addresses_and_serials_are_scrubbed_from_messages(private):
    assert scrubbed(f"Endoscope at {private}: 3 MB/s. Check it.") == "Endoscope at …: 3 MB/s. Check it."
