"""Finding out why a rig does not work, and packing what a helper would need to know."""

import json
import platform
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path

from rig.capture.keep_awake import stay_awake
from rig.checks import Check, finding
from rig.daemon.client import Client
from rig.devices.config import find_rig_file, read_rig
from rig.devices.firmware import firmware_folder
from rig.devices.kind import SourceConfig
from rig.devices.kinds import KINDS
from rig.devices.ownership import owning_devices
from rig.errors import InputError, NoDaemonError, RigError, writing_to
from rig.passwords import without_passwords
from rig.setup import check_devices
from rig.study.home import log_file, login_name
from rig.study.manifest import HOST


def examine(root: Path | None, rig_file: Path | None) -> list[Check]:
    """Through the study's daemon if it runs, since it holds the devices."""
    checks = list(_host_checks())
    with suppress(NoDaemonError), Client(root or Path()) as client:
        devices = client.status()["devices"]
        return checks + [
            finding(one["name"], "link", one["level"], f"{one['state']}. {one['detail']}") for one in devices
        ]
    try:
        path = find_rig_file(rig_file, root)
        config = read_rig(path)
        with owning_devices(path, config):
            return [*checks, *_diagnoses(config.sources), *check_devices(config)]
    except RigError as error:
        return [*checks, *_diagnoses([]), finding(HOST, "rig file", "failure", str(error))]


def write_bundle(target: Path, root: Path | None, rig_file: Path | None, checks: list[Check]) -> None:
    """Only versions, checks, the rig file and the daemon's logs, which never hold notes or answers."""
    versions = {one.name: one.version for one in metadata.distributions()}
    files = {
        "host.json": json.dumps(
            {"python": sys.version, "platform": platform.platform(), "packages": versions}, indent=1
        ),
        "checks.json": json.dumps([check.model_dump() for check in checks], indent=1),
    }
    with suppress(InputError):
        files["rig.toml"] = find_rig_file(rig_file, root).read_text("utf-8", "replace")
    if root:
        files |= {
            path.name: path.read_text("utf-8", "replace")
            for path in log_file(root).parent.glob(f"{log_file(root).name}*")
        }
    remedy = "Name another file with --out"
    with writing_to(target, remedy), zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, _scrubbed(text, root))


def _scrubbed(text: str, root: Path | None) -> str:
    for private, public in ((root, "<study>"), (Path.home(), "<home>")):
        text = text.replace(str(private), public) if private and len(str(private)) > 1 else text
    text = re.sub(rf"\b{re.escape(login_name())}\b", "<user>", without_passwords(text))
    return re.sub(r"(?<![A-Za-z0-9])P\d{3,6}(?!\d)", "<participant>", text)


def _host_checks() -> Iterator[Check]:
    yield finding(
        HOST, "software", "ok", f"multicam-rig {metadata.version('multicam-rig')}, Python {platform.python_version()}"
    )
    yield finding(HOST, "firmware", "ok", f"in {firmware_folder()}")
    with ExitStack() as request:
        if not stay_awake(request):
            text = "This desktop cannot be asked to stay awake. Switch automatic sleep off by hand."
            yield finding(HOST, "sleep", "warning", text)
    opencvs = sorted(
        {one.name for one in metadata.distributions() if one.name.lower().replace("_", "-").startswith("opencv-")}
    )
    if len(opencvs) > 1:
        remedy = f"They overwrite each other. Uninstall {' and '.join(opencvs)}, then install opencv-python-headless."
        yield finding(HOST, "OpenCV", "failure", f"{len(opencvs)} OpenCV packages are installed. {remedy}")


def _diagnoses(sources: list[SourceConfig]) -> Iterator[Check]:
    for kind in KINDS.values():
        yield from kind.diagnose(sources)
