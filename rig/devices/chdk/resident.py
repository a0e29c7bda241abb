"""Talking to `resident.lua`, and starting it where it is not running."""

import hashlib
import itertools
import random
import re
import time
from functools import cache

from rig.devices.chdk.ptp import PtpError
from rig.devices.chdk.session import SCRIPT_DID_NOT_COMPILE, ChdkSession, Delivery, MessageKind
from rig.devices.firmware import firmware_folder
from rig.errors import DeviceError

_POLL_S = 0.004
_QUEUE_SLOTS = 16


@cache
def script_source() -> tuple[str, str]:
    """The script without its comments, which would only use the camera's memory, and its version."""
    source = re.sub(r"(^| )-- .*", "", (firmware_folder() / "resident.lua").read_text("utf-8"), flags=re.MULTILINE)
    version = hashlib.sha256(source.encode()).hexdigest()[:12]
    return source.replace("@VERSION@", version), version


class Resident:
    def __init__(self, session: ChdkSession) -> None:
        self._session = session
        self._script_id = 0
        # Replies to an earlier connection may still be queued, so ids must not start alike.
        self._ids = itertools.count(random.randrange(10**8))

    def start(self) -> None:
        """Adopts a copy that is already running, and with it any take in progress."""
        source, version = script_source()
        # A reply that meets a full queue is lost, and its memory with it.
        for _ in range(_QUEUE_SLOTS):
            if self._session.read_message() is None:
                break
        for _ in range(2):
            self._script_id, status = self._session.execute(source)
            if status == SCRIPT_DID_NOT_COMPILE:
                error = self._session.read_message()
                raise DeviceError(f"it cannot compile the script: {error and error.text}. Install CHDK 1.6.1.")
            try:
                if self.ask("hello", patience_s=5) == version:
                    return
            except PtpError as error:
                raise PtpError(f"{error.problem}; another script may be running", "Switch it off and on") from error
            try:
                self.ask("quit")
            except DeviceError:
                return  # An older copy in mid-take can still stop it.
            time.sleep(0.1)
        raise DeviceError("an older script will not end. Switch it off and on.")

    def ask(self, *words: object, patience_s: float = 2.0) -> str:
        request_id = str(next(self._ids))
        give_up_s = time.monotonic() + patience_s
        delivery: int = Delivery.QUEUE_FULL
        while time.monotonic() < give_up_s:
            if delivery == Delivery.QUEUE_FULL:
                delivery = self._session.write_message(self._script_id, " ".join(map(str, (request_id, *words))))
            message = self._session.read_message()
            if message and message.kind == MessageKind.ERROR and message.script_id == self._script_id:
                raise PtpError(f"its script failed: {message.text}", "Switch it off and on")
            if delivery not in (Delivery.QUEUED, Delivery.QUEUE_FULL):
                raise PtpError("its script has ended")
            if message is None:
                time.sleep(_POLL_S)
            elif message.text.startswith(f"{request_id} "):
                outcome, _, answer = message.text.removeprefix(f"{request_id} ").partition(" ")
                if outcome != "ok":
                    raise DeviceError(f"{answer}.")
                return answer
        raise PtpError("its script does not answer")
