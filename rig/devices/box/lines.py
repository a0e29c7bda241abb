"""The box's line protocol, without I/O: words, a star, and their CRC-16/CCITT-FALSE in hex."""

from binascii import crc_hqx

PROTOCOL_VERSION = 1
EVENT = "!"
MAX_LINE_BYTES = 95


def encode_line(*words: object) -> bytes:
    body = " ".join(map(str, words)).encode("ascii")
    return b"%s*%04X\n" % (body, crc_hqx(body, 0xFFFF))


class LineReader:
    """Noise, such as a bootloader's, and lines with a wrong checksum are dropped."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[list[str]]:
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = partial[: MAX_LINE_BYTES + 1]
        messages = []
        for line in lines:
            body, _, checksum = line.rstrip(b"\r").rpartition(b"*")
            if len(line) <= MAX_LINE_BYTES and body.isascii() and checksum == b"%04X" % crc_hqx(body, 0xFFFF):
                messages.append(body.decode().split())
        return [words for words in messages if len(words) >= 2]
