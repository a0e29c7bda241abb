"""A simulated camera's PTP/IP port."""

import socket
import struct

from rig.devices.chdk import ptp
from rig.devices.chdk.ip_transport import receive_exactly
from rig.devices.chdk.ptp import Message, Packet
from rig.sim.responder import Responder, takes_data


def serve_ptpip(responder: Responder, link: socket.socket) -> None:
    kind, _ = _packet(link)
    if not responder.is_on_bus:
        return
    if kind == Packet.INIT_EVENT:
        link.sendall(ptp.ip_packet(Packet.INIT_EVENT_ACK))
        while link.recv(256):
            pass
        return
    responder.has_session = False
    link.sendall(ptp.ip_packet(Packet.INIT_COMMAND_ACK, struct.pack("<I", 1) + ptp.ip_greeting("PowerShot A2500")))
    while True:
        request = Message.unpack(_packet(link)[1][4:])
        answer = responder.answer(request, _data(link) if takes_data(request) else b"")
        if answer is None:
            continue
        if answer.pieces is not None:
            link.sendall(ptp.ip_data_start(request.transaction, answer.size))
            left = answer.size
            for piece in answer.pieces:
                left -= len(piece)
                link.sendall(ptp.ip_data(request.transaction, piece, is_last=not left))
        link.sendall(
            ptp.ip_packet(Packet.RESPONSE, Message(answer.code, request.transaction, answer.parameters).pack())
        )


def _packet(link: socket.socket) -> tuple[int, bytes]:
    kind, size = ptp.ip_header(receive_exactly(link, ptp.IP_HEADER_BYTES))
    return kind, receive_exactly(link, size)


def _data(link: socket.socket) -> bytes:
    data, kind = b"", None
    while kind != Packet.END_DATA:
        kind, body = _packet(link)
        data += b"" if kind == Packet.START_DATA else body[4:]
    return data
