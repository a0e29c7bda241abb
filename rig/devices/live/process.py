"""The handle on a recorder process, whichever daemon started it."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import psutil

from rig.arrays import Pixels
from rig.devices.live.mailbox import Mailbox, RecorderJob, RecorderStatus, publish
from rig.devices.live.recorder import LONGEST_BACKLOG_S, WATCHED_FOR_S
from rig.errors import DeviceError
from rig.locks import is_held
from rig.media.live import LONGEST_KEYFRAME_INTERVAL_S
from rig.processes import DETACHED

_START_S = LONGEST_KEYFRAME_INTERVAL_S + 15.0
_STOP_S = 10.0
_HEARTBEAT_S = 8.0
_POLL_S = 0.02
_QUICK_PREVIEWS_S = 0.3


class RecorderProcess:
    def __init__(self, work_folder: Path) -> None:
        self._mailbox = Mailbox(work_folder)
        self._process: subprocess.Popen[bytes] | None = None
        self._launched_s = self._previewed_s = self._told_s = 0.0
        self._last_status: RecorderStatus | None = None

    def launch(self, job: RecorderJob) -> None:
        """Ends any earlier recorder, and does not wait for this one's frames."""
        self.stop()
        mailbox = self._mailbox
        mailbox.folder.mkdir(parents=True, exist_ok=True)
        for stale in (mailbox.status, mailbox.stop, mailbox.watched):
            stale.unlink(missing_ok=True)
        with mailbox.messages.open("wb") as messages:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rig.devices.live.recorder", str(mailbox.folder)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=messages,
                stderr=messages,
                **DETACHED,
            )
        assert self._process.stdin
        self._launched_s = time.monotonic()
        with suppress(OSError):  # If it has died already, `status` says so.
            self._process.stdin.write(json.dumps(asdict(job)).encode() + b"\n")

    def wait_for_frames(self) -> RecorderStatus:
        try:
            while (status := self.status()) is None:
                time.sleep(_POLL_S)
        except DeviceError:
            if (status := self.kill()) and status.frames and status.state == "ended":
                return status  # A short file was over before we looked.
            raise
        return status

    def status(self) -> RecorderStatus | None:
        """None while the source is being opened. Raises unless frames are arriving, or may yet."""
        is_running, status = self.is_running, self._read_status()
        if not is_running or (status and status.state not in ("opening", "running")):
            raise DeviceError(f"{(status and status.problem) or 'the picture ended. Check its cables'}.")
        if status and status.state == "running":
            if time.monotonic() - status.heartbeat_s > _HEARTBEAT_S:
                raise DeviceError("its recorder hangs. Check the disk.")
            return status
        if self._process and time.monotonic() - self._launched_s > _START_S:
            raise DeviceError("no picture arrived. Check its cables, and that it is switched on.")
        return None

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None if self._process else is_held(self._mailbox.lock)

    def preview(self) -> Pixels:
        """Calls in quick succession make a recorder give more pictures."""
        now_s = time.monotonic()
        if now_s - self._previewed_s < _QUICK_PREVIEWS_S and now_s - self._told_s > WATCHED_FOR_S / 3:
            self._told_s = now_s
            with suppress(OSError):
                publish(self._mailbox.watched, str(now_s).encode())
        self._previewed_s = now_s
        try:
            return np.asarray(np.load(self._mailbox.preview), np.uint8)
        except (OSError, ValueError, EOFError) as error:
            raise DeviceError("it has no picture just now. Check its cables.") from error

    def stop(self, until_s: float | None = None) -> RecorderStatus | None:
        """Lets it store what should have arrived by `until_s`, or by now. A recorder that will not end is killed."""
        status = self._read_status()
        if self.is_running and status and status.is_recording and status.frames:
            until_s = until_s or time.monotonic()
            try:
                publish(self._mailbox.stop, str(until_s).encode())
            except OSError:
                with suppress(OSError):
                    self._mailbox.stop.touch()  # On a full disk. An empty file means "now".
            self._wait_until(until_s + LONGEST_BACKLOG_S + _STOP_S)
        return self.kill()

    def kill(self) -> RecorderStatus | None:
        """Its file is made to survive that."""
        if self.is_running:
            status = self._read_status()
            # Both, since on Windows the process that we started is only a launcher for the real one.
            for pid in {known.pid for known in (status, self._process) if known}:
                with suppress(psutil.Error):
                    psutil.Process(pid).kill()
            self._wait_until(time.monotonic() + _STOP_S)
        if self._process and self._process.stdin:
            self._process.stdin.close()
        self._process = None
        with suppress(OSError):
            self._mailbox.preview.unlink()
        return self._read_status()

    def _wait_until(self, give_up_s: float) -> None:
        while self.is_running and time.monotonic() < give_up_s:
            time.sleep(_POLL_S)

    def _read_status(self) -> RecorderStatus | None:
        try:
            self._last_status = RecorderStatus(**json.loads(self._mailbox.status.read_bytes()))
        except PermissionError:  # Windows, while the file is being replaced.
            pass
        except OSError, ValueError, TypeError:
            self._last_status = None
        return self._last_status
