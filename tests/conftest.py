import os
import shutil
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=20_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in ("RIG_STUDY", "RIG_CONFIG", "RIG_OPERATOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def samples():
    """Third-party and rendered samples, which are kept beside the checkout and not in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the samples in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def needs_tool():
    def check(tool, package):
        if not (shutil.which(tool) or Path(tool).exists()):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs Debian's {package}")

    return check
