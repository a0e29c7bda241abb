import shutil

import pytest

from rig.study.store import open_store
from tests.support import studies
from tests.support.running import new_study


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    """Three experts with a take each. Only the first two allow training."""
    root = new_study(tmp_path_factory.mktemp("export") / "study")
    with open_store(root) as store:
        for grant in (["record", "training"], ["record", "training", "audio"], ["record"]):
            studies.seat(store, grant=grant)
            studies.film(store)
    return root


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: tmp_path / "state")


@pytest.fixture
def study(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "étude 1")
