"""A PTP session with CHDK's extension: scripts, messages, files and live view.

Canon's own object operations are never used: listing handles blanks the screen and blocks record mode.
"""

from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

from rig.devices.chdk.ptp import DeviceInfo, Message, Operation, PtpError, Result, Sink, Transport
from rig.errors import DeviceError

OLDEST_VERSION = (2, 6)  # The first with script flags.
_PATIENCE_S = 2.0
# Canon holds the card's lock for up to 3 s.
_FILE_PATIENCE_S = 8.0
_MAX_REPLY_BYTES = 8 * 2**20


class ChdkCommand(IntEnum):
    VERSION = 0
    TEMP_DATA = 4
    UPLOAD_FILE = 5
    DOWNLOAD_FILE = 6
    EXECUTE_SCRIPT = 7
    SCRIPT_STATUS = 8
    SCRIPT_SUPPORT = 9
    READ_SCRIPT_MESSAGE = 10
    WRITE_SCRIPT_MESSAGE = 11
    GET_DISPLAY_DATA = 12


NO_KILL, FLUSH_CAMERA_QUEUE, FLUSH_HOST_QUEUE = 0x100, 0x200, 0x400
SCRIPT_STARTED, SCRIPT_DID_NOT_COMPILE, SCRIPT_REFUSED = 0, 1, 0x1000
LIVE_VIEWPORT = 0x01


class MessageKind(IntEnum):
    NONE = 0
    ERROR = 1
    RETURN = 2
    USER = 3


class Delivery(IntEnum):
    QUEUED = 0
    NO_SCRIPT = 1
    QUEUE_FULL = 2
    WRONG_SCRIPT = 3


@dataclass(frozen=True)
class ScriptMessage:
    kind: int
    script_id: int
    text: str


class ChdkSession:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._transaction = 0

    def open(self) -> DeviceInfo:
        """A session that was left open may insist on its own count of transactions, until it is closed."""
        answer = self._transact(Operation.OPEN_SESSION, (1,), None, len, _PATIENCE_S)
        if answer.code not in (Result.OK, Result.SESSION_ALREADY_OPEN):
            self._transact(Operation.CLOSE_SESSION, (), None, len, _PATIENCE_S)
            self._transaction = 0
            self._call(Operation.OPEN_SESSION, 1)
        return DeviceInfo.unpack(self._call(Operation.GET_DEVICE_INFO)[1])

    def close(self, reset_port: bool) -> None:
        """Some Linux hosts cannot reconnect to a camera unless its session was closed and its port reset."""
        with suppress(PtpError):
            self._transact(Operation.CLOSE_SESSION, (), None, len, _PATIENCE_S)
        self.transport.close(reset_port)

    def version(self) -> tuple[int, int]:
        response, _ = self._call(Operation.CHDK, ChdkCommand.VERSION)
        return response.parameter(0), response.parameter(1)

    def execute(self, source: str) -> tuple[int, int]:
        """The script's id and status. Killing a running script can knock the camera off USB, so none is."""
        flags = NO_KILL | FLUSH_CAMERA_QUEUE | FLUSH_HOST_QUEUE
        response, _ = self._call(Operation.CHDK, ChdkCommand.EXECUTE_SCRIPT, flags, data=source.encode() + b"\0")
        return response.parameter(0), response.parameter(1)

    def write_message(self, script_id: int, text: str) -> int:
        assert text, "an empty message wrecks the connection"
        return self._call(Operation.CHDK, ChdkCommand.WRITE_SCRIPT_MESSAGE, script_id, data=text.encode())[0].parameter(
            0
        )

    def read_message(self) -> ScriptMessage | None:
        response, data = self._call(Operation.CHDK, ChdkCommand.READ_SCRIPT_MESSAGE)
        if response.parameter(0) == MessageKind.NONE:
            return None
        text = data[: response.parameter(3)].decode(errors="replace")
        return ScriptMessage(response.parameter(0), response.parameter(2), text)

    def download(self, path: str, sink: Sink) -> int:
        """The size that the camera reports. If this raises, what `sink` was given is worthless."""
        self._call(Operation.CHDK, ChdkCommand.TEMP_DATA, 0, data=path.encode())
        response = self._transact(Operation.CHDK, (ChdkCommand.DOWNLOAD_FILE,), None, sink, _FILE_PATIENCE_S)
        if response.code != Result.OK:
            raise DeviceError(f"it could not read {path} from its card. Check the card.")
        return response.parameter(0)

    def display_data(self) -> bytes:
        return self._call(Operation.CHDK, ChdkCommand.GET_DISPLAY_DATA, LIVE_VIEWPORT)[1]

    def _call(self, operation: int, *parameters: int, data: bytes | None = None) -> tuple[Message, bytes]:
        received = bytearray()

        def keep(piece: bytes) -> None:
            received.extend(piece)
            if len(received) > _MAX_REPLY_BYTES:
                raise PtpError("its reply is far too long")

        response = self._transact(operation, parameters, data, keep, _PATIENCE_S)
        if response.code != Result.OK:
            raise PtpError(f"it refused PTP operation {operation:#06x} with {response.code:#06x}")
        return response, bytes(received)

    def _transact(
        self, operation: int, parameters: tuple[int, ...], data: bytes | None, sink: Sink, patience_s: float
    ) -> Message:
        request = Message(operation, self._transaction, parameters)
        self._transaction = self._transaction % 0xFFFFFFFE + 1
        return self.transport.transact(request, data, sink, patience_s)
