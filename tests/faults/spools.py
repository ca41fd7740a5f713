"""What agents have spooled, read with none of the product's code."""

import ctypes
import os
import struct
from collections import defaultdict
from typing import NamedTuple

SEGMENT_HEADER_BYTES = 16
ENTRY_HEADER = struct.Struct("<QIIHHI")
PROFILES, CAPTURES = 0, 1
MESSAGE_HEADER = b"LSTP\x01"
KIND_SAMPLE = 0

zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_getFrameContentSize.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
zstd.ZSTD_decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2


def fields(data):
    """From each field number of a protobuf message to its values."""
    found, at = defaultdict(list), 0

    def take(count):
        nonlocal at
        at += count
        return data[at - count : at]

    def varint():
        value = shift = 0
        while (byte := take(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    while at < len(data):
        number, kind = divmod(varint(), 8)
        value = varint() if kind == 0 else take(varint() if kind == 2 else {1: 8, 5: 4}[kind])
        found[number].append(value)
    return found


def last(values, default=0):
    return values[-1] if values else default


class Message(NamedTuple):
    """The field numbers are those of common/wire.proto."""

    run: int
    sequence: int
    job: str
    start_ns: int
    end_ns: int
    offset_ns: int
    samples: int
    data: bytes

    @classmethod
    def decode(cls, data):
        packed = data.removeprefix(MESSAGE_HEADER)
        plain = ctypes.create_string_buffer(zstd.ZSTD_getFrameContentSize(packed, len(packed)))
        assert zstd.ZSTD_decompress(plain, len(plain), packed, len(packed)) == len(plain)
        batch = fields(plain.raw)
        totals = map(fields, fields(last(batch[14], b""))[1])
        return cls(
            int.from_bytes(last(batch[2]), "little", signed=True),
            last(batch[3]),
            last(batch[4], b"").decode(),
            *(last(batch[number]) for number in (5, 6, 7)),
            sum(last(total[6]) for total in totals if last(total[1]) == KIND_SAMPLE),
            data,
        )


def entries(segment, at=SEGMENT_HEADER_BYTES):
    """The topic, data and end of each whole entry."""
    while at + ENTRY_HEADER.size <= len(segment):
        _, _, data_bytes, key_bytes, topic, _ = ENTRY_HEADER.unpack_from(segment, at)
        at += ENTRY_HEADER.size + key_bytes + data_bytes
        if at <= len(segment):
            yield topic, segment[at - data_bytes : at], at


class Spool:
    """Keeps a spool's segments open, so that they outlive their deletion.

    An agent starts a segment before it is ready, and a test fills none. So it is enough to call
    hold() between that moment and the agent's stop, or after a kill and before the next start.
    """

    def __init__(self, data):
        self.folder = data / "spool"
        self._files = {}
        self._decoded = {}

    def close(self):
        for file in self._files.values():
            file.close()

    def hold(self):
        for path in set(self.folder.glob("*.seg")) - set(self._files):
            try:
                self._files[path] = path.open("rb")
            except FileNotFoundError:
                continue

    def messages(self):
        """Every profile and capture chunk so far, in order."""
        self.hold()
        found = []
        for _, file in sorted(self._files.items()):
            segment = os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
            found += [data for topic, data, _ in entries(segment) if topic in (PROFILES, CAPTURES)]
        for data in set(found) - set(self._decoded):
            self._decoded[data] = Message.decode(data)
        return [self._decoded[data] for data in found]
