import pytest

from rig.study.base import now_utc
from rig.study.records import CalibratedView, CalibrationRecord
from rig.study.store import open_store
from tests.support import studies
from tests.support.running import new_study


@pytest.mark.parametrize(("width", "named"), [(160, "cal1"), (320, None)])
def test_a_take_names_a_calibration_only_for_the_same_picture_size(tmp_path, width, named):
    view = CalibratedView(name="C1", width=width, height=120, focal_px=130)
    figures = {"held_out_px": 0.1, "held_out_mm": 0.1, "warnings": [], "files": {}}
    record = CalibrationRecord(id="cal1", created_utc=now_utc(), board="any", has_origin=True, views=[view], **figures)
    with open_store(new_study(tmp_path / "study")) as store:
        store.commit(record)
        studies.seat(store)
        take = studies.film(store, 1, [studies.Filming("C1")], accept=False, calibration_id="cal1")
    assert (take.calibration_id, "calibrate anew" in str(take.complaints)) == (named, not named)
