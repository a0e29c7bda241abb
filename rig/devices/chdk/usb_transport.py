"""PTP over USB bulk endpoints."""

import errno
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import libusb_package
import usb.core
import usb.util

from rig.devices.chdk.ptp import Container, Message, PtpError, Sink, UsbReply, usb_container
from rig.devices.firmware import firmware_folder

CANON_VENDOR = 0x04A9
_STILL_IMAGE_CLASS = 6
# Linux allows 16 MiB of USB buffers in all, which 32 cameras and a few webcams must share.
_LARGEST_READ_BYTES = 2**18
# Control replies are short, but a first read must hold a whole number of packets of any size.
_SMALLEST_READ_BYTES = 4096
_FIRST_DRAIN_WAIT_MS = 30
# The rest of an interrupted download comes regardless, with a pause for each read of the card.
_CARD_PAUSE_MS = 1500
_MOST_DRAINED_READS = 2**31 // _LARGEST_READ_BYTES + 16
_RESET_REQUEST, _STATUS_REQUEST = 0x66, 0x67

_INSTALL_RULE = f"copy {firmware_folder() / '70-multicam-rig.rules'} to /etc/udev/rules.d/"
_PERMISSIONS = ("this user may not open it", f"As root, {_INSTALL_RULE}, and plug it in again")
_GONE = ("it was unplugged or switched off", "Check its cable and power")
_HELD = (
    ("ptpcamerad holds it", "Quit Photos and Image Capture, stop ptpcamerad, and connect at once")
    if sys.platform == "darwin"
    else ("another program, such as gvfs, holds it", f"Run `gio mount -s gphoto2`, and as root {_INSTALL_RULE}")
)


@contextmanager
def _usb_errors() -> Iterator[None]:
    try:
        yield
    except usb.core.USBTimeoutError as error:
        raise PtpError("it does not answer") from error
    except usb.core.USBError as error:
        known = {errno.EACCES: _PERMISSIONS, errno.EBUSY: _HELD, errno.ENODEV: _GONE}
        other = (f"USB failed ({error.strerror})", "Try another cable, hub or supply")
        raise PtpError(*known.get(error.errno, other)) from error
    except ValueError as error:  # How pyusb reports a descriptor that it may not read.
        raise PtpError(*_PERMISSIONS) from error
    except NotImplementedError as error:
        raise PtpError("Windows has no suitable driver for it", "Install WinUSB for the camera with Zadig") from error


def canon_devices(backend: Any = None) -> list[Any]:
    backend = backend or libusb_package.get_libusb1_backend()
    if backend is None:
        raise PtpError("libusb could not start on this computer", "Check that it has USB, and reinstall libusb-package")
    with _usb_errors():
        return list(usb.core.find(find_all=True, idVendor=CANON_VENDOR, backend=backend))


class UsbTransport:
    # Bus and address of each device that this process has open; a search must leave those alone.
    claimed: ClassVar[set[tuple[int, int]]] = set()
    searching: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, device: Any, interface: Any) -> None:
        self._device, self._interface = device, interface.bInterfaceNumber
        bulk = [end for end in interface if usb.util.endpoint_type(end.bmAttributes) == usb.util.ENDPOINT_TYPE_BULK]
        self._out, self._in = sorted(bulk, key=lambda end: end.bEndpointAddress)

    @classmethod
    def open(cls, device: Any) -> UsbTransport:
        try:
            with _usb_errors():
                interface = usb.util.find_descriptor(device[0], bInterfaceClass=_STILL_IMAGE_CLASS)
                if interface is None:
                    raise PtpError("it is no camera")
                usb.util.claim_interface(device, interface.bInterfaceNumber)
        except PtpError:
            usb.util.dispose_resources(device)
            raise
        cls.claimed.add((device.bus, device.address))
        transport = cls(device, interface)
        transport._drain()
        return transport

    def transact(self, request: Message, data: bytes | None, sink: Sink, patience_s: float) -> Message:
        timeout_ms = round(patience_s * 1000)
        self._send(usb_container(Container.COMMAND, request), timeout_ms)
        if data is not None:
            self._send(usb_container(Container.DATA, Message(request.code, request.transaction), data), timeout_ms)
        reply, empty_reads = UsbReply(request, sink), 0
        while reply.response is None:
            size = min(max(reply.expected_bytes, _SMALLEST_READ_BYTES), _LARGEST_READ_BYTES)
            with self._transferring():
                received = self._in.read(size + -size % self._in.wMaxPacketSize, timeout_ms).tobytes()
            # One empty read is the packet that ends a container of whole packets.
            empty_reads = 0 if received else empty_reads + 1
            if empty_reads > 2:
                raise PtpError("it sends only empty packets")
            reply.feed(received)
        return reply.response

    def reset(self) -> None:
        with _usb_errors():
            self._device.ctrl_transfer(0x21, _RESET_REQUEST, 0, self._interface, None, 2000)
            self._device.ctrl_transfer(0xA1, _STATUS_REQUEST, 0, self._interface, 4, 2000)

    def close(self, reset_port: bool = False) -> None:
        if reset_port and sys.platform != "win32":  # WinUSB cannot, and does not need to.
            with suppress(usb.core.USBError):
                self._device.reset()
        with suppress(usb.core.USBError):
            usb.util.dispose_resources(self._device)
        self.claimed.discard((self._device.bus, self._device.address))

    def _drain(self) -> None:
        """An answer that came too late would pass for the next one's. Unlike a reset, this is safe while filming."""
        try:
            self._in.read(_LARGEST_READ_BYTES, _FIRST_DRAIN_WAIT_MS)
        except usb.core.USBError as error:
            self._clear_stall(error)
        else:
            self.wait_for_silence()

    def wait_for_silence(self) -> None:
        """Reads and discards until the camera has sent nothing for longer than it pauses in a download."""
        try:
            for _ in range(_MOST_DRAINED_READS):
                self._in.read(_LARGEST_READ_BYTES, _CARD_PAUSE_MS)
        except usb.core.USBError as error:
            self._clear_stall(error)

    def _clear_stall(self, error: usb.core.USBError) -> None:
        """Only after a stall: some devices lose step when an endpoint that has none is cleared."""
        for endpoint in (self._in, self._out) if error.errno == errno.EPIPE else ():
            with suppress(usb.core.USBError):
                endpoint.clear_halt()

    @contextmanager
    def _transferring(self) -> Iterator[None]:
        with _usb_errors():
            try:
                yield
            except usb.core.USBError as error:
                self._clear_stall(error)
                raise

    def _send(self, container: bytes, timeout_ms: int) -> None:
        with self._transferring():
            if self._out.write(container, timeout_ms) != len(container):
                raise PtpError("it took only part of a request")
            if len(container) % self._out.wMaxPacketSize == 0:
                self._out.write(b"", timeout_ms)
