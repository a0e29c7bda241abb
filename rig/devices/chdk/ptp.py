"""PTP's codes and byte layouts, over USB and over IP. No I/O; all integers are little-endian."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from rig.errors import DeviceError

MAX_CONTROL_BYTES = 1024
MAX_DATA_BYTES = 2**32 - 13


class PtpError(DeviceError):
    """The link is in an unknown state, and must be reopened before anything else is sent."""

    def __init__(self, problem: str, remedy: str = "Check its cable and power") -> None:
        super().__init__(f"{problem}. {remedy}.")
        self.problem = problem


class Operation(IntEnum):
    GET_DEVICE_INFO = 0x1001
    OPEN_SESSION = 0x1002
    CLOSE_SESSION = 0x1003
    CHDK = 0x9999


class Result(IntEnum):
    OK = 0x2001
    GENERAL_ERROR = 0x2002
    SESSION_NOT_OPEN = 0x2003
    OPERATION_NOT_SUPPORTED = 0x2005
    PARAMETER_NOT_SUPPORTED = 0x2006
    SESSION_ALREADY_OPEN = 0x201E


@dataclass(frozen=True)
class Message:
    """A request or a response."""

    code: int
    transaction: int
    parameters: tuple[int, ...] = ()

    def parameter(self, index: int) -> int:
        return self.parameters[index] if index < len(self.parameters) else 0

    def pack(self) -> bytes:
        return struct.pack(f"<HI{len(self.parameters)}I", self.code, self.transaction, *self.parameters)

    @classmethod
    def unpack(cls, data: bytes) -> Message:
        count, rest = divmod(len(data) - 6, 4)
        if rest or not 0 <= count <= 5:
            raise PtpError(f"a PTP message of {len(data)} bytes is malformed")
        code, transaction, *parameters = struct.unpack(f"<HI{count}I", data)
        return cls(code, transaction, tuple(parameters))


Sink = Callable[[bytes], object]


class Transport(Protocol):
    def transact(self, request: Message, data: bytes | None, sink: Sink, patience_s: float) -> Message:
        """Sends `data` or gives what arrives to `sink`. Fails after `patience_s` without progress."""

    def reset(self) -> None:
        """Ends whatever transaction the camera is stuck in."""

    def wait_for_silence(self) -> None:
        """Discards the rest of an answer that nobody waits for."""

    def close(self, reset_port: bool = False) -> None: ...


class Container(IntEnum):
    COMMAND = 1
    DATA = 2
    RESPONSE = 3


USB_HEADER_BYTES = 12


def usb_container(kind: Container, message: Message, payload: bytes = b"") -> bytes:
    body = message.pack() + payload
    return struct.pack("<IH", 6 + len(body), kind) + body


class UsbReply:
    """Feed it what the bulk endpoint gives, in pieces of any size, until `response` is set."""

    def __init__(self, request: Message, sink: Sink) -> None:
        self.response: Message | None = None
        self._request, self._sink = request, sink
        self._pending = b""
        self._data_left: int | None = None

    @property
    def expected_bytes(self) -> int:
        return self._data_left or 0

    def feed(self, received: bytes) -> None:
        data = self._pending + received
        while self.response is None:
            if self._data_left:
                payload, data = data[: self._data_left], data[self._data_left :]
                self._data_left -= len(payload)
                self._sink(payload)
            if len(data) < USB_HEADER_BYTES:
                break
            length, kind, _, transaction = struct.unpack_from("<IHHI", data)
            if transaction != self._request.transaction or length < USB_HEADER_BYTES:
                raise PtpError("it answered another request")
            if kind == Container.DATA and self._data_left is None:
                self._data_left, data = length - USB_HEADER_BYTES, data[USB_HEADER_BYTES:]
            elif kind != Container.RESPONSE or length > MAX_CONTROL_BYTES:
                raise PtpError(f"it sent an unexpected PTP container (type {kind}, {length} bytes)")
            elif len(data) >= length:
                self.response = Message.unpack(data[6:length])
            else:
                break
        self._pending = data


class Packet(IntEnum):
    INIT_COMMAND = 1
    INIT_COMMAND_ACK = 2
    INIT_EVENT = 3
    INIT_EVENT_ACK = 4
    INIT_FAIL = 5
    REQUEST = 6
    RESPONSE = 7
    START_DATA = 9
    DATA = 10
    END_DATA = 12


IP_HEADER_BYTES = 8


def ip_packet(kind: Packet, body: bytes = b"") -> bytes:
    return struct.pack("<II", IP_HEADER_BYTES + len(body), kind) + body


def ip_header(header: bytes) -> tuple[int, int]:
    """The packet's type, and the length of its body."""
    length, kind = struct.unpack("<II", header)
    least, most = (4, MAX_DATA_BYTES) if kind in (Packet.DATA, Packet.END_DATA) else (0, MAX_CONTROL_BYTES)
    if not least <= length - IP_HEADER_BYTES <= most:
        raise PtpError(f"a PTP/IP packet of type {kind} cannot have {length} bytes")
    return kind, length - IP_HEADER_BYTES


def ip_data_start(transaction: int, size: int) -> bytes:
    return ip_packet(Packet.START_DATA, struct.pack("<IQ", transaction, size))


def ip_data(transaction: int, payload: bytes, is_last: bool) -> bytes:
    return ip_packet(Packet.END_DATA if is_last else Packet.DATA, struct.pack("<I", transaction) + payload)


def ip_greeting(name: str) -> bytes:
    guid = name.encode().ljust(16)[:16]
    return guid + f"{name}\0".encode("utf-16-le") + struct.pack("<I", 0x00010000)


@dataclass(frozen=True)
class DeviceInfo:
    operations: Sequence[int]
    manufacturer: str
    model: str
    version: str
    serial: str

    @classmethod
    def unpack(cls, data: bytes) -> DeviceInfo:
        offset = 8

        def take(size: int) -> bytes:
            nonlocal offset
            offset += size
            if offset > len(data):
                raise PtpError("its device information is cut short")
            return data[offset - size : offset]

        def text() -> str:
            return take(2 * take(1)[0]).decode("utf-16-le", "replace").rstrip("\0").strip()

        def codes() -> list[int]:
            return [code for (code,) in struct.iter_unpack("<H", take(2 * int.from_bytes(take(4), "little")))]

        text(), take(2)  # The vendor's extension, and the functional mode.
        operations, *_ = (codes() for _ in range(5))
        return cls(operations, text(), text(), text(), text())
