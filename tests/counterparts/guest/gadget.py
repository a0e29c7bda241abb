"""A simulated camera on the kernel's virtual USB bus, through FunctionFS."""

import itertools
import os
import struct
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from rig.devices.chdk.ptp import Container, Message
from rig.devices.chdk.usb_transport import canon_devices
from rig.sim.responder import takes_data
from tests.support.running import wait_for

PACKET_BYTES = 512
_CONFIGFS, _ENDPOINTS = Path("/sys/kernel/config"), Path("/run/ptp")
_GADGET = _CONFIGFS / "usb_gadget" / "camera"
# From the kernel's functionfs.h.
_STRINGS_MAGIC, _DESCRIPTORS_MAGIC, _HAS_FULL_AND_HIGH_SPEED, _SETUP_EVENT = 2, 3, 3, 4
_HEADER = struct.Struct("<IHHI")


def _descriptors(packet_bytes):
    still_image_interface = bytes([9, 4, 0, 0, 3, 6, 1, 1, 0])
    endpoints = [(0x81, 2, packet_bytes, 0), (0x02, 2, packet_bytes, 0), (0x83, 3, 8, 9)]
    return still_image_interface + b"".join(struct.pack("<BBBBHB", 7, 5, *endpoint) for endpoint in endpoints)


class Gadget:
    """It lasts as long as the guest. Its `responder` can be changed at any time."""

    def __init__(self):
        self.responder = None
        self.empty_packets_sent = 0
        subprocess.run(["mount", "-t", "configfs", "none", _CONFIGFS], check=True)
        for folder in (_GADGET, _GADGET / "configs" / "c.1", _GADGET / "functions" / "ffs.ptp", _ENDPOINTS):
            folder.mkdir()
        (_GADGET / "idVendor").write_text("0x04a9")
        (_GADGET / "idProduct").write_text("0x3271")
        (_GADGET / "configs" / "c.1" / "ffs.ptp").symlink_to(_GADGET / "functions" / "ffs.ptp")
        subprocess.run(["mount", "-t", "functionfs", "ptp", _ENDPOINTS], check=True)
        self._control = os.open(_ENDPOINTS / "ep0", os.O_RDWR)
        body = struct.pack("<III", _HAS_FULL_AND_HIGH_SPEED, 4, 4) + _descriptors(64) + _descriptors(PACKET_BYTES)
        os.write(self._control, struct.pack("<II", _DESCRIPTORS_MAGIC, 8 + len(body)) + body)
        os.write(self._control, struct.pack("<IIII", _STRINGS_MAGIC, 16, 0, 0))
        self._to_host, self._from_host = (os.open(_ENDPOINTS / name, os.O_RDWR) for name in ("ep1", "ep2"))
        for loop in (self._answer_control_requests, self._answer_operations):
            threading.Thread(target=loop, daemon=True).start()

    def plug_in(self):
        (_GADGET / "UDC").write_text("dummy_udc.0")
        wait_for(lambda: list(Path("/sys/bus/usb/devices").glob("1-1:1.0")) and canon_devices())

    def unplug(self):
        (_GADGET / "UDC").write_text("\n")
        wait_for(lambda: not canon_devices())

    def _answer_control_requests(self):
        while True:
            with suppress(OSError):
                request_type, _, _, _, length, event = struct.unpack("<BBHHHB3x", os.read(self._control, 12))
                if event == _SETUP_EVENT and request_type & 0x80:
                    os.write(self._control, struct.pack("<HH", 4, 0x2001)[:length])
                elif event == _SETUP_EVENT:
                    os.read(self._control, length)

    def _answer_operations(self):
        while True:
            try:
                request = Message.unpack(self._receive()[6:])
                data = self._receive()[_HEADER.size :] if takes_data(request) else b""
                if answer := self.responder.answer(request, data):
                    self._reply(request, answer)
            except OSError:  # Unplugged, or reset.
                time.sleep(0.05)

    def _reply(self, request, answer):
        if answer.pieces is not None:
            header = _HEADER.pack(_HEADER.size + answer.size, Container.DATA, request.code, request.transaction)
            self._send(itertools.chain([header], answer.pieces))
        body = Message(answer.code, request.transaction, answer.parameters).pack()
        self._send([struct.pack("<IH", 6 + len(body), Container.RESPONSE) + body])

    def _receive(self):
        """Only a short or empty packet ends this read, so a host that forgot the empty one would hang."""
        container = os.read(self._from_host, 2**17)
        assert len(container) == int.from_bytes(container[:4], "little")
        return container

    def _send(self, pieces):
        rest = b""
        for piece in pieces:
            rest += piece
            if whole_bytes := len(rest) - len(rest) % PACKET_BYTES:
                os.write(self._to_host, rest[:whole_bytes])
                rest = rest[whole_bytes:]
        self.empty_packets_sent += not rest
        os.write(self._to_host, rest)
