"""A camera's password is in the rig file, and nowhere else."""

import socket
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.errors import RigError
from rig.passwords import without_passwords
from tests.support.running import RunningRig, end, new_study

SECRET = "hunter2"


@given(st.text("ab@:/?#&= '\"%[]", max_size=4), st.text("ab@:/?#&=%[]", max_size=4))
@pytest.mark.parametrize("url", ["rtsp://lab:{}@camera/main", "http://camera:81/video?user=lab&pwd={}"])
def test_no_part_of_a_password_is_left_whatever_it_holds(url, before, after):
    before = before if url.startswith("rtsp") else after
    assert SECRET not in without_passwords(f"cannot open '{url.format(f'{SECRET}{before}{SECRET}{after}{SECRET}')}'")


def test_what_helps_to_find_the_camera_stays():
    assert without_passwords("at rtsp://lab:x@camera:554/main now") == "at rtsp://***@camera:554/main now"


def test_a_camera_that_cannot_be_reached_leaks_nothing(tmp_path):
    rig = RunningRig(study := new_study(tmp_path / "study", "laparoscopy"), study)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"rtsp://lab:{SECRET}@127.0.0.1:{refusing.getsockname()[1]}/main?token={SECRET}"
        (study / "rig.toml").write_text(f'simulated = true\n[endoscope]\nsource = "{url}"\n')
        rig.start_daemon()
        try:
            rig.seat("patient")
            with pytest.raises(RigError, match="refuses the connection") as failure:
                rig.job("start-take")
            said = [str(failure.value), *(str(rig.cli(command)) for command in ("status", "preflight"))]
        finally:
            rig.client.close()
            end(rig.daemon)
        said += [str(rig.cli("doctor", "--bundle", "--out", tmp_path / "bundle.zip"))]
    assert rig.cli("backup", tmp_path / "backup").returncode == 0
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        said += [bundle.read(name).decode() for name in bundle.namelist()]
    assert SECRET not in "".join(said)
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == [study / "rig.toml"]
    assert "127.0.0.1" in (tmp_path / "backup" / "rig.toml").read_text()
