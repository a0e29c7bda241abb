"""Importing the cards of cameras that were started by hand."""

import asyncio
from contextlib import closing

import av
import numpy as np
import pytest

from rig.capture.offload.import_card import import_card
from rig.capture.states import Tally
from rig.capture.workers import Workers
from rig.daemon.overviews import study_view
from rig.study import consent, erasure
from rig.study.store import open_store
from rig.study.verify import verify
from tests.support import cards, studies
from tests.support.running import new_study

HEVC = {"codec": "libx265", "options": {"preset": "ultrafast", "crf": "16", "g": "30", "x265-params": "log-level=0"}}


@pytest.fixture
def store(tmp_path):
    with open_store(new_study(tmp_path / "study")) as store:
        studies.seat(store)
        yield store
    assert verify(tmp_path / "study").problems == []


def run_import(store, source, camera=None):
    with closing(Workers()) as workers:
        results = asyncio.run(import_card(store, workers, [source], camera, "tester", Tally()))
    return [result.outcome for result in results]


def assert_is_whole_and_true(store, take, view="gopro"):
    take = store.takes[take.take_id]
    (stream,) = (stream for stream in take.streams if stream.view == view)
    assert (stream.sync.verdict, take.flagged) == ("pass", False), stream.complaint
    measured_s, shown_s = cards.measured_and_shown_s(store.root, take, stream)
    assert np.abs(measured_s - shown_s).max() < 0.0015  # The pictures show whole milliseconds.
    assert take.started_s - 1.01 < cards.ORIGIN_S + shown_s[0] < take.cue_s - 1.5
    assert take.stop_s + 1.5 < cards.ORIGIN_S + shown_s[-1] < take.stop_s + 4
    video = store.folder_of(take) / stream.file
    with av.open(str(video)) as file:
        assert (len(file.streams), "location" in file.metadata) == (1, False)
    assert b"bframes=3" not in video.read_bytes() and b"x265 (build" not in video.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "filming"),
    [
        (["GX010078.MP4", "GX020078.MP4", "GX030078.MP4", "GX040078.MP4"], {}),
        (["IMG_9.MOV", "IMG_10.MOV", "IMG_11.MOV", "IMG_12.MOV"], HEVC),
        (["00000.MTS", "00001.MTS", "00002.MTS", "00003.MTS"], {"fps": 50}),
        (
            ["GOPR0078.MP4", "GP010078.MP4", "GP020078.MP4", "GP030078.MP4"],
            {"options": cards.X264 | {"g": "600", "sc_threshold": "0"}},
        ),
    ],
    ids=["gopro", "phone", "camcorder", "rare keyframes"],
)
def test_a_camera_that_ran_all_session_gives_each_take_its_own_stretch(store, tmp_path, names, filming):
    takes = [cards.awaited_take(store, at_s, seconds=seconds) for at_s, seconds in ((0, 2), (14, 5), (33, 2))]
    assert study_view(store).cards_owed == {"gopro": 3}
    folder = tmp_path / "card" / "DCIM" / "100"
    # The second take runs through three files, and the last file begins inside the third take's opening burst.
    cards.film(store, [folder / name for name in names], -6.3, [18.5, 20.5, 35.1, 47], **filming)
    (folder / "GL010078.LRV").write_bytes(b"a preview")
    assert run_import(store, tmp_path / "card") == ["imported"] * 4
    for take in takes:
        assert_is_whole_and_true(store, take)
    assert study_view(store).cards_owed == {}
    assert run_import(store, tmp_path / "card") == ["already saved"] * 4


@pytest.mark.slow
def test_two_cameras_that_were_restarted_for_each_take_have_the_same_file_names(store, tmp_path):
    takes = [cards.awaited_take(store, at_s, ("left", "right")) for at_s in (0, 20)]
    for folder, fps in (("a", 30), ("cards/Right", 25)):
        for number, (start_s, end_s) in enumerate([(-2.2, 10.4), (12, 16), (18.9, 31)], start=1):
            cards.film(store, [tmp_path / folder / f"GX01000{number}.MP4"], start_s + 1 / fps, [end_s], fps)
    assert run_import(store, tmp_path / "a") == ["refused", "no match", "refused"]
    assert run_import(store, tmp_path / "a", "LEFT") == ["imported", "no match", "imported"]
    assert run_import(store, tmp_path / "a") == ["already saved", "no match", "already saved"]
    assert run_import(store, tmp_path / "cards") == ["imported", "no match", "imported"]
    for take in takes:
        assert [stream.rate for stream in store.takes[take.take_id].streams] == ["30/1", "25/1"]
        assert_is_whole_and_true(store, take, "left")
        assert_is_whole_and_true(store, take, "right")


def test_a_camera_that_was_restarted_in_mid_take_gives_two_streams_and_flags_the_take(store, tmp_path):
    take = cards.awaited_take(store, 0, seconds=6)
    cards.film(store, [tmp_path / "card" / "IMG_1.MOV"], -1, [5])
    cards.film(store, [tmp_path / "card" / "IMG_2.MOV"], 7.77, [15])
    run_import(store, tmp_path / "card")
    take = store.takes[take.take_id]
    assert [(one.name, one.continues, one.sync.verdict) for one in take.streams] == [
        ("gopro", None, "coarse"),
        ("gopro2", "gopro", "coarse"),
    ]
    assert take.flagged
    for stream in take.streams:
        assert np.abs(np.subtract(*cards.measured_and_shown_s(store.root, take, stream))).max() < 0.002


def test_a_hidden_burst_does_not_cost_the_chapter_that_it_is_in(store, tmp_path):
    take = cards.awaited_take(store, 0, seconds=6)
    cards.film(store, [tmp_path / "card" / f"GH0{number}0001.MP4" for number in (1, 2)], -1, [6, 15], hidden_s=(8, 15))
    assert run_import(store, tmp_path / "card") == ["imported"] * 2
    take = store.takes[take.take_id]
    assert "Closing burst hidden" in take.complaints[0]
    assert cards.measured_and_shown_s(store.root, take, take.streams[0])[1][-1] > take.stop_s - cards.ORIGIN_S


def test_nothing_is_kept_of_someone_who_withdrew_or_was_erased(store, tmp_path):
    takes = [cards.awaited_take(store, 0)]
    for at_s in (12, 24):
        studies.seat(store)
        takes.append(cards.awaited_take(store, at_s))
    cards.film(store, [tmp_path / "card" / "GX010001.MP4"], -1, [35])
    consent.withdraw_scopes(store, store.participant("P001"), ["record"], "tester")
    receipt = erasure.erase(store, store.participant("P002"), "P002", "tester")
    assert (receipt.completed_utc, "rig cards forget gopro" in receipt.summary(True)) == (None, True)
    assert run_import(store, tmp_path / "card") == ["imported"]
    assert [path.parts[-4] for path in store.root.rglob("*.mp4")] == ["sub-P003"]

    erasure.forget_cards(store, "gopro", "tester")
    assert store.erasures["P002"].completed_utc
    assert (store.takes[takes[0].take_id].flagged, study_view(store).cards_owed) == (True, {})
