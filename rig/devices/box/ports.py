"""Finding and opening the trigger box's serial port."""

import socket
from pathlib import Path
from typing import Any, cast

import serial
from serial.tools import list_ports
from serial.urlhandler import protocol_socket

# Arduino's own, and the USB serial chips of its clones. Other ports may be instruments, and are left alone.
_ARDUINO_VENDORS = {0x2341, 0x2A03, 0x1A86, 0x0403}


class _NetworkPort(protocol_socket.Serial):
    """pyserial's own reads a line byte by byte and delays writes, either of which would bias the box's clock."""

    _socket: socket.socket

    def open(self) -> None:
        super().open()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def in_waiting(self) -> int:
        return super().in_waiting and len(self._socket.recv(4096, socket.MSG_PEEK))

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()


def open_port(port: str, **settings: Any) -> serial.Serial:
    """A device such as COM3, or socket://HOST:PORT."""
    if port.startswith("socket://"):
        return cast(serial.Serial, _NetworkPort(port, **settings))
    return serial.serial_for_url(port, **settings)


def likely_box_ports() -> list[str]:
    """By names that survive replugging, where the system has them."""
    stable = {str(link.resolve()): str(link) for link in Path("/dev/serial/by-id").glob("*")}
    return [stable.get(port.device, port.device) for port in list_ports.comports() if port.vid in _ARDUINO_VENDORS]
