import compileall
import gc
import os
import shutil
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from rig.study.store import open_store
from tests.support import browsers, studies
from tests.support.records import NO_SYNC
from tests.support.running import SAMPLES, new_study

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=20_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# The longest first, so that no core idles at the end.
LONGEST = (
    "counterparts/",
    "test_demo",
    "tui/",
    "web/",
    "test_selftest",
    "sync/test_engine",
    "capture/",
    "test_verdicts",
    "cli/",
    "daemon/",
    "devices/",
    "test_docs",
)


def pytest_configure(config):
    """Some two hundred processes import the source, and not every environment lets them keep its bytecode."""
    if not hasattr(config, "workerinput"):
        for package in ("rig", "calibration"):
            compileall.compile_dir(config.rootpath / package, quiet=1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*(name in item.nodeid for name in LONGEST), True].index(True))
    for item in items:
        if "shared_rig" in item.fixturenames or item.path.name == "test_demo.py":  # Too slow to set up twice.
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(autouse=True)
def _no_frozen_objects(monkeypatch):
    """The CLI and the TUI freeze the collector, which would outlast their test."""
    monkeypatch.setattr(gc, "freeze", lambda: None)


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in ("RIG_STUDY", "RIG_CONFIG", "RIG_OPERATOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def samples():
    """Third-party and rendered samples, which are kept beside the checkout and not in it."""
    if not SAMPLES.is_dir():
        pytest.skip("the samples in ../shared/data are absent")
    return SAMPLES


@pytest.fixture(scope="session")
def needs_tool():
    def check(tool, package):
        if not (shutil.which(tool) or Path(tool).exists()):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {package}")

    return check


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request, needs_tool):
    needs_tool(*browsers.DRIVERS[request.param])
    with browsers.open_browser(request.param) as browser:
        yield browser


@pytest.fixture
def store(tmp_path):
    with open_store(new_study(tmp_path / "étude 1", edit=NO_SYNC)) as store:
        yield store


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    """Three experts with a take each. Only the first two allow training."""
    root = new_study(tmp_path_factory.mktemp("export") / "study")
    with open_store(root) as store:
        for grant in (["record", "training"], ["record", "training", "audio"], ["record"]):
            studies.seat(store, grant=grant)
            studies.film(store, has_sound="audio" in grant)
    return root


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: tmp_path / "state")


@pytest.fixture
def study(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "étude 1")
