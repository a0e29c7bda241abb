import shutil

import pytest

from rig.errors import RigError
from rig.media.clip import Clip
from rig.study.disk import sha256_of
from tests.support.fixtures import rig_fixtures
from tests.support.running import stream_of, wait_for

shared_rig, rig = rig_fixtures("--cameras", 3, "--no-endoscope", edit={"audio = false ": "audio = true "})


def test_only_our_own_clips_are_cleared_and_only_after_a_matching_second_read(rig):
    strangers = {name: rig.card(name) for name in ("C1", "C2", "C3")}
    rig.fault("C2", "corrupt-transfer")
    take = rig.record()
    rig.fault("C2", "corrupt-transfer", False)
    ours = stream_of(take, "C3")
    good_copy = (rig.study / take.folder / ours.file).read_bytes()
    (rig.study / take.folder / ours.file).write_bytes(good_copy[:-1])

    with pytest.raises(RigError, match=r"damaged in transfer.*damaged or missing"):
        rig.job("clear-cards", without_backup=True)
    assert rig.card("C1") == strangers["C1"]
    assert [len(rig.card(name)) for name in ("C2", "C3")] == [2, 2]
    rig.job("collect")
    again = stream_of(rig.take(), "C2b")
    assert again.card.received_sha256 == sha256_of(rig.simulator_folder / "cards/C2/DCIM" / again.card.path)
    assert "Use C2b" in rig.take().complaints[0]
    (rig.study / take.folder / ours.file).write_bytes(good_copy)

    # Deleting in record mode would have crashed the camera by now.
    rig.call("reject", reason="Again.")
    assert rig.record().complaints == []


def test_clips_can_be_collected_later_and_sound_needs_consent(rig):
    rig.call("consent", participant=rig.participant, grant=["record", "audio"])
    rig.job("start-take")
    first = rig.stop(collect_later=True)
    assert first.status == "uncollected"
    rig.call("consent", participant=rig.participant, grant=["record", "audio"])
    rig.call("withdraw", participant=rig.participant, scopes=["audio"])
    second = rig.record()
    assert (second.run, second.streams[0].audio) == (2, False)
    assert not Clip.open(rig.study / second.folder / second.streams[0].file).has_audio
    assert second.streams[0].sha256 != second.streams[0].card.received_sha256

    rig.call("consent", participant=rig.participant, grant=["record", "audio"])
    rig.job("collect")
    first = rig.take(first.take_id)
    assert first.complaints == []
    for stream in first.streams:
        original = rig.simulator_folder / "cards" / stream.name / "DCIM" / stream.card.path
        assert stream.audio
        assert stream.sha256 == stream.card.received_sha256 == sha256_of(original)


def test_erasure_reaches_the_cards_and_waits_for_one_that_is_away(rig, tmp_path):
    before = {name: rig.card(name) for name in ("C1", "C2", "C3")}
    rig.job("start-take")
    rig.fault("C3", "off")
    take = rig.stop()
    kept = tmp_path / stream_of(take, "C1").card.path
    kept.parent.mkdir()
    shutil.copy(rig.simulator_folder / "cards/C1/DCIM" / stream_of(take, "C1").card.path, kept)

    def erasure():
        return rig.call("participant", participant=rig.participant)["erasure"]

    rig.call("erase", participant=rig.participant, confirm=rig.participant)
    wait_for(lambda: [clip["camera"] for clip in erasure()["clips_on_cards"]] == ["C3"])
    assert erasure()["completed_utc"] is None
    refused = rig.cli("import", kept)
    assert (refused.returncode, "erased" in refused.stdout) == (1, True)

    rig.fault("C3", "off", False)
    wait_for(lambda: erasure()["completed_utc"])
    assert {name: rig.card(name) for name in before} == before
    assert [path.name for path in (rig.study / f"sub-{rig.participant}").iterdir()] == ["participant.json"]


def test_another_card_is_never_taken_for_the_takes(rig):
    card, stranger = rig.simulator_folder / "cards" / "C1", rig.card("C1")[0]
    rig.job("start-take")
    rig.fault("C1", "off")
    rig.fault("C2", "short-transfer")  # A clip that can never be fetched must not keep the daemon busy.
    rig.stop()
    shutil.copytree(card, card.with_name("other"), ignore=shutil.ignore_patterns("RIG"))
    card.rename(card.with_name("ours"))
    card.with_name("other").rename(card)
    on_other_card = rig.card("C1")
    rig.fault("C1", "off", False)
    wait_for(lambda: "another card" in (stream_of(rig.take(), "C1").problem or ""))

    def waiting_for():
        rig.settle()
        erasure = rig.call("participant", participant=rig.participant)["erasure"]
        return [clip["camera"] for clip in erasure["clips_on_cards"]]

    rig.call("erase", participant=rig.participant, confirm=rig.participant)
    assert (waiting_for(), rig.card("C1")) == (["C1"], on_other_card)
    rig.fault("C1", "off")
    shutil.rmtree(card)
    card.with_name("ours").rename(card)
    shutil.copy(stranger, stranger.with_name("MVI_0000.MOV"))  # Filmed by hand: which of the two is theirs?
    rig.until(lambda now: now["devices"][0]["state"] == "away")
    rig.fault("C1", "off", False)
    assert (waiting_for(), len(rig.card("C1"))) == (["C1"], len(on_other_card) + 1)
    assert rig.cli("cards", "forget", "c1").returncode == 0
    assert waiting_for() == []


def test_clips_wait_for_a_backup_and_one_that_is_damaged_alike_in_every_read_stays(rig, tmp_path):
    rig.cli("cards", "clear", "--without-backup")
    before = {name: rig.card(name) for name in ("C1", "C2")}
    rig.job("start-take")
    rig.stop(collect_later=True)
    (clip,) = set(rig.card("C2")) - set(before["C2"])
    data = clip.read_bytes()
    clip.write_bytes(data[: len(data) // 2] + b"\xff" * 64 + data[len(data) // 2 + 64 :])
    rig.job("collect")
    rig.call("accept", reason="Whatever sync made of it.")
    assert "no backup holds them: 3" in rig.cli("cards", "clear").stderr
    rig.cli("backup", tmp_path / "backup")
    assert "pictures are damaged" in rig.cli("cards", "clear").stderr
    assert (rig.card("C1"), clip.exists(), rig.take().flagged) == (before["C1"], True, True)
