"""The self-test's takes and trials, in order. A device that fails is reported, and the others go on."""

import asyncio
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from rig.capture.concurrency import in_background, run_together
from rig.capture.dry_run import OPERATOR, DryRun, dry_run
from rig.capture.offload.clear_cards import Clearing, read_again
from rig.capture.preflight.checks import check_sources, full_checks
from rig.capture.selftest_results import SelfTestResults
from rig.capture.states import TAKE_PHASES, Phase, Tally
from rig.capture.station import SourceDevice, Station, previews
from rig.capture.workers import Workers
from rig.checks import failures, finding, outcome
from rig.devices.config import RigConfig
from rig.errors import DeviceError, RigError
from rig.selftest.findings import findings
from rig.selftest.observations import Observations, TrialTake
from rig.study.manifest import BOX
from rig.study.protocol import Recording

_POLL_S = 0.05
_LIVE_VIEW_EVERY_S = 0.5
_POWER_CYCLE_S = 180.0


def self_test(
    config: RigConfig, beside: Path, seconds: float, has_helper: bool, tell: Callable[[str], None]
) -> SelfTestResults:
    """`has_helper` says that someone is there to switch the cameras off and on."""
    with tempfile.TemporaryDirectory(prefix=".selftest-", dir=beside) as scratch:
        return asyncio.run(_run(config, Path(scratch), seconds, has_helper, tell))


async def _run(
    config: RigConfig, folder: Path, seconds: float, has_helper: bool, tell: Callable[[str], None]
) -> SelfTestResults:
    with closing(Station(config, Recording(), folder)) as station, closing(Workers()) as workers:
        async with dry_run(folder / "study", station, workers) as dry:
            test = _SelfTest(dry, tell)
            async with in_background(station.keep_watch()):
                try:
                    await test.run(seconds, has_helper)
                except RigError as error:
                    test.seen.checks.append(outcome("rig", "take", str(error)))
                await test.try_deleting()
            return await asyncio.to_thread(findings, test.seen)


class _SelfTest:
    def __init__(self, dry: DryRun, tell: Callable[[str], None]) -> None:
        self.seen = Observations()
        self._dry, self._station, self._tell = dry, dry.controller.station, tell

    async def run(self, seconds: float, has_helper: bool) -> None:
        seen, sources = self.seen, self._station.sources
        self._tell("Checking every device...")
        needs_sync = len(sources) > 1 or sources[0].driver.role == "camera"
        self._dry.store.protocol = self._dry.store.protocol.changed(recording=Recording(sync=needs_sync))
        seen.checks = await full_checks(self._station, self._dry.store)
        untested = "It is started by hand, so it was not tested. Record a practice take, and import its card."
        seen.checks += [
            finding(one.name, "test", "warning", untested) for one in sources if one.driver.delivery == "import"
        ]
        if not self._station.sources_with_preview:
            return
        self._tell(f"A take of {seconds:g} s, for clocks and exposure. Keep clear of the bench...")
        seen.takes.append(await self._take(seconds))
        if not any(source.driver.card for source in sources):
            return
        self._tell("A take with live view on...")
        seen.takes.append(await self._take(seconds / 4, has_live_view=True))
        self._tell("Timing the downloads...")
        await run_together(map(self._time_download, self._cameras))
        if has_helper:
            await self._wait_for_restarts()
        self._tell("A last take...")
        seen.takes.append(await self._take(0))
        await self._try_line()

    @property
    def _cameras(self) -> list[SourceDevice]:
        """Those that film onto a card, and answer."""
        return [source for source in self._station.sources if source.driver.card and source.driver.status.is_at_hand]

    async def _take(self, seconds: float, has_live_view: bool = False) -> TrialTake:
        failed, controller = {check.device for check in failures(self.seen.checks)}, self._dry.controller
        has_flashes = self._station.box is not None and not self._station.box.problem
        statuses: dict[str, list[str | None]] = {camera.name: [] for camera in self._cameras}
        pictures = dict.fromkeys(statuses, 0)

        async def watch(camera: SourceDevice) -> None:
            looked_s = 0.0
            while True:
                if controller.phase in TAKE_PHASES:
                    statuses[camera.name].append(camera.driver.status.native_state)
                if has_live_view and controller.phase == Phase.RECORDING and time.monotonic() > looked_s:
                    pictures[camera.name] += len(await previews([camera]))
                    looked_s = time.monotonic() + _LIVE_VIEW_EVERY_S
                await asyncio.sleep(_POLL_S)

        # Whatever fails, the other devices are still tested.
        dispensable = {*failed, BOX, *(source.name for source in self._station.sources if not source.driver.card)}
        async with in_background(*map(watch, self._cameras)):
            manifest = await self._dry.record(seconds, has_flashes, dispensable)
        if (box := self._station.box) and box.problem and BOX not in failed:
            self.seen.checks.append(outcome(BOX, "link", box.problem))
        assert self._dry.last_take
        folder, triggered_s = self._dry.store.folder_of(manifest), self._dry.last_take.triggered_s
        return TrialTake(manifest, folder, triggered_s, statuses, pictures if has_live_view else None)

    async def _time_download(self, camera: SourceDevice) -> None:
        """All at once, as after a take, so that a shared hub shows."""
        stream = self.seen.takes[0].stream(camera.name)
        if stream and (clip := stream.card):
            started_s = time.monotonic()
            with suppress(DeviceError):
                await read_again(camera, clip)
                self.seen.download_bytes_per_s[camera.name] = clip.size_bytes / (time.monotonic() - started_s)

    async def _wait_for_restarts(self) -> None:
        """A restart, unlike a replugged cable, leaves a camera unprepared."""
        self._tell("Switch each camera off and on again, as gently as you would in daily use.")
        waiting = {one.name: one for one in self._cameras if one.driver.status.is_prepared}
        give_up_s, said = time.monotonic() + _POWER_CYCLE_S, None
        while waiting and (left_s := give_up_s - time.monotonic()) > 0:
            if (state := (len(waiting), math.ceil(left_s / 30))) != said:
                self._tell(f"Waiting {left_s:.0f} s for {', '.join(waiting)}. (--no-power-cycle leaves this out.)")
                said = state
            await asyncio.sleep(_POLL_S)
            for name in [name for name, one in waiting.items() if one.driver.status.is_prepared is False]:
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
            await run_together(camera.attempt(lambda source: source.poll()) for camera in cameras)
            self.seen.link_without_5v = {camera.name: camera.driver.status.is_at_hand for camera in cameras}
            await asyncio.sleep(1.0)

    async def try_deleting(self) -> None:
        if not (cameras := self._cameras):
            return
        self._tell("Deleting the test clips from the cards...")
        try:
            await Clearing(
                self._dry.store, self._station, self._dry.controller.workers, OPERATOR, Tally(), without_backup=True
            ).run()
        except RigError as error:
            self.seen.checks.append(outcome("rig", "deleting", str(error)))
            return
        after = failures(await check_sources(self._station, is_thorough=False))
        problems = {check.device: check.text for check in after if check.subject == "link"}
        self.seen.problem_after_deleting = {camera.name: problems.get(camera.name) for camera in cameras}
