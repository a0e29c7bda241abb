"""The self-test's takes and trials, in order. A device that fails is reported, and the others go on."""

import asyncio
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from rig.capture import preflight
from rig.capture.cards import Clearing
from rig.capture.checks import failures, outcome
from rig.capture.collect import deadline_for
from rig.capture.dry_run import OPERATOR, DryRun, dry_run
from rig.capture.learnt import Learnt
from rig.capture.states import Phase
from rig.capture.station import CameraDevice, Station
from rig.capture.workers import Workers
from rig.devices.camera.driver import Camera
from rig.devices.config import RigConfig
from rig.errors import DeviceError, RigError
from rig.selftest.findings import findings
from rig.selftest.observations import Observations, TrialTake
from rig.study.manifest import BOX, ENDOSCOPE
from rig.study.protocol import Recording

_POLL_S = 0.05
_LIVE_VIEW_EVERY_S = 0.5
_POWER_CYCLE_S = 180.0


def self_test(config: RigConfig, beside: Path, seconds: float, has_helper: bool, tell: Callable[[str], None]) -> Learnt:
    """`has_helper` says that someone is there to switch the cameras off and on."""
    with tempfile.TemporaryDirectory(prefix=".selftest-", dir=beside) as scratch:
        return asyncio.run(_run(config, Path(scratch), seconds, has_helper, tell))


async def _run(
    config: RigConfig, folder: Path, seconds: float, has_helper: bool, tell: Callable[[str], None]
) -> Learnt:
    with (
        closing(Station(config, Recording(), folder)) as station,
        closing(Workers()) as workers,
        dry_run(folder / "study", station, workers) as dry,
    ):
        watching = asyncio.create_task(station.keep_watch())
        test = _SelfTest(dry, tell)
        try:
            try:
                await test.run(seconds, has_helper)
            except RigError as error:
                test.seen.checks.append(outcome("rig", "take", str(error)))
            if station.cameras:
                tell("Deleting the test clips from the cards...")
                await test.try_deleting()
        finally:
            watching.cancel()
        return await asyncio.to_thread(findings, test.seen)


class _SelfTest:
    def __init__(self, dry: DryRun, tell: Callable[[str], None]) -> None:
        self.seen = Observations()
        self._dry, self._station, self._tell = dry, dry.station, tell

    async def run(self, seconds: float, has_helper: bool) -> None:
        seen, has_cameras = self.seen, bool(self._station.cameras)
        self._tell("Checking every device...")
        self._dry.store.protocol = self._dry.store.protocol.changed(recording=Recording(sync=has_cameras))
        seen.checks = await preflight.full_checks(self._station, self._dry.store)
        self._tell(f"A take of {seconds:g} s, for clocks and exposure. Keep clear of the bench...")
        seen.takes.append(await self._take(seconds))
        if not has_cameras:
            return
        self._tell("A take with live view on...")
        seen.takes.append(await self._take(seconds / 4, has_live_view=True))
        self._tell("Timing the downloads...")
        await asyncio.gather(*map(self._time_download, self._cameras))
        if has_helper:
            await self._wait_for_restarts()
        self._tell("A last take...")
        seen.takes.append(await self._take(0))
        await self._try_line()

    @property
    def _cameras(self) -> list[CameraDevice]:
        return [camera for camera in self._station.cameras if camera.status]

    async def _take(self, seconds: float, has_live_view: bool = False) -> TrialTake:
        failed = {check.device for check in failures(self.seen.checks)}
        has_flashes = self._station.box is not None and not self._station.box.problem
        statuses: dict[str, list[int | None]] = {camera.name: [] for camera in self._cameras}
        pictures = dict.fromkeys(statuses, 0)

        async def watch(camera: CameraDevice) -> None:
            looked_s = 0.0
            while self._dry.phase != Phase.COLLECTING:
                statuses[camera.name].append(camera.status.movie_status if camera.status else None)
                if has_live_view and self._dry.phase == Phase.RECORDING and time.monotonic() > looked_s:
                    pictures[camera.name] += await camera.attempt(Camera.live_view) is not None
                    looked_s = time.monotonic() + _LIVE_VIEW_EVERY_S
                await asyncio.sleep(_POLL_S)

        self._dry.phase = Phase.STARTING
        watchers = [asyncio.create_task(watch(camera)) for camera in self._cameras]
        try:
            manifest = await self._dry.record(seconds, has_flashes, {*failed, ENDOSCOPE, BOX})
        finally:
            for watcher in watchers:
                watcher.cancel()
        if (box := self._station.box) and box.problem and BOX not in failed:
            self.seen.checks.append(outcome(BOX, "link", box.problem))
        assert self._dry.take
        folder = self._dry.store.folder_of(manifest)
        return TrialTake(manifest, folder, self._dry.take.pressed_s, statuses, pictures if has_live_view else None)

    async def _time_download(self, camera: CameraDevice) -> None:
        """All at once, as after a take, so that a shared hub shows."""
        stream = self.seen.takes[0].stream(camera.name)
        if stream and (card := stream.card):
            started_s = time.monotonic()
            with suppress(DeviceError):
                await camera.call(lambda one: one.download(card.path, card.size_bytes), deadline_for(card.size_bytes))
                self.seen.download_bytes_per_s[camera.name] = card.size_bytes / (time.monotonic() - started_s)

    async def _wait_for_restarts(self) -> None:
        """A restart, unlike a replugged cable, leaves a camera unprepared."""
        self._tell("Switch each camera off and on again, as gently as you would in daily use.")
        waiting = {one.name: one for one in self._cameras if one.status and one.status.is_prepared}
        give_up_s, said = time.monotonic() + _POWER_CYCLE_S, None
        while waiting and (left_s := give_up_s - time.monotonic()) > 0:
            if (state := (len(waiting), math.ceil(left_s / 30))) != said:
                self._tell(f"Waiting {left_s:.0f} s for {', '.join(waiting)}. (--no-power-cycle leaves this out.)")
                said = state
            await asyncio.sleep(_POLL_S)
            for name in [name for name, one in waiting.items() if one.status and not one.status.is_prepared]:
                self.seen.restarted.add(waiting.pop(name).name)
                self._tell(f"{name} is back.")
        if waiting:
            self._tell(f"Not restarted: {', '.join(waiting)}. Going on.")

    async def _try_line(self) -> None:
        """Only a wired rig has told its cameras to stay on USB without 5 V."""
        if self._station.config.trigger == "wired" and (box := self._station.box) and not box.problem:
            cameras = self._cameras
            await box.call(lambda driver: driver.drop_5v(1.0))
            await asyncio.sleep(0.3)
            statuses = await asyncio.gather(*(camera.look() for camera in cameras))
            self.seen.link_without_5v = {one.name: bool(status) for one, status in zip(cameras, statuses, strict=True)}
            await asyncio.sleep(1.0)

    async def try_deleting(self) -> None:
        cameras = self._cameras
        try:
            await Clearing(self._dry.store, self._station, self._dry.workers, OPERATOR).run()
        except RigError as error:
            self.seen.checks.append(outcome("rig", "deleting", str(error)))
            return
        await asyncio.gather(*(camera.attempt(Camera.prepare) for camera in cameras))
        self.seen.problem_after_deleting = {camera.name: camera.problem for camera in cameras}
