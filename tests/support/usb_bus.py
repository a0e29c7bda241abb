"""A pyusb backend that carries PTP to simulated cameras in USB's own packets."""

import errno
import struct
from collections import deque
from types import SimpleNamespace

import usb.backend
import usb.core

from rig.devices.chdk.ptp import Message
from rig.sim.responder import takes_data

BULK_OUT, BULK_IN, INTERRUPT_IN = 0x02, 0x81, 0x83


class Descriptor(SimpleNamespace):
    def __getattr__(self, name):
        return 0


class UsbCamera:
    def __init__(self, responder, address, packet_bytes=512):
        self.responder, self.address, self.packet_bytes = responder, address, packet_bytes
        self.open_error = None
        self.is_wedged = self.is_stalled = False
        self.largest_read_bytes = 2**30
        self.resets = self.port_resets = 0
        self.request, self.arriving, self.transfers = None, b"", deque()

    def write(self, data):
        """As on the bus, only a short or empty packet ends a transfer."""
        self.arriving += data
        if self.is_wedged or (data and len(data) % self.packet_bytes == 0):
            return
        container, self.arriving = self.arriving, b""
        length, kind = struct.unpack_from("<IH", container)
        assert length == len(container)
        if kind == 1:
            self.request = Message.unpack(container[6:])
        if kind == 2 or not takes_data(self.request):
            self.reply(self.responder.answer(self.request, container[12:] if kind == 2 else b""))

    def reply(self, answer):
        if answer is None:
            return
        code, transaction = self.request.code, self.request.transaction
        if answer.pieces is not None:
            self.transfers.append(
                struct.pack("<IHHI", 12 + answer.size, 2, code, transaction) + b"".join(answer.pieces)
            )
        body = Message(answer.code, transaction, answer.parameters).pack()
        self.transfers.append(struct.pack("<IH", 6 + len(body), 3) + body)

    def read(self, size):
        assert size % self.packet_bytes == 0, "a read of part of a packet overflows"
        if self.is_stalled:
            raise usb.core.USBError("pipe", -9, errno.EPIPE)
        if not self.transfers:
            raise usb.core.USBTimeoutError("timed out", -7, errno.ETIMEDOUT)
        size, transfer = min(size, self.largest_read_bytes), self.transfers.popleft()
        if len(transfer) >= size:  # What is left may be nothing but the empty packet.
            self.transfers.appendleft(transfer[size:])
        return transfer[:size]

    def reset(self):
        self.resets, self.is_wedged, self.arriving = self.resets + 1, False, b""
        self.transfers.clear()


class UsbBus(usb.backend.IBackend):
    def __init__(self, cameras):
        self.cameras = cameras

    def enumerate_devices(self):
        return [camera for camera in self.cameras if camera.responder.is_on_bus]

    def get_device_descriptor(self, camera):
        return Descriptor(idVendor=0x04A9, idProduct=0x3271, bNumConfigurations=1, bus=1, address=camera.address)

    def get_configuration_descriptor(self, camera, configuration):
        return Descriptor(bNumInterfaces=1, bConfigurationValue=1)

    def get_interface_descriptor(self, camera, interface, alternative, configuration):
        if alternative:
            raise IndexError
        return Descriptor(bInterfaceClass=6, bNumEndpoints=3)

    def get_endpoint_descriptor(self, camera, endpoint, interface, alternative, configuration):
        address, kind = [(INTERRUPT_IN, 3), (BULK_IN, 2), (BULK_OUT, 2)][endpoint]
        return Descriptor(bEndpointAddress=address, bmAttributes=kind, wMaxPacketSize=camera.packet_bytes)

    def open_device(self, camera):
        if camera.open_error:
            raise camera.open_error
        return camera

    def get_configuration(self, camera):
        return 1

    def close_device(self, camera):
        pass

    def claim_interface(self, camera, interface):
        pass

    def release_interface(self, camera, interface):
        pass

    def bulk_write(self, camera, endpoint, interface, data, timeout):
        assert endpoint == BULK_OUT
        try:
            camera.write(data.tobytes())
        except ConnectionError as error:
            raise usb.core.USBError("no device", -4, errno.ENODEV) from error
        return len(data)

    def bulk_read(self, camera, endpoint, interface, buffer, timeout):
        assert endpoint == BULK_IN
        assert len(buffer) <= 16 * 2**20 // 32, "Linux has 16 MiB of USB buffers for all cameras together"
        data = camera.read(len(buffer))
        memoryview(buffer)[: len(data)] = data
        return len(data)

    def reset_device(self, camera):
        camera.port_resets += 1

    def clear_halt(self, camera, endpoint):
        camera.is_stalled = False

    def ctrl_transfer(self, camera, request_type, request, value, index, data, timeout):
        if (request_type, request) == (0x21, 0x66):
            camera.reset()
        return len(data)
