"""A hand-started camera as a source. The rig cannot reach it, so its view awaits `rig import`."""

from collections.abc import Iterator, Sequence
from typing import Literal

from rig.arrays import Pixels
from rig.checks import Check, outcome
from rig.devices.kind import Host, Kind, SourceConfig, Technician
from rig.devices.source import CollectOrder, Footage, Source, SourceStatus, TakeOrder
from rig.errors import DeviceError
from rig.study.manifest import Stream, Sync


class ManualConfig(SourceConfig):
    kind: Literal["manual"] = "manual"


class ManualSource(Source):
    def __init__(self, config: ManualConfig, host: Host) -> None:
        self.name, self.role, self.delivery = config.name, config.role, "import"
        self.serial = self.card = None
        self.status = SourceStatus("by hand")
        self.longest_latency_s = self.disk_bytes_per_minute = 0

    def stream(self) -> Stream:
        sync = Sync(verdict="fail", reason="Its card has not been imported yet.")
        return Stream(name=self.name, view=self.name, role=self.role, delivery="import", state="awaited", sync=sync)

    def recorded(self, stream: Stream) -> bool:
        return (stream.view, stream.delivery) == (self.name, self.delivery)

    def alerts(self, filmed_s: float) -> list[Check]:
        return []

    def poll(self) -> None:
        """There is nothing to ask."""

    def check(self, is_thorough: bool) -> list[Check]:
        return [outcome(self.name, "link", None, "started by hand: check on its own screen that it sees an LED")]

    def arm(self, order: TakeOrder) -> None:
        """The operator has been asked to start it."""

    def start(self, at_s: float) -> None:
        """It is filming already."""

    def stop(self, at_s: float) -> None:
        """The operator stops it, or leaves it running."""

    def collect(self, order: CollectOrder) -> list[Footage]:
        return []

    def preview(self) -> Pixels:
        raise DeviceError("it sends no picture to this computer. Look at its own screen.")

    def close(self) -> None:
        """Nothing is held."""


def set_up(sources: Sequence[SourceConfig], technician: Technician) -> Iterator[SourceConfig]:
    yield from (ManualConfig(name=name) for name in technician.hand_started)
    taken = [source.name for source in sources]
    question = "Name a camera that is started by hand, such as a GoPro (Enter if there is no more)"
    while not technician.hand_started and (name := technician.ask_name(question, taken)):
        taken.append(name)
        yield ManualConfig(name=name)


KIND = Kind(ManualConfig, ManualSource, set_up)
