"""How a client finds the daemon, and proves that it may speak to it."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

lazy import zmq

from rig.errors import InputError
from rig.study.disk import partial_of
from rig.study.home import work_folder


@dataclass(frozen=True)
class Address:
    """A local one has `secret`. A remote one has CURVE keys."""

    endpoint: str
    secret: str = ""
    server_key: str = ""
    public_key: str = ""
    secret_key: str = ""
    # Of the study that the daemon runs on. A copy of a study has a copy of this address.
    folder_identity: str = ""

    def save(self, path: Path) -> None:
        partial = partial_of(path)
        partial.unlink(missing_ok=True)
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            json.dump(asdict(self), file)
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> Address:
        try:
            return cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{path} is neither a study nor an access file from `rig remote grant`. Check the path."
            ) from error


def address_file(root: Path) -> Path:
    return work_folder(root) / "daemon.json"


def remote_folder(root: Path) -> Path:
    """The daemon's own key, and a `.pub` file for each client that may connect from elsewhere."""
    return work_folder(root) / "remote"


def server_keys(root: Path) -> Address:
    path = remote_folder(root) / "server.json"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        public_key, secret_key = zmq.curve_keypair()
        Address("", public_key=public_key.decode(), secret_key=secret_key.decode()).save(path)
    return Address.load(path)


def grant_remote(root: Path, name: str, host_and_port: str) -> Address:
    server_key = server_keys(root).public_key
    public_key, secret_key = zmq.curve_keypair()
    (remote_folder(root) / f"{name}.pub").write_bytes(public_key)
    return Address(f"tcp://{host_and_port}", "", server_key, public_key.decode(), secret_key.decode())


def is_granted(root: Path, public_key: bytes) -> bool:
    return any(path.read_bytes().strip() == public_key for path in remote_folder(root).glob("[!.]*.pub"))
