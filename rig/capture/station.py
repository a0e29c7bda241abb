"""The rig's devices, and the watch that is kept on them."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from rig.arrays import Pixels
from rig.capture.concurrency import is_set_within, run_together
from rig.capture.device_thread import Device
from rig.capture.selftest_results import SelfTestResults
from rig.devices.box.driver import TriggerBox
from rig.devices.config import RigConfig
from rig.devices.kind import Host, SourceConfig
from rig.devices.kinds import KINDS
from rig.devices.light import Light
from rig.devices.source import Source
from rig.study.manifest import BOX, Stream
from rig.study.protocol import Recording
lazy from rig.devices.screen.driver import ScreenLight

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())
type SourceDevice = Device[Source]

_POLL_S = 0.5
_CONNECT_S = 20.0


class Station:
    """Only the devices that the protocol uses."""

    def __init__(
        self, config: RigConfig, recording: Recording, work_folder: Path, selftest: SelfTestResults | None = None
    ) -> None:
        self.config, self.selftest = config, selftest or SelfTestResults()
        self.is_take_open = False
        self.on_source_back: Callable[[], object] = lambda: None
        self.on_pedal: Callable[[], object] = lambda: None
        self._work_folder, self._polled_s = work_folder, dict[str, float]()
        self.source_configs = {source.name: source for source in config.sources if recording.uses(source.role)}
        self.sources = [Device(name, partial(self._open, name)) for name in self.source_configs]
        self.box: Device[Light] | None = None
        if config.light == "screen":
            self.box = Device(BOX, ScreenLight) if recording.sync else None
        elif config.box and (recording.sync or (recording.cameras and config.trigger == "wired")):
            self.box = Device(BOX, partial(TriggerBox, config.box.port, lambda: self.on_pedal()))

    def source_of(self, stream: Stream) -> SourceDevice | None:
        return next((source for source in self.sources if source.driver.recorded(stream)), None)

    def card_holder(self, serial: str) -> SourceDevice | None:
        with_cards = (source for source in self.sources if source.driver.card)
        return next((source for source in with_cards if (source.driver.serial or "").upper() == serial.upper()), None)

    @property
    def sources_with_preview(self) -> list[SourceDevice]:
        return [source for source in self.sources if source.driver.delivery != "import"]

    def may_preview_in_take(self, source: Source) -> bool:
        """A camera that films onto its card may drop frames for it, unless the self-test has shown otherwise."""
        return source.delivery == "live" or self.selftest.of(source.serial).live_view_is_harmless

    async def watched_preview(self, source: SourceDevice) -> Pixels:
        """For a viewer who asks without pause, and so leaves the watch no moment to poll in."""
        if time.monotonic() - self._polled_s.get(source.name, 0) > 2 * _POLL_S:
            await self._poll(source)
        return await source.call(lambda driver: driver.preview())

    async def reopen(self, source: SourceDevice, config: SourceConfig) -> None:
        self.source_configs[source.name] = config
        await source.renew(lambda driver: driver.close())

    async def keep_watch(self) -> None:
        await run_together([*map(self._watch_source, self.sources), self._watch_box()])

    async def wait_until_tried(self) -> None:
        devices: list[Device[Any]] = [*self.sources, *filter(None, [self.box])]
        await run_together(is_set_within(device.was_tried, _CONNECT_S) for device in devices)

    def close(self) -> None:
        for source in self.sources:
            source.close(lambda driver: driver.close())
        if self.box:
            self.box.close(lambda light: light.close())

    def _open(self, name: str) -> Source:
        config = self.source_configs[name]
        return KINDS[config.kind].open(config, Host(self._work_folder / "sources" / name, lambda: self.is_take_open))

    async def _poll(self, source: SourceDevice) -> None:
        self._polled_s[source.name] = time.monotonic()
        await source.attempt(lambda driver: driver.poll())

    async def _watch_source(self, source: SourceDevice) -> None:
        was_at_hand = False
        while True:
            was_at_hand &= source.driver.status.is_at_hand  # Another call may have found it gone.
            if not source.calls_in_flight:
                before = source.driver.status
                await self._poll(source)
                status = source.driver.status
                if status.state == "away" and status != before:
                    log.warning("%s: %s", source.name, status.detail)
                if status.is_at_hand and not was_at_hand:
                    self.on_source_back()
                was_at_hand = status.is_at_hand
            await asyncio.sleep(_POLL_S)

    async def _watch_box(self) -> None:
        while self.box:
            if not self.box.calls_in_flight:
                await self.box.attempt(lambda light: light.check())
            await asyncio.sleep(_POLL_S)


async def previews(sources: Iterable[SourceDevice], patience_s: float | None = None) -> dict[str, Pixels]:
    """By name, of those that have a picture to give within `patience_s`."""

    async def preview(source: SourceDevice) -> tuple[str, Pixels | None]:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                return source.name, await source.attempt(lambda driver: driver.preview())
        return source.name, None

    return {name: picture for name, picture in await run_together(map(preview, sources)) if picture is not None}
