"""What the server gives out, and to whom."""

import json
from urllib.parse import urlsplit

import cv2
import numpy as np

from rig.dataset import open_study
from rig.dataset.labels import versions_of
from rig.study.disk import sha256_of
from tests.support.browsers import fetch, serving
from tests.support.commands import rig
from tests.support.studies import PATIENT_TEXT


def instant(address, take_id, frame=10):
    status, body = fetch(f"{address}api/instant", {"take": take_id, "frame": frame, "fps": 25, "widths_px": [999] * 3})
    header, _, jpegs = body.partition(b"\n")
    last = json.loads(header).get("lengths", [0])[-1]
    return status, cv2.imdecode(np.frombuffer(jpegs[-last:], np.uint8), cv2.IMREAD_GRAYSCALE) if last else None


def test_only_a_page_of_this_server_that_knows_the_secret_is_served(pristine):
    before = {path: sha256_of(path) for path in pristine.rglob("*") if path.is_file()}
    with serving(pristine) as address:
        own = urlsplit(address)
        assert own.hostname == "127.0.0.1"
        assert fetch(f"{address}api/takes", {}, Origin=f"http://{own.netloc}")[0] == 200
        for path, headers in [
            (f"http://{own.netloc}/", {}),
            (f"http://{own.netloc}/static/take.js", {}),
            (f"{address[:-2]}/", {}),
            (address, {"Host": f"rebound.example:{own.port}"}),
            (address, {"Origin": "http://other.example"}),
            (address, {"Origin": "http://127.0.0.1:1"}),
        ]:
            assert fetch(path, **headers)[0] == 403
        assert fetch(f"{address}static/%2e%2e/app.py")[0] == 404
        assert fetch(f"{address}api/bench", {"name": "erase"})[0] == 400
        assert instant(address, open_study(pristine).takes()[0].manifest.take_id)[0] == 200
    assert {path: sha256_of(path) for path in pristine.rglob("*") if path.is_file()} == before


def test_a_mask_a_withdrawal_and_an_erasure_apply_at_once(study):
    first, second, _ = (take.manifest.take_id for take in open_study(study).takes())
    with serving(study) as address:
        assert instant(address, first)[1][:28, :38].min() > 150
        rig("mask", "endo", "--cover", ",".join(map(str, PATIENT_TEXT)), "--study", study)
        assert instant(address, first)[1][:28, :38].max() < 20
        rig("withdraw", "P001", "--scope", "record", "--study", study)
        assert (instant(address, first)[0], instant(address, second)[0]) == (400, 200)
        rig("erase", "P002", "--confirm", "P002", "--study", study, expect=None)
        assert instant(address, second)[0] == 400
        assert [take["participant"] for take in json.loads(fetch(f"{address}api/takes", {})[1])["takes"]] == ["P003"]


def test_labels_are_checked_and_a_repeated_save_is_kept_once(study):
    take_id = open_study(study).takes()[0].manifest.take_id
    cut = {"tier": "gesture", "label": "I4", "start_s": 1, "end_s": 2}
    edit = {"take": take_id, "rater": "ab", "is_review": False, "is_finished": False, "base_version": 0}
    with serving(study) as address:
        for change, status, words in [
            ({"intervals": [cut | {"label": "I9"}]}, 400, "no label"),
            ({"intervals": [cut, cut | {"label": "I1", "start_s": 1.5}]}, 400, "cannot overlap"),
            ({"intervals": [cut], "rater": "../x"}, 400, "no rater's name"),
            ({"intervals": [cut]}, 200, '"version":1'),
            ({"intervals": [cut]}, 200, '"version":1'),
            ({"intervals": []}, 409, "another tab"),
        ]:
            reply = fetch(f"{address}api/labels", edit | change)
            assert (reply[0], words in reply[1].decode()) == (status, True)
        blind = fetch(f"{address}api/take", {"take": take_id, "rater": "cd", "is_blind": True})[1].decode()
    assert not any(word in blind for word in ("P001", "expert", '"ab"', "intervals"))
    assert versions_of(study, take_id, "ab") == [1]


def test_a_missing_video_is_named_and_the_other_views_are_shown(study):
    take = open_study(study).takes()[0]
    take.views["C1"].segments[0].video.unlink()
    with serving(study) as address:
        assert "missing" in fetch(f"{address}api/take", {"take": take.name})[1].decode()
        status, endoscope = instant(address, take.name)
    assert (status, endoscope.shape) == (200, (120, 160))
