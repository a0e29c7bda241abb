"""One running rig per test file, with a new participant for each test."""

import pytest

from rig.study.verify import verify
from tests.support.running import running_rig


def rig_fixtures(*simulator_options, **options):
    @pytest.fixture(scope="module")
    def shared_rig(tmp_path_factory):
        with running_rig(tmp_path_factory.mktemp("rig é"), *simulator_options, **options) as rig:
            yield rig

    @pytest.fixture
    def rig(shared_rig):
        shared_rig.settle()
        shared_rig.participant = shared_rig.seat()
        yield shared_rig
        shared_rig.mend_all()
        if shared_rig.until(lambda now: now["phase"] in ("idle", "recording"))["phase"] == "recording":
            shared_rig.stop()
        shared_rig.settle()
        assert verify(shared_rig.study / f"sub-{shared_rig.participant}").problems == []

    return shared_rig, rig
