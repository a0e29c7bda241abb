"""PTP over TCP."""

import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from rig.devices.chdk import ptp
from rig.devices.chdk.ptp import Message, Packet, PtpError, Sink

DEFAULT_PORT = 15740
_CONNECT_S = 3.0
_PIECE_BYTES = 2**20


@contextmanager
def _link_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise PtpError("it does not answer") from error
    except OSError as error:
        raise PtpError(f"the connection failed ({error.strerror})") from error


class IpTransport:
    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []

    @classmethod
    def open(cls, host: str, port: int) -> IpTransport:
        transport = cls()
        try:
            with _link_errors():
                ack = transport._greet((host, port), Packet.INIT_COMMAND, ptp.ip_greeting("multicam-rig"))
                transport._greet((host, port), Packet.INIT_EVENT, ack[:4])
        except PtpError:
            transport.close()
            raise
        return transport

    def transact(self, request: Message, data: bytes | None, sink: Sink, patience_s: float) -> Message:
        outgoing = ptp.ip_packet(Packet.REQUEST, struct.pack("<I", 1 if data is None else 2) + request.pack())
        if data is not None:
            outgoing += ptp.ip_data_start(request.transaction, len(data)) + ptp.ip_data(request.transaction, data, True)
        with _link_errors():
            link = self._sockets[0]
            link.settimeout(patience_s)
            link.sendall(outgoing)
            while True:
                kind, size = ptp.ip_header(receive_exactly(link, ptp.IP_HEADER_BYTES))
                if kind in (Packet.DATA, Packet.END_DATA):
                    receive_exactly(link, 4)
                    for start in range(4, size, _PIECE_BYTES):
                        sink(receive_exactly(link, min(_PIECE_BYTES, size - start)))
                elif kind == Packet.START_DATA:
                    receive_exactly(link, size)
                elif kind == Packet.RESPONSE:
                    response = Message.unpack(receive_exactly(link, size))
                    if response.transaction != request.transaction:
                        raise PtpError("it answered another request")
                    return response
                else:
                    raise PtpError(f"it sent an unexpected PTP/IP packet (type {kind})")

    def reset(self) -> None:
        """A new connection is all the reset there is."""

    def wait_for_silence(self) -> None:
        """What an old connection was sent never reaches a new one."""

    def close(self, reset_port: bool = False) -> None:
        for link in self._sockets:
            link.close()

    def _greet(self, address: tuple[str, int], kind: Packet, body: bytes) -> bytes:
        link = socket.create_connection(address, _CONNECT_S)
        self._sockets.append(link)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(ptp.ip_packet(kind, body))
        answer, size = ptp.ip_header(receive_exactly(link, ptp.IP_HEADER_BYTES))
        if answer != kind + 1:
            raise PtpError("it refused the connection", "Close any other program that uses it")
        return receive_exactly(link, size)


def receive_exactly(link: socket.socket, size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := link.recv(size)):
            raise PtpError("the connection was closed")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
