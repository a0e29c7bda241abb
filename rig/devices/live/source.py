"""A webcam, capture card or network camera as a source. It is open only during takes, and while someone looks."""

import hashlib
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rig.arrays import Pixels
from rig.checks import Check, finding, outcome
from rig.devices.frame_log import FrameLog
from rig.devices.kind import Host
from rig.devices.live.config import LiveConfig
from rig.devices.live.mailbox import RecorderJob, RecorderStatus, RecordingFacts, facts_beside, log_beside
from rig.devices.live.process import RecorderProcess
from rig.devices.source import CollectOrder, Footage, Source, SourceStatus, TakeOrder
from rig.errors import DeviceError
from rig.passwords import without_passwords
from rig.study.disk import Disk
from rig.study.manifest import Stream

_NO_SIGNAL = "It shows no signal. Check its video cable, that it is switched on, and that its lens is uncovered."
# Until a take has measured the latency.
_NETWORK_LATENCY_S, _DEVICE_LATENCY_S = 2.0, 0.5
_LATENCY_MARGIN_S = 0.25
_USUAL_LATENCY_S = 0.1
# Until it has been measured: 1080p25 in MJPEG, and a network camera's H.264.
_DEVICE_BYTES_PER_S, _NETWORK_BYTES_PER_S = 8e6, 2e6
_UNWATCHED_S = 15.0
_LONGEST_WATCH_S = 3600.0
_REOPEN_EVERY_S = 2.0
_SET_BY_HAND = {
    "dshow": "Switch its automatic exposure, focus and white balance off in Windows' camera settings.",
    "avfoundation": "Switch its automatic exposure, focus and white balance off in its maker's program.",
    "stream": "fix its exposure, focus and white balance in its own settings",
}


class LiveSource(Source):
    def __init__(self, config: LiveConfig, host: Host) -> None:
        self.name, self.role, self.delivery, self.card = config.name, config.role, "live", None
        self.serial = hashlib.sha256(without_passwords(config.source).encode()).hexdigest()[:16].upper()
        self.status = SourceStatus("idle")
        self.longest_latency_s = _NETWORK_LATENCY_S if config.is_url else _DEVICE_LATENCY_S
        self.disk_bytes_per_minute = 60 * (_NETWORK_BYTES_PER_S if config.is_url else _DEVICE_BYTES_PER_S)
        self._config, self._recorder = config, RecorderProcess(host.work_folder)
        self._order: TakeOrder | None = None
        self._reported: RecorderStatus | None = None
        self._problem: str | None = None
        self._watched_s: float | None = None
        self._launched_s = 0.0

    def stream(self) -> Stream:
        settings: dict[str, int | str] = {"driver": self._config.chosen_driver}
        return Stream(
            name=self.name, view=self.name, role=self.role, delivery="live", serial=self.serial, settings=settings
        )

    def recorded(self, stream: Stream) -> bool:
        return (stream.view, stream.delivery) == (self.name, self.delivery)

    def alerts(self, filmed_s: float) -> list[Check]:
        if (reported := self._reported) is None:
            return [finding(self.name, "filming", "failure", f"NOT recording; retrying, since {self._problem}")]
        if reported.picture == "no_signal":
            return [finding(self.name, "signal", "failure", _NO_SIGNAL)]
        if reported.picture == "frozen":
            return [
                finding(self.name, "frozen", "warning", "The picture is not changing. Check that it is not paused.")
            ]
        if reported.has_wrong_rate:
            text = f"It gives {reported.measured_fps:.3g} fps, not {self._config.fps:g}. Give it more light."
            return [finding(self.name, "rate", "warning", text)]
        return []

    def poll(self) -> None:
        """In a take, a recording that has broken off is reopened into a further file."""
        if self._watched_s and time.monotonic() - self._watched_s > _UNWATCHED_S:
            self.close()
        if self._order is None and self._watched_s is None and not self._recorder.is_running:
            self._note(None)
            return
        try:
            self._note(self._recorder.status())
        except DeviceError as error:
            self._fail(error)
            self._recorder.kill()
            if self._order and time.monotonic() - self._launched_s > _REOPEN_EVERY_S:
                with suppress(OSError):
                    self._record(self._order, insists_on_mode=False)

    def check(self, is_thorough: bool) -> list[Check]:
        """Opening it can take a keyframe interval, so before a take that is left to `start`."""
        if not is_thorough:
            return []
        try:
            reported = self._watch()
        except DeviceError as error:
            return [outcome(self.name, "signal", str(error))]
        mode = f"{reported.width}x{reported.height} at {reported.measured_fps or 0:.3g} fps"
        signal = outcome(self.name, "signal", _NO_SIGNAL if reported.picture == "no_signal" else None, mode)
        return [signal, *self._advice(reported)]

    def arm(self, order: TakeOrder) -> None:
        self._watched_s = None
        self._record(order, insists_on_mode=True)
        self._order = order

    def start(self, at_s: float) -> None:
        try:
            reported = self._recorder.wait_for_frames()
        except DeviceError as error:
            self._order = None
            raise self._fail(error) from error
        self._note(reported)
        if reported.picture == "no_signal":
            raise DeviceError(_NO_SIGNAL)

    def stop(self, at_s: float) -> None:
        measured_s = self._order.latency_s if self._order else None
        latency_s = self.longest_latency_s if measured_s is None else measured_s + _LATENCY_MARGIN_S
        self._order = self._watched_s = None
        self._recorder.stop(at_s + latency_s)
        self._note(None)

    def collect(self, order: CollectOrder) -> list[Footage]:
        footage = []
        for video in self._files_in(order.folder):
            log, facts = FrameLog.read(log_beside(video)), RecordingFacts()
            with suppress(OSError, ValueError, TypeError):  # A power cut came before they were saved.
                facts = RecordingFacts(**json.loads(facts_beside(video).read_bytes()))
            lag_s = None if log.least_delay_s is None else log.least_delay_s - _USUAL_LATENCY_S
            footage.append(
                Footage(
                    video,
                    lag_s,
                    log=log,
                    is_stamped_on_arrival=facts.is_stamped_on_arrival,
                    settings={**facts.controls},
                )
            )
        return footage

    def preview(self) -> Pixels:
        if self._order is None:
            self._watch()
        return self._recorder.preview()

    def close(self) -> None:
        if self._watched_s:
            self._watched_s = None
            self._recorder.kill()

    def _files_in(self, folder: Path) -> list[Path]:
        return sorted(folder.glob(f"{self.name}-{'[0-9]' * 5}.mkv"))

    def _record(self, order: TakeOrder, insists_on_mode: bool) -> None:
        Disk().make_folder(order.folder)
        number = 1
        while log_beside(video := order.folder / f"{self.name}-{number:05}.mkv").exists():
            number += 1
        self._launch(order.deadline_s, video, insists_on_mode)

    def _watch(self) -> RecorderStatus:
        try:
            if self._watched_s is None or not self._recorder.is_running:
                self._launch(time.monotonic() + _LONGEST_WATCH_S, None, insists_on_mode=True)
            reported = self._recorder.wait_for_frames()
        except DeviceError as error:
            raise self._fail(error) from error
        self._watched_s = time.monotonic()
        self._note(reported)
        return reported

    def _launch(self, deadline_s: float, video: Path | None, insists_on_mode: bool) -> None:
        config, self._launched_s = self._config, time.monotonic()
        job = RecorderJob(
            driver=config.chosen_driver,
            deadline_s=deadline_s,
            controls=config.controls,
            video=str(video) if video else None,
            insists_on_mode=insists_on_mode,
            **config.model_dump(include={"source", "width", "height", "fps", "input_format"}),
        )
        self._recorder.launch(job)

    def _fail(self, error: DeviceError) -> DeviceError:
        self._problem, self._watched_s = str(error), None
        self._note(None)
        return error

    def _note(self, reported: RecorderStatus | None) -> None:
        self._reported = reported
        if reported is None:
            self.status = SourceStatus("away", self._problem) if self._problem else SourceStatus("idle")
            return
        self._problem = None
        if reported.bytes_per_s:
            self.disk_bytes_per_minute = 60 * reported.bytes_per_s
        detail = [f"{reported.measured_fps or 0:.1f} fps"]
        if reported.is_recording:
            detail += [f"{reported.size_bytes / 1e6:.0f} MB", f"{reported.drops} dropped"]
        if reported.picture != "ok":
            detail.insert(0, reported.picture.replace("_", " "))
        self.status = SourceStatus(
            state="recording" if reported.is_recording else "ready",
            detail=", ".join(detail),
            needs_attention=reported.picture != "ok" or reported.has_wrong_rate,
            is_filming_for_rig=reported.is_recording,
            rate_hz=reported.measured_fps,
        )

    def _advice(self, reported: RecorderStatus) -> Iterator[Check]:
        driver, source = self._config.chosen_driver, self._config.source
        if reported.refused_controls:
            refused = ", ".join(name.replace("_", " ") for name in reported.refused_controls)
            text = f"It would not take the setting of {refused}. `v4l2-ctl --list-ctrls` shows what it allows."
            yield finding(self.name, "controls", "warning", text)
        elif reported.controls:
            yield finding(self.name, "controls", "ok", "automatics off")
        elif self.role == "camera" and driver in _SET_BY_HAND:
            yield finding(self.name, "controls", "ok", _SET_BY_HAND[driver])
        if driver != "stream" and re.fullmatch(r"(/dev/video)?\d+", source):
            text = f"{source} can become another camera when one is unplugged. `rig setup` gives it a lasting name."
            yield finding(self.name, "name", "warning", text)
