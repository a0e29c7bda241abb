"""How a simulated camera answers PTP operations, whatever carries them."""

import struct
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rig.devices.chdk.ptp import Message, Operation, Result
from rig.devices.chdk.session import ChdkCommand
from rig.sim.scripting import ScriptHost

_PIECE_BYTES = 256 * 1024
_CARD_READ_BYTES = 3 * _PIECE_BYTES
_GET_STORAGE_IDS, _GET_OBJECT_HANDLES = 0x1004, 0x1007


class LinkLostError(ConnectionError):
    """The camera has dropped off the bus."""


@dataclass(frozen=True)
class Answer:
    code: int = Result.OK
    parameters: tuple[int, ...] = ()
    # None where there is no data phase.
    pieces: Iterable[bytes] | None = None
    size: int = 0

    @classmethod
    def of(cls, data: bytes, *parameters: int, code: int = Result.OK) -> Answer:
        return cls(code, parameters, [data], len(data))


def takes_data(request: Message) -> bool:
    """Some clients give no hint, so the data phase follows from the request."""
    command = request.parameter(0) if request.code == Operation.CHDK else None
    if command == ChdkCommand.TEMP_DATA:
        return request.parameter(1) == 0
    return command in (ChdkCommand.UPLOAD_FILE, ChdkCommand.EXECUTE_SCRIPT, ChdkCommand.WRITE_SCRIPT_MESSAGE)


class Responder:
    def __init__(self, host: ScriptHost, link_bytes_per_s: float | None = None) -> None:
        self.host, self.body = host, host.body
        self.operations_seen: set[int] = set()
        self.has_session = False
        # A download pauses for this long whenever the camera reads from its card.
        self.card_pause_s = 0.0
        self._link_bytes_per_s = link_bytes_per_s
        self._temp_data = b""

    @property
    def is_on_bus(self) -> bool:
        body = self.body
        has_5v = body.world.line_is_high or body.usb_forced
        return has_5v and not (body.has_crashed or body.has_fault("unplugged") or body.has_fault("off"))

    def answer(self, request: Message, data: bytes) -> Answer | None:
        """None is silence."""
        if not self.is_on_bus:
            raise LinkLostError
        if self.body.has_fault("silent") and self.body.is_card_locked:
            return None
        self.operations_seen.add(request.code)
        if request.code == Operation.GET_DEVICE_INFO:
            return Answer.of(self._device_info())
        if request.code == Operation.OPEN_SESSION:
            was_open, self.has_session = self.has_session, True
            return Answer(Result.SESSION_ALREADY_OPEN if was_open else Result.OK)
        if not self.has_session:
            return Answer(Result.SESSION_NOT_OPEN)
        if request.code == Operation.CLOSE_SESSION:
            self.has_session = False
            return Answer()
        if request.code in (_GET_STORAGE_IDS, _GET_OBJECT_HANDLES):
            return Answer.of(bytes(4))
        if request.code == Operation.CHDK and not self.body.has_fault("no-chdk"):
            return self._chdk(request.parameter(0), request.parameter(1), data)
        return Answer(Result.OPERATION_NOT_SUPPORTED)

    def _chdk(self, command: int, argument: int, data: bytes) -> Answer:
        host = self.host
        match command:
            case ChdkCommand.VERSION:
                return Answer(parameters=(2, 9))
            case ChdkCommand.SCRIPT_SUPPORT:
                return Answer(parameters=(1,))
            case ChdkCommand.SCRIPT_STATUS:
                return Answer(parameters=(host.is_running | 2 * bool(host.to_host),))
            case ChdkCommand.EXECUTE_SCRIPT if not argument & 0xFF:
                status = host.execute(data, argument)
                return Answer(parameters=(host.script_id, status))
            case ChdkCommand.WRITE_SCRIPT_MESSAGE if not data:
                raise LinkLostError
            case ChdkCommand.WRITE_SCRIPT_MESSAGE:
                return Answer(parameters=(host.deliver(argument, data),))
            case ChdkCommand.READ_SCRIPT_MESSAGE if host.to_host:
                posted = host.to_host.popleft()
                return Answer.of(posted.data or b"\0", posted.kind, posted.subtype, posted.script_id, len(posted.data))
            case ChdkCommand.READ_SCRIPT_MESSAGE:
                return Answer.of(b"\0", 0, 0, 0, 0)
            case ChdkCommand.TEMP_DATA:
                self._temp_data = data
                return Answer()
            case ChdkCommand.DOWNLOAD_FILE:
                return self._download()
            case ChdkCommand.GET_DISPLAY_DATA:
                picture = self.body.live_view()
                return Answer.of(picture, len(picture))
        return Answer(Result.PARAMETER_NOT_SUPPORTED)

    def _download(self) -> Answer:
        path, self._temp_data = self.body.path_on_card(self._temp_data.decode(errors="replace")), b""
        if self.body.is_card_locked:
            time.sleep(3)
        elif path and path.is_file() and not self.body.has_fault("huge-clip"):
            size = path.stat().st_size
            return Answer(parameters=(size,), pieces=self._pieces(path, size), size=size)
        return Answer.of(b"\0", code=Result.GENERAL_ERROR)

    def _pieces(self, path: Path, size: int) -> Iterator[bytes]:
        started_s = time.monotonic()
        with path.open("rb") as file:
            while piece := file.read(_PIECE_BYTES):
                is_halfway = file.tell() - len(piece) <= size // 2 < file.tell()
                if not self.is_on_bus or (is_halfway and self.body.has_fault("short-transfer")):
                    raise LinkLostError
                if is_halfway and self.body.has_fault("corrupt-transfer"):
                    at = size // 2 - (file.tell() - len(piece))
                    piece = piece[:at] + bytes([piece[at] ^ 0x55]) + piece[at + 1 :]
                if file.tell() % _CARD_READ_BYTES == _PIECE_BYTES:
                    time.sleep(self.card_pause_s)
                if self._link_bytes_per_s:
                    time.sleep(max(0.0, started_s + file.tell() / self._link_bytes_per_s - time.monotonic()))
                yield piece

    def _device_info(self) -> bytes:
        def text(value: str) -> bytes:
            return bytes([len(value) + 1]) + f"{value}\0".encode("utf-16-le") if value else b"\0"

        def codes(*values: int) -> bytes:
            return struct.pack(f"<I{len(values)}H", len(values), *values)

        chdk = [] if self.body.has_fault("no-chdk") else [Operation.CHDK]
        model = "Canon PowerShot SX160 IS" if self.body.has_fault("other-model") else "Canon PowerShot A2500 "
        names = ("Canon Inc.", model, "1-14.0.1.0", self.body.traits.serial)
        lists = codes(0x1001, 0x1002, 0x1003, 0x1004, 0x1007, *chdk) + 3 * codes() + codes(0x3801, 0xB105)
        return struct.pack("<HIH", 100, 0x0B, 100) + text("") + bytes(2) + lists + b"".join(map(text, names))
