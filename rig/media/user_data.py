"""Removing the text that cameras and encoders put inside a video stream, such as dates, places and names."""

import re
from collections.abc import Callable, Iterator

FILTERED_CODECS = ("h264", "hevc", "mjpeg")
# SEI messages that hold user data. The others, such as recovery points and HDR levels, are needed for playing.
_USER_DATA_TYPES = (4, 5)
_START_CODE = b"\0\0\1"
_JPEG_COMMENT, _JPEG_START_OF_SCAN = 0xFE, 0xDA
# APP0 holds the pixels' shape and the order of fields, and APP14 the colour transform.
_JPEG_APPLICATION_MARKERS = set(range(0xE1, 0xF0)) - {0xEE}
_HEVC_SEI_TYPES = (39, 40)
_HVCC_HEADER_BYTES = 22


class UserDataFilter:
    """For H.264, HEVC and Motion JPEG. Data in other codecs passes unchanged."""

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self._codec, self._extradata = codec, extradata
        self._header_bytes = 1 if codec == "h264" else 2
        # In MP4 and Matroska each unit follows its length. Elsewhere it follows a start code.
        self._length_bytes = 0
        shortest = 6 if codec == "h264" else _HVCC_HEADER_BYTES
        if codec in ("h264", "hevc") and extradata and extradata[0] == 1 and len(extradata) > shortest:
            self._length_bytes = (extradata[4 if codec == "h264" else _HVCC_HEADER_BYTES - 1] & 3) + 1

    @property
    def extradata(self) -> bytes | None:
        if self._extradata is None or self._codec not in ("h264", "hevc"):
            return self._extradata
        if not self._length_bytes:
            return self.packet(self._extradata)
        return _filter_hvcc(self._extradata, self._unit) if self._codec == "hevc" else self._extradata

    def packet(self, data: bytes) -> bytes:
        if self._codec == "mjpeg":
            return _without_jpeg_comments(data)
        if self._codec not in ("h264", "hevc"):
            return data
        if size := self._length_bytes:
            return b"".join(
                len(kept).to_bytes(size) + kept for unit in _sized(data, size) if (kept := self._unit(unit))
            )
        units = (self._unit(unit.rstrip(b"\0")) for unit in data.split(_START_CODE)[1:])
        return b"".join(b"\0" + _START_CODE + unit for unit in units if unit)

    def _unit(self, unit: bytes) -> bytes:
        """Empty if nothing of it is left."""
        if not unit or not (unit[0] & 31 == 6 if self._codec == "h264" else unit[0] >> 1 & 63 in _HEVC_SEI_TYPES):
            return unit
        payload = unit[self._header_bytes :].replace(b"\0\0\3", b"\0\0")
        kept = b"".join(message for kind, message in _sei_messages(payload) if kind not in _USER_DATA_TYPES)
        escaped = re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\0\0\3", kept + b"\x80")
        return unit[: self._header_bytes] + escaped if kept else b""


def _sized(data: bytes, length_bytes: int) -> Iterator[bytes]:
    at = 0
    while at < len(data):
        start = at + length_bytes
        at = start + int.from_bytes(data[at:start])
        yield data[start:at]


def _sei_messages(payload: bytes) -> Iterator[tuple[int, bytes]]:
    """Each whole message with its type. A type and a size are each a run of bytes that are added up."""
    header, at = re.compile(rb"(\xff*[^\xff])(\xff*[^\xff])"), 0
    while (match := header.match(payload, at)) and (end := match.end() + sum(match[2])) < len(payload):
        yield sum(match[1]), payload[at:end]
        at = end


def _filter_hvcc(record: bytes, filter_unit: Callable[[bytes], bytes]) -> bytes:
    """HEVC's configuration record is a header and then arrays of units, among which may be SEI."""
    arrays, at = [], _HVCC_HEADER_BYTES + 1
    for _ in range(record[_HVCC_HEADER_BYTES]):
        kind, count, at = record[at : at + 1], int.from_bytes(record[at + 1 : at + 3]), at + 3
        units: list[bytes] = []
        for _ in range(count):
            start, at = at + 2, at + 2 + int.from_bytes(record[at : at + 2])
            units += filter(None, [filter_unit(record[start:at])])
        if units:
            arrays.append(kind + len(units).to_bytes(2) + b"".join(len(unit).to_bytes(2) + unit for unit in units))
    return record[:_HVCC_HEADER_BYTES] + bytes([len(arrays)]) + b"".join(arrays)


def _without_jpeg_comments(jpeg: bytes) -> bytes:
    kept, at = [jpeg[:2]], 2
    while at + 4 <= len(jpeg) and jpeg[at] == 0xFF and jpeg[at + 1] != _JPEG_START_OF_SCAN:
        if jpeg[at + 1] == 0xFF:  # Padding.
            at += 1
            continue
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if jpeg[at + 1] != _JPEG_COMMENT and jpeg[at + 1] not in _JPEG_APPLICATION_MARKERS:
            kept.append(jpeg[at:end])
        at = end
    return b"".join([*kept, jpeg[at:]])
