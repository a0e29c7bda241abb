"""Erasure and withdrawal do all that they claim, and every default respects them."""

import shutil
from datetime import timedelta

import pytest

from rig.capture.offload.listings import listings_around, save_listing
from rig.dataset import ClipDataset, open_study
from rig.errors import RefusedError
from rig.media.clip import Clip
from rig.study import decisions, erasure
from rig.study.records import CardContents
from rig.study.store import open_store
from rig.study.verify import verify
from tests.support import records, studies
from tests.support.commands import rig
from tests.support.running import read_rows


@pytest.fixture
def study(study, monkeypatch):
    monkeypatch.setenv("RIG_STUDY", str(study))
    return study


def label_all(study):
    rows = "".join(f"{take.name},I1,0,1\n" for take in open_study(study).takes())
    (table := study.with_name("labels.csv")).write_text(f"take,label,start,end\n{rows}")
    rig("labels", "import", table)


def has_sound(root, participant):
    return [Clip.open(path).has_audio for path in root.glob(f"sub-{participant}/**/*C1_video.*")] == [True]


def test_withdrawn_sound_leaves_the_study_and_its_backups(study, tmp_path):
    rig("backup", backup := tmp_path / "backup")
    assert "deleted for good" in rig("consent", "P002", "--grant", "record", expect=1).err
    assert has_sound(study, "P002") and has_sound(backup, "P002")
    assert f"Backups to update: {backup}" in rig("withdraw", "P002", "--scope", "audio").out
    assert not has_sound(study, "P002")
    assert list(rig("overview", "--json").json["backups_owed"].values()) == [["P002"]]
    rig("backup", backup, "--quick")
    assert not has_sound(backup, "P002")
    assert verify(study).problems == verify(backup).problems == []
    frame = open_study(study).takes("P002")[0].at(1.0).views["C1"]
    assert studies.time_shown(frame.image) == pytest.approx(frame.time_s, abs=0.001)


@pytest.mark.parametrize("kept_share", [1, 0.5])
@pytest.mark.parametrize("folder", ["incoming", ".rig/downloads"])
def test_a_download_that_a_kill_left_is_named_and_then_deleted(study, folder, kept_share):
    take = open_study(study).takes("P001")[0].manifest
    path = study / (take.incoming_folder if folder == "incoming" else folder) / "C1-MVI_0001.MOV"
    path.parent.mkdir(parents=True)
    path.write_bytes(records.tiny_clip()[: int(kept_share * len(records.tiny_clip()))])
    assert "may have sound without consent" in rig("verify", study, expect=1).out
    rig("withdraw", "P001", "--scope", "audio")
    assert not path.exists()


def test_training_data_leaves_out_by_default_whoever_does_not_allow_training(study, tmp_path):
    def exported(*options):
        rig("export", "clips", "--view", "C1", "--out", tmp_path / "clips", *options)
        return {row["participant"] for row in read_rows(tmp_path / "clips" / "clips.csv")}

    label_all(study)
    assert exported("--purpose", "study") == {"P001", "P002", "P003"}
    rig("report", "--no-video", "--out", tmp_path / "report")
    assert rig("withdraw", "P002", "--scope", "training").out == f"Exports to recall: {tmp_path / 'clips'}.\n"
    assert exported() == {"P001"}
    found = open_study(study)
    assert [len(clips) for clips in (ClipDataset(found), ClipDataset(found, found.takes()))] == [1, 1]
    assert len(ClipDataset(found, for_training=False)) == 3
    assert str(tmp_path / "report") in rig("withdraw", "P002", "--scope", "record").out


def test_a_hand_over_needs_a_purpose_which_may_be_several_scopes(study, tmp_path):
    export = ("export", "sessions", "--out", tmp_path / "out")
    assert "needs its purpose" in rig(*export, expect=2).err
    assert rig(*export, "--purpose", "Training, audio", "--json").json["left_out"] == ["P001", "P003"]
    assert open_study(tmp_path / "out").purpose == "audio,training"
    assert "was made with --purpose" in rig(*export, "--purpose", "training", expect=1).err


@pytest.mark.parametrize("damage", [lambda path: path.write_text("{"), lambda path: shutil.rmtree(path.parent)])
def test_erasure_reaches_the_cards_and_labels_of_a_take_whose_manifest_is_gone(study, damage):
    label_all(study)
    with open_store(study) as store:
        (take,) = store.takes_of("P001")
        save_listing(store, take, {take.streams[0].serial: CardContents(card_id="a", clips=[])})
    damage(study / take.folder / "manifest.json")
    receipt = rig("erase", "P001", "--confirm", "P001", "--json").json
    assert [(clip["camera"], clip["take_id"]) for clip in receipt["clips_on_cards"]] == [("C1", take.take_id)]
    assert receipt["completed_utc"] is None
    assert not (study / "labels" / take.take_id).exists()
    assert take.take_id not in (study / "checksums.log").read_text().replace(f"cards/{take.take_id}", "")
    assert verify(study).problems == []


@pytest.mark.parametrize("was_left_behind", [False, True])
def test_an_unreadable_recording_follows_its_take_into_erasure(study, tmp_path, was_left_behind):
    with open_store(study) as store:
        (take,) = store.takes_of("P001")
        unreadable = store.folder_of(take).with_name(take.unreadable_name("endo-00001.mkv"))
        unreadable.write_bytes(b"footage")
        rig("backup", tmp_path / "backup")
        decisions.move(store, take, store.participant("P002"), store.protocol.trial("incision", 2), "Theirs.", "tester")
        assert not unreadable.exists()
        if was_left_behind:  # As 0.2.1 did.
            next(study.rglob("unreadable-*")).rename(unreadable)
        erasure.erase(store, store.participant("P002"), "P002", "tester")
    rig("backup", tmp_path / "backup")
    assert list(tmp_path.rglob("unreadable-*")) == []


def test_takes_keep_their_order_when_the_wall_clock_steps_back(store, monkeypatch):
    records.seat(store)
    takes = []
    for clips in (["old"], ["old", "first"], ["old", "first", "second"]):
        takes.append(decisions.accept(store, records.record(store), None, "tester"))
        save_listing(store, takes[-1], {"0123": CardContents(card_id="a", clips=clips)})
        monkeypatch.setattr("rig.capture.take.planning.now_utc", lambda: takes[-1].date - timedelta(seconds=30))
    assert store.takes_of("P001") == takes
    later = [listings_around(store, take.take_id, "0123").after for take in takes]
    assert [listing and listing.clips[-1] for listing in later] == ["first", "second", None]


@pytest.mark.parametrize("is_accepted", [True, False])
def test_a_moved_take_takes_an_accepted_ones_place_only_for_a_reason(store, is_accepted):
    person = records.seat(store)
    good, other = decisions.accept(store, records.record(store), None, "tester"), records.record(store)
    other = decisions.accept(store, other, None, "tester") if is_accepted else other
    moved = decisions.move(store, other, person, store.protocol.trial(good.task, good.run), "Wrong trial.", "tester")
    with pytest.raises(RefusedError, match="Take 1 of this trial is accepted"):
        decisions.accept(store, moved, None, "tester")
    decisions.accept(store, moved, "It is the better one.", "tester")
    repeat = decisions.accept(store, records.record(store, good.task, good.run), None, "tester")
    assert [take for take in store.takes.values() if take.status == "accepted"] == [repeat]


def test_a_consent_record_or_a_mask_that_was_put_back_lets_nothing_out(study, tmp_path):
    export = ("export", "aligned", "--purpose", "training", "--view", "C1", "--out", tmp_path / "out")
    rig("mask", "C1", "--cover", "0,0,8,8")
    earlier = {name: (study / name).read_bytes() for name in ("consent/P001.json", "masks.json")}
    rig("withdraw", "P001", "--scope", "training")
    rig("mask", "C1", "--cover", "8,8,8,8")
    (study / "consent/P001.json").write_bytes(earlier["consent/P001.json"])
    assert rig(*export, "--json", expect=1).json["left_out"] == ["P001", "P003"]
    rig("withdraw", "P001", "--scope", "audio", expect=1)
    (study / "masks.json").write_bytes(earlier["masks.json"])
    assert "masks.json: an earlier version" in rig(*export, expect=2).err


def test_a_shortened_audit_log_stays_known_and_hides_no_erasure(study, tmp_path):
    rig("backup", tmp_path / "backup")
    (study / "audit.jsonl").write_bytes(b"")
    rig("erase", "P001", "--confirm", "P001")
    assert "audit.jsonl: changed" in rig("verify", study, expect=1).out
    assert list(rig("overview", "--json").json["backups_owed"].values()) == [["P001"]]


@pytest.mark.parametrize("is_backup_damaged", [False, True])
def test_erasure_reaches_what_a_backup_has_from_before_a_move(study, tmp_path, is_backup_damaged):
    folder = open_study(study).takes("P001")[0].manifest.folder
    rig("take", "reject", folder, "--reason", "secret words")
    rig("backup", backup := tmp_path / "backup")
    if is_backup_damaged:
        (backup / folder / "manifest.json").write_bytes(b"")
    rig("take", "move", folder, "--participant", "P003", "--run", 2, "--reason", "Theirs.")
    rig("erase", "P003", "--confirm", "P003")
    rig("backup", backup)
    assert not (backup / folder).exists() and verify(backup).problems == []
    assert not any(b"secret" in path.read_bytes() for path in backup.rglob("*.json*"))
