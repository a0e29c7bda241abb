"""Every file of a study can be verified, and no damage to one reaches a backup."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from rig.errors import RigError
from rig.locks import holding
from rig.study import journal
from rig.study.backup import back_up
from rig.study.records import CardListing
from rig.study.store import open_store
from rig.study.verify import verify
from tests.support import studies
from tests.support.commands import rig

TAKE = "sub-P001/ses-01/task-incision_run-01_take-01"
DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "lost": lambda path: path.unlink(),
    "last line lost": lambda path: path.write_bytes(path.read_bytes().rstrip().rpartition(b"\n")[0] + b"\n"),
    "one digit changed": lambda path: path.write_bytes(b"2".join(path.read_bytes().rsplit(b"1", 1))),
}


@pytest.fixture
def study(study, tmp_path, monkeypatch):
    monkeypatch.setenv("RIG_STUDY", str(study))
    return study


def label(study, label):
    (table := study.with_name("labels.csv")).write_text(f"label,start,end\n{label},0,1\n")
    rig("labels", "import", table, "--take", TAKE, "--study", study)


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".rig" not in path.parts)
    return {
        path.relative_to(root): path.read_bytes()
        for path in files
        if path.name not in ("checksums.log", "backups.json")
    }


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_file_is_found_and_never_reaches_the_backup(study, tmp_path, damage):
    with open_store(study) as store:
        listing = CardListing(started_utc=next(iter(store.takes.values())).date, cards={})
        store.commit(first=[journal.write("cards/1a.json", listing.to_json())])
    rig("erase", "P003", "--confirm", "P003")
    label(study, "I1")
    rig("mask", "C1", "--cover", "0,0,11,11")
    rig("split")
    rig("report", "--no-video", "--out", tmp_path / "report")
    rig("backup", backup := tmp_path / "backup")
    good = contents(backup)
    for name in (name for name in good if "P002" not in str(name) and "recording-C4" not in name.name):
        DAMAGE[damage](study / name)
        # People edit the protocol, so only a change that breaks it can be known for damage.
        is_an_edit = name.name == "protocol.toml" and damage in ("last line lost", "one digit changed")
        if not is_an_edit and not ((study / name).exists() and (study / name).read_bytes() == good[name]):
            assert any(name.name in line or str(name.parent) in line for line in verify(study).problems), name
            with suppress(RigError):
                back_up(study, backup)
            assert contents(backup) == good, name
        (study / name).write_bytes(good[name])
    assert verify(study).problems == verify(backup).problems == []


def test_damage_in_a_backup_is_mended(study, tmp_path):
    rig("backup", backup := tmp_path / "backup")
    good = contents(backup)
    for name, data in good.items():
        times = (backup / name).stat()
        (backup / name).write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
        os.utime(backup / name, ns=(times.st_atime_ns, times.st_mtime_ns))
    rig("backup", backup)
    assert (contents(backup), verify(backup).problems) == (good, [])


def test_a_file_that_people_edit_keeps_its_old_version_in_the_backup(study, tmp_path):
    (study / "rig.toml").write_text("# the first")
    rig("backup", backup := tmp_path / "backup")
    (study / "rig.toml").write_text("# the second")
    rig("backup", backup)
    assert [path.read_text() for path in backup.glob(".rig/replaced/*rig.toml")] == ["# the first"]


def test_a_record_that_was_put_back_is_named_until_someone_accepts_it(study):
    rig("mask", "C1", "--cover", "0,0,8,8")
    earlier = (study / "masks.json").read_bytes()
    rig("mask", "C1", "--cover", "8,8,8,8")
    (study / "masks.json").write_bytes(earlier)
    assert "masks.json: an earlier version was put back" in rig("verify", study, expect=1).out
    assert "verify --accept" in rig("mask", "C1", "--cover", "9,9,9,9", expect=2).err
    assert "masks.json" in rig("verify", study, "--accept").err
    (study / "checksums.log").unlink()
    rig("verify", study, expect=1)
    rig("verify", study, "--accept")


@pytest.mark.parametrize(
    "work",
    [
        lambda root, way: label(root, f"I{way}"),
        lambda root, way: rig("mask", "C1", "--cover", f"0,0,{way},{way}", "--study", root),
    ],
    ids=["labels", "masks"],
)
def test_two_copies_that_went_separate_ways_do_not_overwrite_each_other(study, tmp_path, work):
    other = shutil.copytree(study, tmp_path / "other")
    for way, root in enumerate((study, other), start=1):
        work(root, way)
    rig("backup", backup := tmp_path / "backup")
    before = contents(backup)
    assert "has changes that" in rig("backup", backup, "--study", other, expect=1).err
    assert contents(backup) == before
    work(study, 3)
    rig("backup", backup)


def test_an_export_made_from_a_backup_stays_in_the_register(study, tmp_path):
    rig("report", "--no-video", "--out", tmp_path / "first")
    rig("backup", backup := tmp_path / "backup")
    rig("report", "--no-video", "--study", backup, "--out", tmp_path / "second")
    rig("report", "--no-video", "--out", tmp_path / "third")
    exports = {str(tmp_path / name) for name in ("first", "second", "third")}
    assert set(rig("erase", "P001", "--json").json["exports_to_recall"]) == exports
    rig("backup", backup)
    rig("verify", backup)
    shutil.rmtree(backup)
    assert set(rig("erase", "P001", "--json").json["exports_to_recall"]) == exports


def test_a_second_backup_at_once_says_so(study, tmp_path):
    with holding(tmp_path / "backup" / ".rig" / "backup.lock", AssertionError()):
        assert "Another backup is writing" in rig("backup", tmp_path / "backup", expect=1).err


def test_the_overview_says_what_each_backup_lacks(study, tmp_path):
    def owed():
        view = rig("overview", "--json").json
        return view["takes_without_backup"], {Path(path).name: who for path, who in view["backups_owed"].items()}

    assert owed() == (3, {})
    for name in ("a", "b", "c"):
        rig("backup", tmp_path / name)
    with open_store(study) as store:
        studies.film(store, 0.2)
    assert str(tmp_path / "b") in rig("erase", "P001", "--confirm", "P001").out
    assert owed() == (1, {name: ["P001"] for name in "abc"})
    assert "still holds what P001" in rig("overview").out
    rig("backup", (tmp_path / "a").rename(tmp_path / "mounted elsewhere"))
    rig("backup", tmp_path / "c", "--forget")
    assert owed() == (0, {"b": ["P001"]})


@pytest.mark.parametrize(
    "name", ["._a.json", "._P001.json", ".DS_Store", "desktop.ini", "Thumbs.db", "~$a.csv", "@eaDir/a.json"]
)
def test_litter_is_ignored_in_every_folder(study, tmp_path, name):
    def strew(*roots):
        for folder in [
            path for root in roots for path in (root, *root.rglob("*")) if path.is_dir() and path.name != ".rig"
        ]:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(b"\0\5\x16\7\xff")

    for folder in (*(tmp_path / name for name in ("new", "backup", "out")), study / "cards"):
        folder.mkdir()
    label(study, "I1")
    rig("split")
    strew(study, tmp_path / "new", tmp_path / "backup", tmp_path / "out")
    rig("init", tmp_path / "new")
    rig("backup", tmp_path / "backup")
    rig("export", "sessions", "--purpose", "study", "--participant", "P001", "--out", tmp_path / "out")
    strew(tmp_path / "out", tmp_path / "backup")
    for root in (study, tmp_path / "backup", tmp_path / "out"):
        rig("verify", root)
    assert rig("overview", "--json").json["damage"] == []
