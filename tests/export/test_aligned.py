import json
import subprocess
from dataclasses import replace

import av
import bagit
import numpy as np
import pytest
from distributed import LocalCluster

from calibration.cameras import project
from calibration.formats import exports, read_cameras
from rig.dataset import open_study
from rig.media.clip import Clip
from rig.study.calibrations import keep_calibration
from rig.study.records import CalibratedView
from rig.study.store import open_store
from tests.support import studies
from tests.support.board_footage import as_cameras, true_views
from tests.support.commands import rig
from tests.support.running import read_rows
from tests.support.studies import PATIENT_TEXT, Filming, times_shown


def export(study, *options, out="out", **expectation):
    return rig("export", "aligned", "--study", study, "--out", study.parent / out, *options, **expectation)


def videos(study, pattern="*"):
    return sorted((study.parent / "out").glob(f"{pattern}/*_video.mp4"))


def test_frame_n_shows_the_same_instant_in_all_views_from_cue_to_stop(study):
    export(study, "--participant", "P001", "--mosaic")
    assert len(videos(study)) == 3
    for video, source_fps in zip(videos(study), (29.97, 50, 25), strict=True):
        rows = read_rows(video.with_name(video.name.replace("video.mp4", "frames.csv")))
        residuals_s = np.array([float(row["residual_s"]) for row in rows])
        assert times_shown(video) == pytest.approx(np.arange(75) / 25 + residuals_s, abs=0.0011)
        assert np.abs(residuals_s).max() <= 0.5 / source_fps + 1e-6
        with av.open(video) as container:
            (stream,) = container.streams
            assert (stream.cctx.name, stream.average_rate, stream.cctx.color_range) == ("h264", 25, 1)
    for full_range_source in (videos(study)[0], videos(study)[2]):
        assert Clip.open(full_range_source).picture(3).planes()[0][10, [100, 140]] == pytest.approx([16, 235], abs=2)
    mosaic = Clip.open(next((study.parent / "out").glob("*/*_mosaic.mp4"))).picture(50).planes()[0]
    tiles = mosaic[:120, :160], mosaic[:120, 160:], mosaic[120:, :160]
    assert [studies.time_shown(tile) for tile in tiles] == pytest.approx([2, 2, 2], abs=0.021)
    assert subprocess.run(["sha256sum", "-c", "--quiet", "SHA256SUMS"], cwd=study.parent / "out").returncode == 0


def test_consent_decides_who_is_in_and_a_withdrawal_empties_the_export_of_them(study):
    assert "P003" in export(study, "--purpose", "training", "--view", "C1").err
    (study.parent / "out" / "my notes.txt").write_text("mine")
    assert len(videos(study)) == 2
    assert "P003" not in (study.parent / "out" / "README.md").read_text()
    rig("withdraw", "P002", "--scope", "training", "--study", study)
    assert export(study, "--purpose", "training", "--view", "C1", "--json").json["removed"] == 2
    assert not list((study.parent / "out").glob("*P002*"))
    assert rig("verify", study.parent / "out", expect=1).out.count("my notes.txt: extra file") == 1
    first, second = map(json.loads, (study / "exports.jsonl").read_text().splitlines())
    assert (first["participants"], second["participants"], first["purpose"]) == (["P001", "P002"], ["P001"], "training")
    assert rig("erase", "P002", "--study", study, "--json").json["exports_to_recall"] == [str(study.parent / "out")]
    assert "nothing to export" in export(study, "--purpose", "public", out="none", expect=1).err


def test_it_resumes_skips_what_is_up_to_date_and_never_exports_a_damaged_source(study):
    source = next(study.glob("sub-P002/*/*/*C1_video.mov"))
    original = source.read_bytes()
    source.write_bytes(original[:5000] + b"?" + original[5001:])
    assert "changed since it was saved" in export(study, "--view", "C1", expect=1).err
    (study.parent / "out" / "SHA256SUMS").unlink()
    assert "unfinished" in rig("verify", study.parent / "out", expect=1).out
    source.write_bytes(original)
    # That take's video and table, and the four documents that list it.
    assert export(study, "--view", "C1", "--json").json["written"] == 6
    videos(study)[0].write_bytes(b"torn")
    assert export(study, "--view", "C1", "--json").json["written"] == 1
    assert export(study, "--view", "C1", "--json").json["written"] == 0
    rig("verify", study.parent / "out")
    assert "overlaps the study" in rig("export", "aligned", "--study", study, "--out", source.parent, expect=2).err
    assert (
        "another kind"
        in rig(
            "export", "sessions", "--purpose", "study", "--study", study, "--out", study.parent / "out", expect=1
        ).err
    )
    (study.parent / "busy" / "thesis").mkdir(parents=True)
    assert "not empty" in export(study, out="busy", expect=1).err


def test_masks_and_crops_reach_the_pictures_and_the_calibration(study):
    camera = as_cameras(true_views())[0].cropped((0, 0, 640, 480), (160, 120))
    facts = {"board": "chess:9x6:25", "has_origin": False, "held_out_px": 0.2, "held_out_mm": 0.2, "warnings": []}
    with open_store(study) as store:
        views = [CalibratedView(name="C1", width=160, height=120, focal_px=camera.lens[0])]
        record = keep_calibration(
            store, {"calibration.toml": exports([camera], {})["calibration.toml"].encode()}, "x", views=views, **facts
        )
        troubled = [Filming("C2", verdict="rough"), Filming("C3", verdict="fail")]
        studies.film(store, views=[*studies.VIEWS, *troubled], calibration_id=record.id)
    export(study, "--run", 2)
    rig(
        "mask",
        "endo",
        "--cover",
        ",".join(map(str, PATIENT_TEXT)),
        "--study",
        study,
        "--preview",
        study.parent / "p.png",
    )
    rig("mask", "c1", "--crop", "40,30,120,90", "--study", study)
    said = export(study, "--run", 2, "--mosaic").err
    assert "C2 of" in said and "its sync failed" in said
    cropped, _, covered = map(Clip.open, videos(study))
    assert (cropped.width, cropped.height, covered.width) == (120, 90, 160)
    assert covered.picture(9).rgb()[:28, :38].max() < 8
    assert open_study(study).takes()[0].at(0).views["endo"].image[:30, :40].max() == 0
    assert open_study(study, masks=False).takes()[0].at(0).views["endo"].image[:28, :38].min() > 150
    point_mm = np.array([[10.0, 20, 400]])
    (exported,) = read_cameras(videos(study)[0].with_name("calibration.toml"))
    assert project([exported], point_mm) == pytest.approx(project([camera], point_mm) - [40, 30])
    assert replace(exported, name="").size == (120, 90)
    assert "not within 160x120" in rig("mask", "C1", "--cover", "150,0,20,20", "--study", study, expect=2).err


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_makes_the_same_files_and_a_bag_is_valid(study):
    export(study, "--view", "C1")
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        export(study, "--view", "C1", "--bagit", "--scheduler", cluster.scheduler_address, out="bag")
        assert any(cluster.scheduler.task_prefixes)
    bagit.Bag(str(study.parent / "bag")).validate()
    rig("verify", study.parent / "bag")
    for video in videos(study):
        assert (
            times_shown(study.parent / "bag" / "data" / video.parent.name / video.name).tolist()
            == times_shown(video).tolist()
        )
