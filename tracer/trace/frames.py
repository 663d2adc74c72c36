"""The outer layer of a trace file: a magic, a version and checksummed frames."""

import os
import struct
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import xxhash
import zstandard

from offtrace.tracer.errors import OfftraceError

MAGIC = b"\x89offtrace\r\n\x1a"
FORMAT_VERSION = 1
PREAMBLE = MAGIC + struct.pack("<I", FORMAT_VERSION)

META, DATA, BLOCK, INDEX, TAIL = b"META", b"DATA", b"CALL", b"INDX", b"TAIL"
LARGEST_FRAME = 1 << 30

_FIELDS = struct.Struct("<4sIIQ")
HEADER_BYTES = _FIELDS.size + 4
TAIL_BYTES = HEADER_BYTES + 8

_per_thread = threading.local()


class Header(NamedTuple):
    kind: bytes
    stored_size: int
    plain_size: int  # 0 if the body is stored as it is
    checksum: int


class DamagedTraceError(OfftraceError):
    def __init__(self, path: Path, offset: int, fault: str) -> None:
        super().__init__(
            f"{path} is damaged: the frame at byte {offset} {fault}; copy or record it again"
        )


def pack(value: Any) -> bytes:
    """Text from a program need not be UTF-8, so stray bytes pass through both ways."""
    return msgpack.packb(value, unicode_errors="surrogateescape") or b""


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, unicode_errors="surrogateescape", strict_map_key=False)


def compress(body: bytes) -> bytes:
    if not hasattr(_per_thread, "compressor"):
        _per_thread.compressor = zstandard.ZstdCompressor(level=1)
    compressor: zstandard.ZstdCompressor = _per_thread.compressor
    return compressor.compress(body)


def encode(kind: bytes, body: bytes, *, compressed: bool = True) -> tuple[bytes, bytes]:
    """A frame's header and its stored body."""
    stored = min(body, compress(body), key=len) if compressed else body
    plain_size = 0 if stored is body else len(body)
    fields = _FIELDS.pack(kind, len(stored), plain_size, xxhash.xxh3_64_intdigest(stored))
    return fields + struct.pack("<I", zlib.crc32(fields)), stored


class FrameReader:
    """Reads frames by their offset. Safe to use from several threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = path.open("rb", buffering=0)
        except OSError as error:
            raise OfftraceError(
                f"cannot read {path}: {error.strerror}; name a file made by `offtrace record`"
            ) from None
        try:
            self.version = self._read_version()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def _bytes_at(self, offset: int, size: int) -> bytes:
        try:
            return os.pread(self._file.fileno(), size, offset)
        except OSError as error:
            raise OfftraceError(
                f"cannot read {self.path}: {error.strerror}; a trace must be a regular file"
            ) from None

    def _read_version(self) -> int:
        preamble = self._bytes_at(0, len(PREAMBLE))
        if len(preamble) < len(PREAMBLE) or not preamble.startswith(MAGIC):
            raise OfftraceError(
                f"{self.path} is not an offtrace trace; name a file made by `offtrace record`"
            )
        version = int.from_bytes(preamble[len(MAGIC) :], "little")
        if version != FORMAT_VERSION:
            raise OfftraceError(
                f"{self.path} has format {version}, and this offtrace reads format "
                f"{FORMAT_VERSION}; upgrade offtrace"
            )
        return version

    def header(self, offset: int) -> Header | None:
        """None if the file ends before the frame does."""
        raw = self._bytes_at(offset, HEADER_BYTES)
        if len(raw) < HEADER_BYTES:
            return None
        if zlib.crc32(raw[:-4]) != int.from_bytes(raw[-4:], "little"):
            raise DamagedTraceError(self.path, offset, "has a header that fails its checksum")
        header = Header(*_FIELDS.unpack(raw[:-4]))
        if max(header.stored_size, header.plain_size) > LARGEST_FRAME:
            raise DamagedTraceError(self.path, offset, "is larger than a frame may be")
        return header if offset + HEADER_BYTES + header.stored_size <= self.size else None

    def body(self, offset: int, kind: bytes) -> bytes:
        header = self.header(offset)
        if header is None or header.kind != kind:
            raise DamagedTraceError(self.path, offset, "is not the one that was expected")
        stored = self._bytes_at(offset + HEADER_BYTES, header.stored_size)
        if xxhash.xxh3_64_intdigest(stored) != header.checksum:
            raise DamagedTraceError(self.path, offset, "fails its checksum")
        if not header.plain_size:
            return stored
        try:
            if zstandard.frame_content_size(stored) == header.plain_size:
                return zstandard.decompress(stored)
        except zstandard.ZstdError:
            pass
        raise DamagedTraceError(self.path, offset, "cannot be decompressed")

    def walk(self, offset: int) -> Iterator[tuple[bytes, int, int]]:
        """The kind, start and end of each whole frame from `offset` on."""
        while header := self.header(offset):
            end = offset + HEADER_BYTES + header.stored_size
            yield header.kind, offset, end
            offset = end

    def index_offset(self) -> int | None:
        """Where the file's last frame says that the index is, if that frame is there."""
        offset = self.size - TAIL_BYTES
        if offset < len(PREAMBLE) or self._bytes_at(offset, len(TAIL)) != TAIL:
            return None
        return int.from_bytes(self.body(offset, TAIL), "little")
