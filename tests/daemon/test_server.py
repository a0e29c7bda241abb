import json
import socket
import stat
import zipfile
from pathlib import Path

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from rig.cli.children import _start
from rig.daemon.access import Address, address_file
from rig.daemon.client import Client
from rig.errors import NoDaemonError, RefusedError, StaleError
from tests.support.fixtures import rig_fixtures
from tests.support.running import end, new_study, rig_command

shared_rig, rig = rig_fixtures("--cameras", 1, "--no-endoscope")


@pytest.fixture
def raw(rig):
    """Sends bytes as they are, and gives the reply or None."""
    address = Address.load(address_file(rig.study))
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger = 0
        dealer.connect(address.endpoint)

        def send(message, patience_ms=5000):
            if isinstance(message, dict):
                envelope = {
                    "id": "x",
                    "secret": address.secret,
                    "operator": "tester",
                    "step": rig.client.status()["step"],
                }
                message = json.dumps(envelope | message).encode()
            dealer.send(message)
            return json.loads(dealer.recv()) if dealer.poll(patience_ms) else None

        yield send


def test_a_repeated_request_fires_once_and_a_stale_one_never(rig, raw):
    request = {"id": "once", "command": {"name": "enrol", "group": "trainee"}}
    assert raw(request)["result"]["id"] == raw(request)["result"]["id"]
    step = rig.client.status()["step"]
    rig.call("confirm", step="privacy")
    with pytest.raises(StaleError):
        rig.client.call("start-take", step)
    assert raw(request | {"id": "other", "step": "an earlier daemon-3"})["error"]["kind"] == "StaleError"
    assert rig.client.status()["phase"] == "idle"


def test_a_take_needs_consent(rig):
    rig.call("withdraw", participant=rig.participant, scopes=["record"])
    with pytest.raises(RefusedError, match="has not agreed"):
        rig.job("start-take")


def test_only_its_own_user_gets_in(rig, raw):
    address = Address.load(address_file(rig.study))
    assert stat.S_IMODE(Path(address.endpoint.removeprefix("ipc://")).parent.stat().st_mode) == 0o700
    assert stat.S_IMODE(address_file(rig.study).stat().st_mode) == 0o600
    assert "does not know" in raw({"secret": "é", "command": {"name": "status"}})["error"]["message"]


def test_malformed_and_oversized_requests_are_refused_and_the_daemon_lives(rig, raw):
    values = st.recursive(
        st.none() | st.integers() | st.text(max_size=9) | st.just("P001"), lambda inner: st.lists(inner, max_size=2)
    )
    names = st.sampled_from(
        ["participant", "take", "views", "move", "mark", "confirm", "override", "accept", "skip", "dance"]
    )
    arguments = st.dictionaries(
        st.sampled_from(["participant", "take", "task", "run", "step", "device"]), values, max_size=2
    )

    @given(st.binary(max_size=60) | st.builds(lambda name, rest: {"command": {"name": name, **rest}}, names, arguments))
    def send(message):
        assert "unforeseen" not in json.dumps(raw(message))

    send()
    assert raw(b"[" * 50_000)["error"]
    assert raw(b" " * 2**20, patience_ms=300) is None
    assert rig.client.status()["phase"] == "idle"


def test_a_second_daemon_on_the_same_study_or_rig_refuses(rig, tmp_path):
    rig_file = rig.simulator_folder / "rig.toml"
    for study, words in ((rig.study, "in use by another daemon"), (new_study(tmp_path / "other"), "is using the rig")):
        second = rig_command("daemon", "--study", study, "--rig", rig_file)
        assert (second.returncode, words in second.stderr) == (1, True)
    assert rig.cli("status").returncode == 0


def test_the_support_bundle_holds_nothing_about_participants(rig, tmp_path):
    rig.call("override", device="C1", reason="a private reason")
    rig.job("start-take")
    rig.call("mark", note="a private note")
    rig.fault("C1", "card-error")
    rig.stop()
    assert rig.cli("doctor", "--bundle", "--out", tmp_path / "bundle.zip").returncode == 0
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        text = "".join(bundle.read(name).decode() for name in bundle.namelist())
    assert "card cannot be read" in text
    assert not any(private in text for private in ("a private", rig.participant, str(rig.study)))


def test_remote_control_needs_a_listed_key(rig, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        where = f"127.0.0.1:{free.getsockname()[1]}"
    end(rig.daemon)
    rig.client.close()
    arguments = [
        "daemon",
        "--study",
        str(rig.study),
        "--rig",
        str(rig.simulator_folder / "rig.toml"),
        "--listen",
        where,
    ]
    rig.daemon = _start(arguments, address_file(rig.study), with_parent=True)
    assert rig.cli("remote", "grant", "office", "--address", where, "--out", tmp_path / "office.json").returncode == 0
    assert rig_command("enrol", "--group", "expert", "--study", tmp_path / "office.json").stdout.startswith("P0")

    granted = Address.load(tmp_path / "office.json")
    public_key, secret_key = (key.decode() for key in zmq.curve_keypair())
    Address(granted.endpoint, "", granted.server_key, public_key, secret_key).save(tmp_path / "stranger.json")
    with Client(tmp_path / "stranger.json") as stranger, pytest.raises(NoDaemonError):
        stranger.status()
    with Client(tmp_path / "office.json") as office:
        assert office.status()["phase"] == "idle"
        assert rig.cli("remote", "revoke", "office").returncode == 0
        with pytest.raises(RefusedError):
            office.status()
