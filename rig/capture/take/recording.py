"""Starting the devices, flashing, watching and stopping."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from rig.capture.concurrency import is_set_within, run_together
from rig.capture.offload.listings import locate_clips, save_listing
from rig.capture.preflight.disk import check_disk_space
from rig.capture.states import Phase
from rig.capture.station import SourceDevice, Station
from rig.capture.take.alerts import box_alerts, measuring_clocks_alert, time_alerts
from rig.capture.take.long_takes import pauses_for_rates_s
from rig.capture.take.timeline import Timeline
from rig.checks import Check, finding
from rig.devices.source import Source, TakeOrder
from rig.errors import DeviceError, RigError
from rig.study.base import now_utc
from rig.study.decisions import act_on
from rig.study.manifest import BOX, HOST, Manifest
from rig.study.store import Store
from rig.sync.code import burst_code

# Devices stop by themselves this long after the daemon would have stopped them.
_DEADLINE_MARGIN_S = 75.0
# Enough for a last burst, and for every source to stop.
_STOPPING_S = 10.0
# In much longer, a warming crystal can hide a lost frame at 60 fps, however well its rate is known.
_LONGEST_DARK_MINUTES = 21.0
# Time for a command to reach every source before the moment that it names.
_LEAD_S = 0.15
_PULSE_S = 0.1
# Dark frames around a burst.
_SETTLE_S = 0.2
# Keeps the bursts of a very short take apart, so that they still give drift.
_SHORTEST_S = 0.6
_WATCH_S = 0.25


class RollingTake:
    """Holds what is true only while devices film. The manifest is the store's, and the times are the timeline's."""

    def __init__(self, store: Store, station: Station, take_id: str) -> None:
        self._store, self._station, self._take_id = store, station, take_id
        self.alerts: list[Check] = []
        self.marks = 0
        self.timeline = Timeline(store, self.manifest)
        # When the sources were told to start.
        self.triggered_s: float | None = None
        expected = (station.source_of(stream) for stream in self.manifest.streams if stream.state == "pending")
        self.sources = [source for source in expected if source]
        self._stop_asked = asyncio.Event()
        self._collect_later = False
        self._limit_s = 60 * store.protocol.recording.max_take_minutes
        self._box_resets = station.box.driver.resets if station.box else 0
        self._interruption: str | None = None
        self._not_started: set[str] = set()
        self._flash_errors_s: list[float] = []

    @property
    def manifest(self) -> Manifest:
        return self._store.takes[self._take_id]

    @property
    def cue_s(self) -> float | None:
        return self.timeline.time_of("cue")

    @property
    def elapsed_s(self) -> float:
        return (self.timeline.time_of("stop") or self.timeline.now_s()) - cue_s if (cue_s := self.cue_s) else 0.0

    @property
    def _deadline_s(self) -> float:
        for_rates_s = 0.1 * min(self._limit_s, 60 * _LONGEST_DARK_MINUTES)
        return self.manifest.started_s + self._limit_s + for_rates_s + _DEADLINE_MARGIN_S

    def should_film(self, source: SourceDevice) -> bool:
        return source in self.sources and source.name not in self._not_started

    async def record(self, enter: Callable[[Phase], None]) -> DeviceError | None:
        """The error that broke the take off, or kept it from starting. Whatever happens, the devices are stopped."""
        self._station.is_take_open, failure = True, None
        try:
            await self._start_sources()
            enter(Phase.OPENING)
            await self._open()
            enter(Phase.RECORDING)
            await run_together([self._watch(), self._flash_now_and_then()])
            enter(Phase.CLOSING)
            await asyncio.sleep(_SHORTEST_S + (self.cue_s or 0) - self.timeline.now_s())
            await self._flash_closing()
            await self._flash_for_rates()
        except DeviceError as error:
            failure = error
        except OSError as error:
            failure = DeviceError(f"Writing failed: {error.strerror}. Check the disk.")
        finally:
            enter(Phase.CLOSING)
            await self._stop_sources()
        if failure:
            self._interruption = f"The take {'broke off' if self.cue_s else 'could not start'}. {failure}"
        await self._close()
        return failure

    async def end_interrupted(self) -> None:
        """Ends a take that an earlier daemon left, flashing a closing burst if anything may still be filming."""
        self._interruption, self._station.is_take_open = "The daemon stopped during this take.", True
        await self._station.wait_until_tried()
        await run_together(source.attempt(lambda driver: driver.poll()) for source in self.sources)
        is_rolling = any(source.driver.status.state == "recording" for source in self.sources)
        # After a reboot the monotonic clock starts anew, and new flashes would be on another clock.
        elapsed = timedelta(seconds=time.monotonic() - self.manifest.started_s)
        is_same_clock = abs(now_utc() - self.manifest.date - elapsed) < timedelta(seconds=5)
        if is_rolling and is_same_clock and self.timeline.time_of("closing_burst") is None:
            self.timeline.add_event("recovered")
            await asyncio.sleep(_SHORTEST_S)
            await self._flash_closing()
        await self._stop_sources(line_may_drop=False)
        await self._close()

    def ask_to_stop(self, collect_later: bool = False) -> None:
        self._collect_later |= collect_later
        self._stop_asked.set()

    def mark(self, note: str, seconds_ago: float) -> None:
        self.timeline.add_event("mark", note, time.monotonic() - min(seconds_ago, self.elapsed_s))
        self.marks += 1

    async def _start_sources(self) -> None:
        take = self.manifest
        self.timeline.add_event("start", at_s=take.started_s)
        orders = {source.name: self._order_for(source) for source in self.sources}
        contents = await self._on_each_source(lambda source: source.arm(orders[source.name]))
        save_listing(self._store, take, {str(one.driver.serial): card for one, card in contents.items() if card})
        at_s = self.triggered_s = time.monotonic() + (0 if take.trigger == "wired" else _LEAD_S)
        if take.trigger == "wired":
            await self._drop_line()
        await self._on_each_source(lambda source: source.start(at_s))

    def _order_for(self, source: SourceDevice) -> TakeOrder:
        take = self.manifest
        earlier = sorted(self._store.takes.values(), key=lambda other: other.order, reverse=True)
        own = (stream for other in earlier for stream in other.streams if stream.serial == source.driver.serial)
        return TakeOrder(
            take_id=take.take_id,
            folder=self._store.root / take.incoming_folder,
            deadline_s=self._deadline_s,
            is_wired=take.trigger == "wired",
            latency_s=next((stream.latency_s for stream in own if stream.state == "saved"), None),
        )

    async def _on_each_source[Result](self, action: Callable[[Source], Result]) -> dict[SourceDevice, Result]:
        """Lets every source finish, then raises their failures together. The take goes on without an overridden one."""
        results, problems = {}, []

        async def call(source: SourceDevice) -> None:
            try:
                results[source] = await source.call(action)
            except DeviceError as error:
                if source.name not in self.manifest.overrides:
                    problems.append(f"{source.name}: {error}")
                elif source.driver.status.state != "recording":
                    self._not_started.add(source.name)

        await run_together(map(call, filter(self.should_film, self.sources)))
        if problems:
            raise DeviceError(" ".join(sorted(problems)))
        return results

    async def _open(self) -> None:
        await asyncio.sleep(_SETTLE_S)
        try:
            await self._flash("opening_burst")
        except DeviceError:
            if BOX not in self.manifest.overrides:
                raise
        self.timeline.add_event("cue")
        if (box := self._station.box) and not box.problem:
            await box.attempt(lambda driver: driver.beep(0.15))

    async def _flash(self, event: str) -> None:
        if not self.manifest.sync_required or not (box := self._station.box):
            return
        # Never the same twice: a burst that was cut off may be in the clips, although it is not in the log.
        code = burst_code(self._take_id, time.monotonic_ns())
        burst = await box.call(lambda driver: driver.play(code))
        self.timeline.add_flashes(burst.times_s)
        self._flash_errors_s.append(burst.error_s)
        self.timeline.add_event(event, at_s=float(burst.times_s[0]))

    async def _flash_closing(self) -> None:
        for _ in range(2):  # A box that has just restarted is back within a few seconds.
            with suppress(DeviceError):
                await self._flash("closing_burst")
                await asyncio.sleep(_SETTLE_S)
                return

    async def _flash_for_rates(self) -> None:
        """Over a long take, a lost frame looks like drift. A further burst, after a pause, tells the two apart."""
        if self.timeline.time_of("closing_burst") is None:
            return
        rates_hz = {source.name: source.driver.status.rate_hz for source in filter(self.should_film, self.sources)}
        pauses_s = pauses_for_rates_s(self._store, self.manifest, rates_hz)
        for number, pause_s in enumerate(pauses_s):
            due_s = time.monotonic() + pause_s
            if due_s > self._deadline_s - _STOPPING_S:
                break
            while (left_s := due_s - time.monotonic()) > 0:
                self.alerts = [measuring_clocks_alert(left_s + sum(pauses_s[number + 1 :]))]
                await asyncio.sleep(min(left_s, _WATCH_S))
            with suppress(DeviceError):
                await self._flash("burst")
                await asyncio.sleep(_SETTLE_S)
        self.alerts = []

    async def _watch(self) -> None:
        while not self._stop_asked.is_set():
            self._raise_alerts()
            if self.elapsed_s >= self._limit_s:
                self._interruption = "The take reached the protocol's time limit and was stopped."
                self.ask_to_stop()
            await is_set_within(self._stop_asked, _WATCH_S)
        self.timeline.add_event("stop")

    def _raise_alerts(self) -> None:
        self._store.check_in_place()
        station, filmed_s = self._station, self.timeline.now_s() - self.manifest.started_s
        alerts = [alert for one in filter(self.should_film, self.sources) for alert in one.driver.alerts(filmed_s)]
        if box := station.box:
            problem = None if BOX in self.manifest.overrides else box.problem
            alerts += box_alerts(problem, box.driver.resets != self._box_resets)
        alerts += time_alerts(filmed_s, self._limit_s - self.elapsed_s)
        if self.timeline.suspended_s:
            alerts.append(finding(HOST, "suspended", "failure", _suspended_text(self.timeline.suspended_s)))
        if (disk := check_disk_space(station, self._store)).level == "failure":
            alerts.append(disk)
        known = {(alert.device, alert.subject) for alert in self.alerts}
        for alert in alerts:
            if (alert.device, alert.subject) not in known:
                self.timeline.add_event(alert.level, f"{alert.device}: {alert.subject}")
        self.alerts = alerts

    async def _flash_now_and_then(self) -> None:
        every_minutes = self._store.protocol.recording.burst_every_minutes or _LONGEST_DARK_MINUTES
        while not await is_set_within(self._stop_asked, 60 * every_minutes):
            with suppress(DeviceError):
                await self._flash("burst")
                await asyncio.sleep(_SHORTEST_S)

    async def _drop_line(self) -> None:
        assert self._station.box
        await self._station.box.call(lambda box: box.drop_5v(_PULSE_S))

    async def _stop_sources(self, line_may_drop: bool = True) -> None:
        at_s = time.monotonic() + _LEAD_S
        # To a camera that is still armed, a drop of the line would mean "start".
        if self.manifest.trigger == "wired" and line_may_drop and self.cue_s is not None:
            with suppress(DeviceError):
                await self._drop_line()
        await run_together(source.attempt(lambda driver: driver.stop(at_s)) for source in self.sources)
        self._station.is_take_open = False

    async def _close(self) -> None:
        if suspended_s := self.timeline.suspended_s:
            self._interruption = f"{_suspended_text(suspended_s)} {self._interruption or ''}"
        take = (await locate_clips(self._store, self._station, self.manifest)).changed(
            status="uncollected",
            collect_later=self._collect_later,
            interruption=self._interruption,
            cue_s=self.cue_s,
            stop_s=self.timeline.time_of("stop"),
            suspended_s=suspended_s,
            flash_error_s=round(max(self._flash_errors_s), 6) if self._flash_errors_s else None,
        )
        if not self.timeline.has_flashes:
            problem = "The LED never flashed, so its footage cannot be matched to this take. Check the trigger box."
            take = take.changed(
                streams=[one.as_missing(problem) if one.state == "awaited" else one for one in take.streams]
            )
        try:
            checksums = {take.take_id: self.timeline.seal()}
        except OSError as error:
            raise RigError(
                f"The take cannot be saved: {error.strerror}. Free space; its clips stay on the cards."
            ) from error
        self._store.commit(take, act=act_on(take, "stop-take", take.operator), checksums=checksums)


def _suspended_text(suspended_s: float) -> str:
    return f"The computer was suspended for {suspended_s:.0f} s during the take. Keep it awake, with its lid open."
