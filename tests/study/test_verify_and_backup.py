import errno
import shutil

import pytest

from rig.errors import InputError, RefusedError, RigError
from rig.study import decisions, erasure, visits
from rig.study.backup import back_up
from rig.study.disk import Disk
from rig.study.store import Store, open_store
from rig.study.verify import verify
from tests.support import records
from tests.support.records import NO_SYNC
from tests.support.running import new_study


@pytest.fixture
def take(store):
    records.seat(store)
    return decisions.accept(store, records.record(store), None, "tester")


def video_of(store, take):
    return store.folder_of(take) / take.streams[0].file


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[60] ^= 1
    path.write_bytes(data)


def files_in(root):
    return {
        path.relative_to(root): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file() and ".rig" not in path.parts and path.name != "checksums.log"
    }


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (flip_a_bit, "video.mov: changed"),
        (lambda video: video.unlink(), "video.mov: missing"),
        (lambda video: video.with_name("notes.txt").touch(), "notes.txt: extra"),
        (lambda video: video.with_name("SHA256SUMS").unlink(), "SHA256SUMS"),
        (lambda video: video.with_name("manifest.json").write_text("{}"), "manifest.json"),
        (lambda video: (video.parents[3] / "audit.jsonl").unlink(), "audit.jsonl: missing"),
        (lambda video: shutil.rmtree(video.parent), "its folder is missing"),
        (lambda video: flip_a_bit(video.parents[3] / "audit.jsonl"), "audit.jsonl, line"),
    ],
)
def test_verify_names_what_is_wrong(store, take, damage, problem):
    damage(video_of(store, take))
    (found,) = verify(store.root).problems
    assert problem in found


def test_verify_counts_frames_ignores_litter_and_lists_incomplete_takes(store, take):
    (store.folder_of(take) / ".DS_Store").touch()
    records.stop(store, records.start(store))
    for path, takes in ((store.root, 2), (store.folder_of(take).parent, 2), (store.folder_of(take), 1)):
        report = verify(path)
        assert (report.takes, len(report.incomplete), report.problems) == (takes, takes - 1, [])
    store.commit(take.with_stream(take.streams[0].changed(frames=6)))
    assert "5 frames, but the manifest says 6" in verify(store.root).problems[0]
    with pytest.raises(InputError, match="holds no take"):
        verify(store.root / "protocols")


def test_a_backup_follows_moves_and_erasures_and_copies_only_what_changed(store, take, tmp_path):
    copy = tmp_path / "copy"
    assert back_up(store.root, copy).problems == []
    assert back_up(store.root, copy).copied == 0
    other = records.seat(store)
    decisions.move(store, take, other, store.protocol.trial("incision", 1), "Wrong person.", "tester")
    back_up(store.root, copy)
    assert files_in(copy) == files_in(store.root)
    erasure.erase(store, other, other.id, "tester")
    back_up(store.root, copy)
    assert files_in(copy) == files_in(store.root)
    assert verify(copy).problems == []


def test_a_backup_does_not_learn_a_loss(store, take, tmp_path):
    copy = tmp_path / "copy"
    back_up(store.root, copy)
    flip_a_bit(video_of(store, take))
    back_up(store.root, copy)
    assert "changed since it was saved" in back_up(store.root, tmp_path / "second copy").problems[0]
    shutil.rmtree(store.folder_of(take))
    back_up(store.root, copy)
    assert (verify(copy).takes, verify(copy).problems) == (1, [])


@pytest.mark.parametrize("files_before_failure", range(0, 12, 3))
def test_an_interrupted_backup_resumes(store, take, tmp_path, monkeypatch, files_before_failure):
    renames, real = iter(range(files_before_failure)), Disk.rename

    def rename(*arguments):
        if next(renames, None) is None:
            raise OSError(errno.EIO, "Input/output error")
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(RigError, match="resumes"):
        patch.setattr(Disk, "rename", rename)
        back_up(store.root, tmp_path / "copy")
    copied = len(files_in(tmp_path / "copy"))
    assert back_up(store.root, tmp_path / "copy").unchanged == copied
    assert files_in(tmp_path / "copy") == files_in(store.root)


def test_a_backup_never_writes_over_other_data(store, take, tmp_path):
    back_up(store.root, tmp_path / "old")
    records.record(store)
    with pytest.raises(RefusedError, match="which is the backup"):
        back_up(tmp_path / "old", store.root)
    with pytest.raises(RefusedError, match="another study"):
        back_up(store.root, new_study(tmp_path / "other"))
    with pytest.raises(InputError, match="overlaps"):
        back_up(store.root, store.root / "backup")


@pytest.mark.parametrize(
    "name", ["SHA256SUMS", "manifest.json", "events.csv", "P001.json", "session.json", "participant.json"]
)
def test_a_backup_keeps_its_good_copy_of_any_emptied_record(store, take, tmp_path, name):
    back_up(store.root, tmp_path / "copy")
    before = files_in(tmp_path / "copy")
    next(store.root.rglob(name)).write_text("")
    assert back_up(store.root, tmp_path / "copy").problems
    assert files_in(tmp_path / "copy") == before


def test_a_backup_leaves_out_downloads_that_still_have_their_sound(store, take, tmp_path):
    (incoming := store.root / take.incoming_folder).mkdir()
    for name in ("C1-MVI_0001.MOV", "endo-00001.mkv"):
        (incoming / name).write_bytes(records.tiny_clip())
    back_up(store.root, tmp_path / "copy")
    assert [path.name for path in (tmp_path / "copy" / take.incoming_folder).iterdir()] == ["endo-00001.mkv"]


def test_a_study_under_a_waiver_verifies_without_consent_records(tmp_path):
    waiver = {
        '[[briefing]]\nid = "reference': '[consent.waiver]\nreference = "E"\nscopes = ["record"]\n[[briefing]]\nid = "a'
    }
    with open_store(new_study(tmp_path / "study", edit=NO_SYNC | waiver)) as store:
        visits.start_session(store, visits.enrol(store, "expert", {}, "tester"), "tester")
        records.record(store)
    assert verify(store.root).problems == []


@pytest.mark.parametrize("video", ["reference.mp4", "films/how to.mov", "./a.mp4"])
def test_what_the_docs_say_to_put_in_a_study_is_no_stray_file(tmp_path, video):
    root = new_study(tmp_path / "study", edit={"reference.mp4": video})
    for name in (video, "rig.toml", "rig.selftest.json", "rig.selftest.md", "locks/a.lock"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("# something")
    assert verify(root).problems == []
    (root / "other.mp4").touch()
    assert verify(root).problems == [f"{root / 'other.mp4'}: extra file."]


def test_a_damaged_session_is_never_overwritten_by_a_new_one(store, take):
    other = records.seat(store)
    (record := store.root / "sub-P002/ses-01/session.json").write_text("{")
    store = Store(store.root, Disk())
    moved = decisions.move(store, take, other, store.protocol.trial("incision", 1), "Wrong person.", "tester")
    assert (moved.session, record.read_text()) == (2, "{")
