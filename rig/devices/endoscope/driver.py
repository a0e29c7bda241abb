"""The handle on the recorder process, whichever daemon started it."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from rig.arrays import Pixels
from rig.devices.config import EndoscopeConfig
from rig.devices.endoscope.files import Job, Mailbox, RecorderStatus
from rig.errors import DeviceError
from rig.locks import is_held
from rig.processes import DETACHED
from rig.study.manifest import ENDOSCOPE

_START_S = 15.0
_STOP_S = 10.0
_HEARTBEAT_S = 8.0
_POLL_S = 0.02


class Endoscope:
    name = ENDOSCOPE

    def __init__(self, config: EndoscopeConfig, work_folder: Path) -> None:
        self.config = config
        self._mailbox = Mailbox(work_folder)
        self._process: subprocess.Popen[bytes] | None = None
        self._last_status: RecorderStatus | None = None

    def start(self, limit_s: float, video: Path | None = None, log: Path | None = None) -> RecorderStatus:
        """Returns once frames arrive. Without `video`, the picture is only watched."""
        self.stop()
        mailbox = self._mailbox
        mailbox.folder.mkdir(parents=True, exist_ok=True)
        for stale in (mailbox.status, mailbox.stop):
            stale.unlink(missing_ok=True)
        mailbox.job.write_bytes(Job(config=self.config, video=video, log=log, limit_s=limit_s).to_json())
        with mailbox.messages.open("wb") as messages:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rig.devices.endoscope.recorder", str(mailbox.folder)],
                stdin=subprocess.PIPE,
                stdout=messages,
                stderr=messages,
                **DETACHED,
            )
        give_up_s = time.monotonic() + _START_S
        while self._process.poll() is None and time.monotonic() < give_up_s:
            if (status := self._read_status()) and status.state == "running":
                return status
            time.sleep(_POLL_S)
        if (status := self.stop(patience_s=0)) and status.frames and status.state == "ended":
            return status  # A short file was over before we looked.
        raise self._error(
            (status and status.problem) or "no picture arrived. Check its cables, and that the tower is on"
        )

    def status(self) -> RecorderStatus:
        """Raises unless frames are arriving."""
        status = self._read_status()
        if status and status.state == "running" and self.is_running:
            if time.monotonic() - status.heartbeat_s < _HEARTBEAT_S:
                return status
            raise self._error("its recorder hangs. Check the disk")
        raise self._error((status and status.problem) or "the picture ended. Check its cables")

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None if self._process else is_held(self._mailbox.lock)

    def preview(self) -> Pixels:
        try:
            return np.asarray(np.load(self._mailbox.preview), np.uint8)
        except (OSError, ValueError, EOFError) as error:
            raise self._error("it has no picture just now. Check its cables") from error

    def stop(self, patience_s: float = _STOP_S) -> RecorderStatus | None:
        """A recorder that will not end is killed. Its file is made to survive that."""
        with suppress(OSError):
            self._mailbox.stop.touch()  # Also reaches a recorder that is still starting up.
        if not self._ends_within(patience_s):
            status = self._read_status()
            with suppress(psutil.Error):
                if pid := self._process.pid if self._process else status and status.pid:
                    psutil.Process(pid).kill()
            self._ends_within(_STOP_S)
        if self._process and self._process.stdin:
            self._process.stdin.close()
        self._process = None
        self._mailbox.preview.unlink(missing_ok=True)
        return self._read_status()

    def _ends_within(self, patience_s: float) -> bool:
        give_up_s = time.monotonic() + patience_s
        while self.is_running:
            if time.monotonic() > give_up_s:
                return False
            time.sleep(_POLL_S)
        return True

    def _read_status(self) -> RecorderStatus | None:
        try:
            self._last_status = RecorderStatus.model_validate_json(self._mailbox.status.read_bytes())
        except PermissionError:  # Windows, while the file is being replaced.
            pass
        except (OSError, ValueError):
            self._last_status = None
        return self._last_status

    def _error(self, problem: str) -> DeviceError:
        return DeviceError(f"Endoscope at {self.config.source}: {problem}.")
