"""Whatever a device sends, a parser gives a result or a DeviceError, in bounded memory."""

import struct
import tracemalloc
from contextlib import contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.devices.chdk import ptp
from rig.devices.chdk.live_view import decode_live_view
from rig.errors import DeviceError

words = st.integers(0, 2**32 - 1)
telling_words = st.sampled_from([0, 1, 2, 3, 4, 8, 12, 32, 68, 240, 720, 2**31, 2**32 - 1]) | words
structured = st.lists(telling_words, max_size=30).map(lambda values: struct.pack(f"<{len(values)}I", *values))
REQUEST = ptp.Message(0x9999, 1)


@contextmanager
def bounded():
    tracemalloc.start()
    try:
        with suppress(DeviceError):
            yield
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@given(st.binary(max_size=1500), st.lists(words, max_size=5), st.integers(1, 600))
def test_a_usb_reply_is_the_same_in_pieces_of_any_size(payload, parameters, piece):
    response, received = ptp.Message(0x2001, 1, tuple(parameters)), bytearray()
    data = ptp.usb_container(ptp.Container.DATA, REQUEST, payload) + ptp.usb_container(ptp.Container.RESPONSE, response)
    reply = ptp.UsbReply(REQUEST, received.extend)
    for start in range(0, len(data), piece):
        reply.feed(data[start : start + piece])
    assert (reply.response, received) == (response, payload)


def test_a_command_has_the_bytes_of_the_standard():
    assert (
        ptp.usb_container(ptp.Container.COMMAND, ptp.Message(0x1002, 0, (1,))).hex(" ", 4)
        == "10000000 01000210 00000000 01000000"
    )


@given(st.binary(max_size=200) | structured)
@pytest.mark.parametrize(
    "parse",
    [
        lambda data: ptp.UsbReply(REQUEST, len).feed(data),
        lambda data: ptp.ip_header(data.ljust(8)[:8]),
        ptp.Message.unpack,
        ptp.DeviceInfo.unpack,
        decode_live_view,
        lambda data: decode_live_view(struct.pack("<9I", 2, 2, 0, 0, 0, 32, 0, 0, 0) + data),
    ],
    ids=["usb", "ip", "message", "device info", "live view", "live view descriptor"],
)
def test_any_bytes(parse, data):
    with bounded():
        parse(data)


def test_live_view_has_signed_chroma_and_four_pixels_in_six_bytes():
    header = struct.pack("<8i", 2, 2, 0, 0, 0, 32, 0, 0) + struct.pack("<9i", 0, 68, 4, 4, 3, 0, 0, 0, 0)
    row = struct.pack("<bBbBBB", -20, 50, 40, 100, 150, 200)
    assert decode_live_view(header + 3 * row)[0].tolist() == [
        [106, 28, 14],
        [156, 78, 64],
        [206, 128, 114],
        [255, 178, 164],
    ]
