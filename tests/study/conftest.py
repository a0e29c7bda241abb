import pytest

from rig.study.store import open_store
from tests.support.records import NO_SYNC
from tests.support.running import new_study


@pytest.fixture
def store(tmp_path):
    with open_store(new_study(tmp_path / "étude 1", edit=NO_SYNC)) as store:
        yield store
