"""One take, from the manifest that announces it until every device has stopped."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from rig.capture import watch
from rig.capture.checks import Check
from rig.capture.listings import list_card, locate_clips, save_listing
from rig.capture.preflight import NO_SIGNAL
from rig.capture.rolling import start_cameras, stop_cameras
from rig.capture.states import Phase
from rig.capture.station import Station, all_of
from rig.capture.supplies import disk_check
from rig.capture.timeline import Timeline
from rig.capture.waiting import is_set_within
from rig.devices.camera.driver import Camera
from rig.devices.endoscope.driver import Endoscope
from rig.devices.endoscope.files import RecorderStatus
from rig.errors import DeviceError, RigError
from rig.study.base import now_utc
from rig.study.decisions import act_on
from rig.study.manifest import BOX, ENDOSCOPE, Manifest
from rig.study.records import CardContents
from rig.study.store import Store
from rig.sync.code import burst_code

# Devices stop by themselves this long after the daemon would have stopped them.
_DEADLINE_MARGIN_S = 45.0
# Dark frames around a burst, and time for an HDMI chain to deliver its last flash.
_SETTLE_S = 0.2
# Keeps the bursts of a very short take apart, so that they still give drift.
_SHORTEST_S = 0.6
_WATCH_S = 0.25
_REOPEN_S = 2.0


class Take:
    def __init__(self, store: Store, station: Station, manifest: Manifest) -> None:
        self.manifest = manifest
        self.alerts: list[Check] = []
        self.marks = 0
        self.pressed_s: float | None = None
        self.cue_s: float | None = None
        self.endoscope_status: RecorderStatus | None = None
        self.stop_asked = asyncio.Event()
        self.collect_later = False
        self.timeline = Timeline(store, manifest)
        self._store, self._station = store, station
        expected = [stream for stream in manifest.streams if stream.role == "camera" and stream.state == "pending"]
        self.cameras = [camera for stream in expected if (camera := station.camera_with(stream.serial))]
        self._limit_s = 60 * store.protocol.recording.max_take_minutes
        self._segments = 0
        self._records_endoscope = False
        self._box_resets = station.box.driver.resets if station.box else 0
        self._interruption: str | None = None

    async def record(self, enter: Callable[[Phase], None]) -> DeviceError | None:
        """The error that broke the take off, or kept it from starting. Whatever happens, the devices are stopped."""
        store, take = self._store, self.manifest
        store.commit(store.info.changed(simulated=take.simulated), take, act=act_on(take, "start-take", take.operator))
        self._station.forbid_resets(True)
        failure = None
        try:
            await self._start_devices()
            enter(Phase.OPENING)
            await self._open()
            enter(Phase.RECORDING)
            await self._watch()
            enter(Phase.CLOSING)
            await self._flash_closing()
        except (DeviceError, OSError) as error:
            enter(Phase.CLOSING)
            failure = (
                DeviceError(f"Writing failed: {error.strerror}. Check the disk.")
                if isinstance(error, OSError)
                else error
            )
            self._interruption = f"The take {'broke off' if self.cue_s else 'could not start'}. {failure}"
        finally:
            await self._stop_devices()
        await self._close()
        return failure

    async def end_interrupted(self) -> None:
        """Ends a take that an earlier daemon left, flashing a closing burst if anything still films."""
        self._interruption = "The daemon stopped during this take."
        self._station.forbid_resets(True)
        await self._station.wait_until_tried()
        statuses = await asyncio.gather(*(camera.look() for camera in self.cameras))
        endoscope = self._station.endoscope
        is_rolling = any(status and status.is_filming for status in statuses) or (
            endoscope and endoscope.driver.is_running
        )
        # After a reboot the monotonic clock starts anew, and new flashes would be on another clock.
        elapsed = timedelta(seconds=time.monotonic() - self.manifest.started_s)
        is_same_clock = abs(now_utc() - self.manifest.date - elapsed) < timedelta(seconds=5)
        if is_rolling and is_same_clock and self.timeline.time_of("closing_burst") is None:
            self.timeline.add_event("recovered")
            await asyncio.sleep(_SHORTEST_S)
            await self._flash_closing()
        await self._stop_devices(line_may_drop=False)
        await self._close()

    def mark(self, note: str, seconds_ago: float) -> None:
        self.timeline.add_event("mark", note, max(self.cue_s or 0, time.monotonic() - seconds_ago))
        self.marks += 1

    async def _start_devices(self) -> None:
        self.timeline.add_event("start", at_s=self.manifest.started_s)
        self._station.hand_endoscope_to_take()

        async def roll_cameras() -> None:
            listings = await all_of(camera.call(_list_and_sync_ticks) for camera in self.cameras)
            serials = (camera.driver.config.serial for camera in self.cameras)
            save_listing(self._store, self.manifest, dict(zip(serials, listings, strict=True)))
            token, is_wired = self.manifest.take_id[:8], self.manifest.trigger == "wired"
            limit_s = self._limit_s + _DEADLINE_MARGIN_S
            self.pressed_s = await start_cameras(self._station, self.cameras, token, limit_s, is_wired)

        await all_of([self._start_endoscope(), roll_cameras()])

    async def _start_endoscope(self) -> None:
        if not self._station.endoscope:
            return
        try:
            await self._open_segment()
            self._records_endoscope = True
            if self.endoscope_status and self.endoscope_status.picture == "no_signal":
                raise DeviceError(NO_SIGNAL)
        except DeviceError:
            if ENDOSCOPE not in self.manifest.overrides:
                raise

    async def _open_segment(self) -> None:
        assert self._station.endoscope
        folder = self._store.root / self.manifest.incoming_folder
        self._store.disk.make_folder(folder)
        video = folder / f"{ENDOSCOPE}-{self._segments + 1:05}.mkv"
        left_s = self.manifest.started_s + self._limit_s + _DEADLINE_MARGIN_S - time.monotonic()
        try:
            self.endoscope_status = await self._station.endoscope.call(
                lambda one: one.start(left_s, video, video.with_suffix(".csv"))
            )
        finally:
            self._segments += video.with_suffix(".csv").exists()

    async def _open(self) -> None:
        await asyncio.sleep(_SETTLE_S)
        try:
            await self._flash("opening_burst")
        except DeviceError:
            if BOX not in self.manifest.overrides:
                raise
        self.cue_s = self.timeline.add_event("cue")
        if (box := self._station.box) and not box.problem:
            await box.attempt(lambda driver: driver.beep(0.15))

    async def _flash(self, event: str) -> None:
        if not self.manifest.sync_required or not (box := self._station.box):
            return
        # Never the same twice: a burst that was cut off may be in the clips, although it is not in the log.
        code = burst_code(self.manifest.take_id, time.monotonic_ns())
        burst = await box.call(lambda driver: driver.play(code))
        self.timeline.add_flashes(burst.times_s)
        self.timeline.add_event(event, at_s=float(burst.times_s[0]))

    async def _flash_closing(self) -> None:
        for _ in range(2):  # A box that has just restarted is back within a few seconds.
            with suppress(DeviceError):
                await self._flash("closing_burst")
                await asyncio.sleep(_SETTLE_S)
                return

    async def _watch(self) -> None:
        assert self.cue_s is not None
        reopening = asyncio.create_task(self._keep_endoscope_open())
        flashing = asyncio.create_task(self._flash_now_and_then())
        while not self.stop_asked.is_set():
            self._raise_alerts()
            if time.monotonic() - self.cue_s >= self._limit_s:
                self._interruption = "The take reached the protocol's time limit and was stopped."
                self.stop_asked.set()
            await is_set_within(self.stop_asked, _WATCH_S)
        self.timeline.add_event("stop")
        reopening.cancel()
        await asyncio.wait([reopening, flashing])
        await asyncio.sleep(self.cue_s + _SHORTEST_S - time.monotonic())

    def _raise_alerts(self) -> None:
        assert self.cue_s is not None
        station, now_s = self._station, time.monotonic()
        filmed_s = now_s - self.manifest.started_s
        alerts = [alert for camera in self.cameras for alert in watch.camera_alerts(camera, filmed_s)]
        if station.endoscope and self._records_endoscope:
            alerts += watch.endoscope_alerts(self.endoscope_status, station.endoscope.problem)
        if box := station.box:
            problem = None if BOX in self.manifest.overrides else box.problem
            alerts += watch.box_alerts(problem, box.driver.resets != self._box_resets)
        alerts += watch.time_alerts(filmed_s, self.cue_s + self._limit_s - now_s, bool(self.cameras))
        if (disk := disk_check(station, self._store)).level == "failure":
            alerts.append(disk)
        known = {(alert.device, alert.subject) for alert in self.alerts}
        for alert in alerts:
            if (alert.device, alert.subject) not in known:
                self.timeline.add_event(alert.level, f"{alert.device}: {alert.subject}")
        self.alerts = alerts

    async def _keep_endoscope_open(self) -> None:
        while self._records_endoscope and (endoscope := self._station.endoscope):
            self.endoscope_status = await endoscope.attempt(Endoscope.status)
            while self.endoscope_status is None:
                # The status fails, and so keeps the device marked as faulty until it is open again.
                await endoscope.attempt(lambda one: (one.stop(patience_s=1), one.status()))
                with suppress(DeviceError, OSError):
                    await self._open_segment()
                    break
                await asyncio.sleep(_REOPEN_S)
            await asyncio.sleep(_WATCH_S)

    async def _flash_now_and_then(self) -> None:
        while every_minutes := self._store.protocol.recording.burst_every_minutes:
            if await is_set_within(self.stop_asked, 60 * every_minutes):
                return
            with suppress(DeviceError):
                await self._flash("burst")
                await asyncio.sleep(_SHORTEST_S)

    async def _stop_devices(self, line_may_drop: bool = True) -> None:
        # To a camera that is still armed, a drop of the line would mean "start".
        is_wired = self.manifest.trigger == "wired" and line_may_drop and self.cue_s is not None
        endoscope = [self._station.endoscope.attempt(Endoscope.stop)] if self._station.endoscope else []
        await asyncio.gather(stop_cameras(self._station, self.cameras, is_wired), *endoscope)
        self._station.forbid_resets(False)

    async def _close(self) -> None:
        take = await locate_clips(self._store, self._station, self.manifest)
        take = take.changed(
            status="uncollected",
            collect_later=self.collect_later,
            interruption=self._interruption,
            cue_s=self.timeline.time_of("cue"),
            stop_s=self.timeline.time_of("stop"),
        )
        try:
            checksums = {take.take_id: self.timeline.seal()}
        except OSError as error:
            raise RigError(
                f"The take cannot be saved: {error.strerror}. Free space; its clips stay on the cards."
            ) from error
        self._store.commit(take, act=act_on(take, "stop-take", take.operator), checksums=checksums)
        self.manifest = take


def _list_and_sync_ticks(camera: Camera) -> CardContents:
    contents = list_card(camera)
    camera.sync_ticks()
    return contents
