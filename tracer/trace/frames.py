"""The outer layer of a trace file: a magic, a version and checksummed frames."""

import os
import stat
import struct
import threading
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
import zstandard

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import other_kind
from offtrace.tracer.trace import limits
from offtrace.tracer.trace.checks import Check
from offtrace.tracer.trace.packing import MalformedError, pack, require, unpack

MAGIC = b"\x89offtrace\r\n\x1a"
FORMAT_VERSION = 2
PREAMBLE = MAGIC + struct.pack("<I", FORMAT_VERSION)
NOT_A_TRACE = other_kind("a trace", b"^" + MAGIC)

META, DATA, BLOCK, INDEX, TAIL = b"META", b"DATA", b"CALL", b"INDX", b"TAIL"
_LARGEST = {META: limits.META_BYTES, DATA: limits.CHUNK_BYTES, TAIL: 8}

_FIELDS = struct.Struct("<4sIIQ")
HEADER_BYTES = _FIELDS.size + 4
TAIL_BYTES = HEADER_BYTES + 8

Buffer = bytes | memoryview

_per_thread = threading.local()


class Header(NamedTuple):
    kind: bytes
    stored_size: int
    plain_size: int  # 0 if the body is stored as it is
    checksum: int


class DamagedTraceError(OfftraceError):
    """A frame fails its checksum, or breaks the format."""


class Blame(NamedTuple):
    """A context that reports malformed contents as damage to one frame."""

    path: Path
    offset: int

    def error(self, fault: str) -> DamagedTraceError:
        return DamagedTraceError(
            f"{self.path} is damaged: the frame at byte {self.offset} {fault}; "
            "copy or record it again"
        )

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, MalformedError):
            raise self.error(str(error)) from None


def compress(body: Buffer, *, in_haste: bool = False) -> bytes:
    """Haste takes a third of the time, and finds only long repetitions."""
    if not hasattr(_per_thread, "compressors"):
        hasty = zstandard.ZstdCompressionParameters.from_level(-7, hash_log=12)
        _per_thread.compressors = (
            zstandard.ZstdCompressor(level=1),
            zstandard.ZstdCompressor(compression_params=hasty),
        )
    compressor: zstandard.ZstdCompressor = _per_thread.compressors[in_haste]
    return compressor.compress(body)


def encode(
    kind: bytes, body: Buffer, *, compressed: bool = True, in_haste: bool = False
) -> tuple[bytes, Buffer]:
    """A frame's header and its stored body."""
    stored = min(body, compress(body, in_haste=in_haste), key=len) if compressed else body
    plain_size = 0 if stored is body else len(body)
    fields = _FIELDS.pack(kind, len(stored), plain_size, xxhash.xxh3_64_intdigest(stored))
    return fields + struct.pack("<I", zlib.crc32(fields)), stored


def opening(meta: Mapping[str, Any]) -> bytes:
    """The bytes at the start of a file."""
    return b"".join((PREAMBLE, *encode(META, pack(meta))))


class FrameReader:
    """Reads frames by their offset. Safe to use from several threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = open(path, "rb", buffering=0, opener=_without_waiting)  # noqa: SIM115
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
        if self._file.closed:
            raise OfftraceError(f"{self.path} has been closed; read from it inside the `with`")
        try:
            return os.pread(self._file.fileno(), size, offset)
        except OSError as error:
            raise OfftraceError(
                f"cannot read {self.path}: {error.strerror}; a trace must be a regular file"
            ) from None

    def _read_version(self) -> int:
        if not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            raise OfftraceError(f"{self.path} is not a regular file; save the trace to one first")
        preamble = self._bytes_at(0, len(PREAMBLE))
        if preamble and PREAMBLE.startswith(preamble):
            return FORMAT_VERSION
        if len(preamble) < len(PREAMBLE) or not preamble.startswith(MAGIC):
            raise OfftraceError(f"{self.path} {_what_it_is(preamble)}")
        version = int.from_bytes(preamble[len(MAGIC) :], "little")
        if not 1 <= version <= FORMAT_VERSION:
            raise OfftraceError(
                f"{self.path} has format {version}, and this offtrace reads formats 1 to "
                f"{FORMAT_VERSION}; upgrade offtrace (if no newer one wrote it, it is damaged)"
            )
        return version

    def header(self, offset: int) -> Header | None:
        """None if the file ends before the frame does."""
        raw = self._bytes_at(offset, HEADER_BYTES)
        if len(raw) < HEADER_BYTES:
            return None
        if zlib.crc32(raw[:-4]) != int.from_bytes(raw[-4:], "little"):
            raise Blame(self.path, offset).error("has a header that fails its checksum")
        header = Header(*_FIELDS.unpack(raw[:-4]))
        largest = _LARGEST.get(header.kind, limits.FRAME_BYTES)
        if max(header.stored_size, header.plain_size) > largest:
            raise Blame(self.path, offset).error(f"is larger than its limit of {largest:,} bytes")
        return header if offset + HEADER_BYTES + header.stored_size <= self.size else None

    def stored(self, offset: int, kind: bytes) -> tuple[bytes, int]:
        """A frame's checked body as it is in the file, and its header's `plain_size`."""
        header = self.header(offset)
        if header is None or header.kind != kind:
            raise Blame(self.path, offset).error("is not the one that was expected")
        stored = self._bytes_at(offset + HEADER_BYTES, header.stored_size)
        if xxhash.xxh3_64_intdigest(stored) != header.checksum:
            raise Blame(self.path, offset).error("fails its checksum")
        return stored, header.plain_size

    def whole_frame(self, offset: int) -> bytes:
        """With its header, for copying. Its body is not checked: the checksum goes with it."""
        if (header := self.header(offset)) is None:
            raise Blame(self.path, offset).error("is not the one that was expected")
        return self._bytes_at(offset, HEADER_BYTES + header.stored_size)

    def body(self, offset: int, kind: bytes) -> bytes:
        stored, plain_size = self.stored(offset, kind)
        if not plain_size:
            return stored
        try:
            if zstandard.frame_content_size(stored) == plain_size:
                return zstandard.decompress(stored)
        except zstandard.ZstdError:
            pass
        raise Blame(self.path, offset).error("cannot be decompressed")

    def chunk(self, offset: int, size: int) -> bytes:
        return self.sized(offset, self.body(offset, DATA), size)

    def sized(self, offset: int, chunk: bytes, size: int) -> bytes:
        if len(chunk) != size:
            raise Blame(self.path, offset).error("is not of the size that was expected")
        return chunk

    def unpacked(self, offset: int, kind: bytes, check: Check) -> dict[str, Any]:
        with Blame(self.path, offset):
            plain: dict[str, Any] = unpack(self.body(offset, kind))
            require(check([plain]), "lacks something, or has a value of the wrong type")
        return plain

    def walk(self, offset: int = len(PREAMBLE)) -> Iterator[tuple[bytes, int, int]]:
        """The kind, start and end of each whole frame from `offset` on."""
        while header := self.header(offset):
            end = offset + HEADER_BYTES + header.stored_size
            yield header.kind, offset, end
            offset = end

    def index_offset(self, tail: int) -> int:
        """Where the index is, by the TAIL frame that follows it."""
        offset = int.from_bytes(self.body(tail, TAIL), "little")
        if offset >= tail or next(self.walk(offset), None) != (INDEX, offset, tail):
            raise Blame(self.path, tail).error("does not follow the index")
        return offset

    def tail_offset(self) -> int | None:
        """None if the file is truncated. Such a file may end in data that looks like a TAIL."""
        tail = max(0, self.size - TAIL_BYTES)
        try:
            self.index_offset(tail)
        except DamagedTraceError:
            return None
        return tail


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would wait for a writer."""
    return os.open(path, flags | os.O_NONBLOCK)


def _what_it_is(start: bytes) -> str:
    if not start:
        return "is empty, so it is not an offtrace trace; copy or record it again"
    if sum(ours == theirs for ours, theirs in zip(MAGIC, start, strict=False)) > len(MAGIC) / 2:
        return "is damaged: its first bytes have changed; copy it again, as a binary file"
    return "is not an offtrace trace; name a file made by `offtrace record`"
