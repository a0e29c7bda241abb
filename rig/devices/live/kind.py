"""Finding webcams and capture cards, and taking network cameras' URLs, for `rig setup`."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from rig.devices.kind import Host, Kind, SourceConfig, Technician
from rig.devices.live.config import SYSTEM_DRIVER, Driver, LiveConfig
from rig.devices.live.source import LiveSource
from rig.media.live import InputDevice, input_devices
from rig.passwords import without_passwords
from rig.study.base import describe
from rig.study.manifest import ENDOSCOPE

# Width, height and rate, best first.
_MODES = [(1920, 1080, 30), (1920, 1080, 25), (1920, 1080, 60), (1920, 1080, 50), (1280, 720, 30), (640, 480, 30)]
_ROLE_HINT = f"a name that begins with {ENDOSCOPE} makes it an endoscope"


def find_devices(driver: Driver = SYSTEM_DRIVER, links: Path = Path("/dev/v4l")) -> list[InputDevice]:
    """By names that survive replugging."""
    devices = input_devices(driver)
    if driver == "avfoundation":  # An index becomes another camera, or the screen, once a device is unplugged.
        cameras = (one for one in devices if not one.description.startswith("Capture screen"))
        return [InputDevice(one.description, one.description) for one in cameras]
    return lasting_v4l2_names(devices, links) if driver == "v4l2" else devices


def lasting_v4l2_names(nodes: list[InputDevice], links: Path) -> list[InputDevice]:
    """Identical cameras without serials share one name in by-id, so those go by the port that they are plugged into."""
    by_id, by_path = (
        {str(link.resolve()): str(link) for link in sorted((links / folder).glob("*"), reverse=True)}
        for folder in ("by-id", "by-path")
    )
    # A UVC camera's second node holds only metadata.
    videos = [node for node in nodes if by_path.get(node.name, by_id.get(node.name, "index0")).endswith("index0")]
    lacking_id = Counter(node.description for node in videos if node.name not in by_id)
    return [
        InputDevice((by_path if lacking_id[node.description] else by_id).get(node.name, node.name), node.description)
        for node in sorted(videos, key=lambda node: node.name)
    ]


def set_up(sources: Sequence[SourceConfig], technician: Technician) -> Iterator[SourceConfig]:
    """A source that is given the name of a known live source takes its place."""
    known = [source for source in sources if isinstance(source, LiveConfig)]
    taken = [source.name for source in sources if source not in known]

    def named(question: str, address: str) -> LiveConfig | None:
        # No suggestion: a laptop's own webcam looks just like the others, and would film faces.
        if (name := technician.ask_name(f"{question} (Enter leaves it out; {_ROLE_HINT})", taken)) is None:
            return None
        taken.append(name)
        role = "endoscope" if name.lower().startswith(ENDOSCOPE) else "camera"
        return LiveConfig.model_construct(name=name, role=role, source=address)

    for device in find_devices():
        is_new = LiveConfig.model_construct(source=device.name).device not in {source.device for source in known}
        if is_new and (config := named(f"Name the video device {device.description!r}", device.name)):
            technician.tell(f"Trying the modes of {config.name}...")
            yield with_best_mode(config)
    for url in _urls(technician):
        try:
            LiveConfig(name="new", source=url, driver="stream")
        except ValidationError as error:
            technician.tell(f"That camera is left out: {describe(error)}")
            continue
        is_new = url not in {source.source for source in known}
        if is_new and (config := named(f"Name the camera at {without_passwords(url)}", url)):
            yield config.changed(driver="stream")


def with_best_mode(config: LiveConfig) -> LiveConfig:
    """The first that the device really delivers. If it delivers none, the device is left to choose."""
    # Uncompressed 1080p is more than USB 2 can carry. Only v4l2 can be asked for MJPEG.
    formats = ["mjpeg", None] if SYSTEM_DRIVER == "v4l2" else [None]
    with tempfile.TemporaryDirectory() as work:
        for input_format in formats:
            for width, height, fps in _MODES:
                mode = config.changed(
                    driver=SYSTEM_DRIVER, width=width, height=height, fps=fps, input_format=input_format
                )
                with closing(LiveSource(mode, Host(Path(work)))) as source:
                    source.check(is_thorough=True)
                    if source.status.is_at_hand:
                        return mode
    return config.changed(driver=SYSTEM_DRIVER, fps=30 if SYSTEM_DRIVER == "avfoundation" else None)


def _urls(technician: Technician) -> Iterator[str]:
    yield from (address for address in technician.addresses if not address.startswith("ptpip:"))
    question = "Give a network camera's URL, such as rtsp://USER:PASSWORD@HOST/PATH (Enter if there is no more)"
    while not technician.addresses and (url := technician.ask(question)):
        yield url


KIND = Kind(LiveConfig, LiveSource, set_up)
