"""A CHDK camera as a source."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from rig.arrays import Pixels
from rig.checks import Check, finding, outcome
from rig.devices.chdk.card import ChdkCard
from rig.devices.chdk.config import ChdkConfig
from rig.devices.chdk.driver import DOWNLOAD_LIMIT_BYTES, CameraStatus, ChdkCamera
from rig.devices.kind import Host
from rig.devices.source import CollectOrder, Footage, Source, SourceState, SourceStatus, TakeOrder
from rig.devices.supplies import check_supply, time_left
from rig.errors import DeviceError
from rig.study.manifest import Stream
from rig.study.records import CardContents

KNOWN_MODEL = "Canon PowerShot A2500"
_HIGHEST_RATE_HZ = 30
_CLIP_BYTES_PER_S = 1.5e6
# Canon's figure for a full NB-11L is about an hour of filming.
_FULL_BATTERY_MINUTES = 55
_FULL_CARD_BYTES = 30 * 2**20
# Canon's firmware shares the heap, and CHDK does not check all its allocations.
_LOW_MEMORY_BYTES = 256 * 2**10
_START_S, _STOP_S = 12.0, 8.0
# How long a camera that has gone silent is given to start filming.
_SILENT_START_S = 2.5
# A clip begins this long after its take does, give or take a second.
_USUAL_START_S = 0.9
_NOTICE_S = 120.0
_STATES: dict[str, SourceState] = {"armed": "starting", "starting": "starting", "recording": "recording"}


class ChdkSource(Source):
    def __init__(self, config: ChdkConfig, host: Host, usb_backend: Any = None) -> None:
        self.name, self.role, self.serial = config.name, config.role, config.serial
        self.delivery = "download"
        self.status = SourceStatus("connecting")
        self.longest_latency_s = 0.4
        self.disk_bytes_per_minute = 2 * 60 * _CLIP_BYTES_PER_S  # A clip is there twice while its sound is dropped.
        self._config, self._camera = config, ChdkCamera(config, usb_backend, host.is_take_open)
        self.card = self._card = ChdkCard(self._camera)
        self._reported: CameraStatus | None = None
        self._order: TakeOrder | None = None
        self._cannot_film: str | None = None

    def stream(self) -> Stream:
        stream = Stream(
            name=self.name,
            view=self.name,
            role=self.role,
            delivery=self.delivery,
            model=self._camera.model,
            serial=self.serial,
            settings=self._config.model_dump(include={"zoom_step", "focus_mm"}),
        )
        return stream.as_missing(f"Left out: {self._cannot_film}") if self._cannot_film else stream

    def recorded(self, stream: Stream) -> bool:
        return (stream.serial or "").upper() == self._config.serial.upper()

    def alerts(self, filmed_s: float) -> list[Check]:
        if (reported := self._reported) is None:
            return [finding(self.name, "link", "warning", "No answer. It is probably still filming; check its cable.")]
        alerts = []
        if not reported.is_filming:
            text = "STOPPED filming. Stop the take, and check card and battery."
            alerts.append(finding(self.name, "filming", "failure", text))
        elif reported.is_status_odd:
            text = "Its status is unusual. It is probably still filming."
            alerts.append(finding(self.name, "status", "warning", text))
        if (filmed_s + _NOTICE_S) * _CLIP_BYTES_PER_S > DOWNLOAD_LIMIT_BYTES:
            text = "Its clip is nearing 2 GiB. Past that, it needs a card reader and `rig import`."
            alerts.append(finding(self.name, "size", "warning", text))
        running_out = (check for check in self._supplies(reported, filmed_s) if check.level == "failure")
        return alerts + [check.changed(level="warning") for check in running_out]

    def poll(self) -> None:
        try:
            self._reported = reported = self._camera.status()
        except DeviceError as error:
            self._reported, self.status = None, SourceStatus("away", str(error))
            return
        self.status = SourceStatus(
            state="ready" if reported.is_idle else _STATES.get(reported.phase, "stopping"),
            detail=", ".join(time_left(supply, minutes) for supply, minutes, _ in _minutes_left(reported, 0)),
            needs_attention=any(check.level != "ok" for check in self._supplies(reported, 0)),
            is_filming_for_rig=reported.is_filming and reported.has_token,
            is_prepared=reported.is_prepared,
            rate_hz=_HIGHEST_RATE_HZ,
            native_state=str(reported.movie_status),
            free_memory_bytes=reported.free_memory_bytes if reported.free_memory_bytes >= 0 else None,
        )

    def check(self, is_thorough: bool) -> list[Check]:
        """A camera that is found filming is stopped."""
        if self._reported and self._reported.is_filming:
            self.stop(time.monotonic())
        try:
            self._camera.prepare()
            self._camera.card_id()
        except DeviceError as error:
            self._cannot_film = str(error)
            return [outcome(self.name, "link", self._cannot_film)]
        self.poll()
        if (reported := self._reported) is None:
            self._cannot_film = self.status.detail
            return [outcome(self.name, "link", self._cannot_film)]
        self._cannot_film = "its card is full." if 0 <= reported.free_bytes < _FULL_CARD_BYTES else None
        link = outcome(self.name, "link", None, f"…{self._config.serial[-6:]}")
        return [link, *self._supplies(reported, 0), *self._doubts(reported)]

    def arm(self, order: TakeOrder) -> CardContents:
        self._order, contents = order, self._card.contents()
        self._camera.sync_ticks()
        if order.is_wired:
            self._camera.start(order.take_id[:8], None, order.deadline_s - time.monotonic())
        return contents

    def start(self, at_s: float) -> None:
        assert self._order, "a source is armed before it is started"
        if not self._order.is_wired:
            self._camera.start(self._order.take_id[:8], at_s, self._order.deadline_s - time.monotonic())

        def has_settled(reported: CameraStatus | None) -> bool:
            if reported is None:
                return time.monotonic() - at_s > _SILENT_START_S
            return reported.is_filming or reported.is_idle

        self._poll_until(has_settled, _START_S)
        if self._reported and not self._reported.is_filming:
            raise DeviceError("it did not start filming. Check its card and its screen.")

    def stop(self, at_s: float) -> None:
        """A camera that cannot be told stops at its own deadline."""
        for _ in range(2):
            try:
                self._camera.stop(at_s)
            except DeviceError as error:
                self._reported, self.status = None, SourceStatus("away", str(error))
            else:
                self._poll_until(lambda reported: reported is not None and reported.is_idle, _STOP_S)
                return

    def collect(self, order: CollectOrder) -> list[Footage]:
        if not self._camera.status().is_idle:
            self.stop(time.monotonic())  # It was away when the others stopped.
        if (known := order.stream.card) and self._camera.size_of(known.path) != known.size_bytes:
            raise DeviceError(f"{known.path} is not the file that it was. Put the take's card back.")
        clips = [known] if known else self._card.added_clips(order.listings)
        order.transfer.done_bytes, order.transfer.size_bytes = 0, sum(clip.size_bytes for clip in clips)
        order.check_room()
        order.transfer.stage = "downloading"
        footage = []
        for number, clip in enumerate(clips):
            video = order.downloads / f"{order.stream.name}-{number}{PurePosixPath(clip.path).suffix}"
            card = self._card.download(clip, video, order.transfer)
            footage.append(Footage(video, order.started_s + _USUAL_START_S, card, may_be_foreign=known is None))
        return footage

    def preview(self) -> Pixels:
        if self._reported and self._reported.is_idle and not self._reported.is_prepared:
            self._camera.wake()
        return self._camera.live_view()

    def close(self) -> None:
        with suppress(DeviceError):
            self._camera.close()

    def _poll_until(self, is_done: Callable[[CameraStatus | None], bool], patience_s: float) -> None:
        give_up_s = time.monotonic() + patience_s
        self.poll()
        while not is_done(self._reported) and time.monotonic() < give_up_s:
            time.sleep(0.03)
            self.poll()

    def _supplies(self, reported: CameraStatus, filmed_s: float) -> list[Check]:
        return [check_supply(self.name, *supply) for supply in _minutes_left(reported, filmed_s)]

    def _doubts(self, reported: CameraStatus) -> Iterator[Check]:
        if not reported.locks_hold:
            text = "It does not keep focus and exposure locked. Turn Continuous AF off in Canon's menu."
            yield finding(self.name, "locks", "warning", text)
        if 0 <= reported.free_memory_bytes < _LOW_MEMORY_BYTES:
            text = f"It has only {reported.free_memory_bytes // 1024} KiB of memory left. Switch it off and on."
            yield finding(self.name, "memory", "warning", text)
        if self._camera.model != KNOWN_MODEL:
            text = (
                f"It is a {self._camera.model}, and the rig was made for the A2500. `rig selftest` shows if it works."
            )
            yield finding(self.name, "model", "warning", text)


def _minutes_left(reported: CameraStatus, filmed_s: float) -> Iterator[tuple[str, float, str]]:
    """Each supply's name, how long it will last, and what to do when it runs out."""
    yield "battery", reported.battery_share * _FULL_BATTERY_MINUTES, "Change it, or use mains."
    if reported.free_bytes >= 0:
        card_s = max(0.0, reported.free_bytes / _CLIP_BYTES_PER_S - filmed_s)
        yield "card", card_s / 60, "Clear verified clips, or change the card."
