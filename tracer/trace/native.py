"""Calls the C loops of agent/blocks, which run without Python's lock."""

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import fields
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.columns import TYPES, Column, Columns
from offtrace.tracer.trace.packing import MALFORMED, MalformedError

LIBRARY = "libofftrace-blocks.so"
_PARAMETERS = {"merge": 5, "join": 3, "planes": 4, "tally": 7, "rows": 6, "issue": 2}
_PARAMETERS |= {"split": 7, "collect": 1}
_NO_MEMORY, _FAULTS = -1, {-2: MALFORMED, -3: "has a record with the wrong values"}
_PLANE_BYTES_A_RECORD = sum(np.dtype(type_).itemsize for type_ in TYPES)
_PLANE_HEADERS_BYTES = 512


class Lane(NamedTuple):
    """Consecutive heads in one ring, at least one."""

    heads: Column
    payload_end: int  # of the record before
    thread: int


class Event(IntEnum):
    """As in tally.c."""

    CLOSING, OPENING, REJECTED, CALLER, FACTS, LAUNCHES = range(6)


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(Path(__file__).parents[1] / "agent" / "built" / LIBRARY))
    except OSError:
        raise OfftraceError("offtrace is not built; run `make` or install it again") from None
    for name, parameters in _PARAMETERS.items():
        function = getattr(library, f"offtrace_{name}")
        function.argtypes, function.restype = [ctypes.c_size_t] * parameters, ctypes.c_int64
    return library


def rows(payload: bytes, records: Column, encoded: Column, pool: Column) -> None:
    source = _address(np.frombuffer(payload, np.uint8))
    outputs = _address(encoded), _address(pool), len(pool)
    _library().offtrace_rows(source, _address(records), len(records), *outputs)


def issue(issuer: int, end: int) -> int:
    return int(_library().offtrace_issue(issuer, end))


def collect(issuer: int) -> int:
    return int(_library().offtrace_collect(issuer))


def _address(array: Column) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _addresses(columns: Columns) -> Column:
    """The columns must outlive the result."""
    arrays = [getattr(columns, field.name) for field in fields(columns)]
    assert all(a.dtype == t and a.flags.c_contiguous for a, t in zip(arrays, TYPES, strict=True))
    return np.array([*map(_address, arrays)], np.uint64)


def merged(lanes: Sequence[Lane]) -> Columns:
    count = sum(len(lane.heads) for lane in lanes)
    columns = Columns(*(np.empty(count, type_) for type_ in TYPES))
    rows = [(at := _address(heads), at + heads.nbytes, *rest) for heads, *rest in lanes]
    table, tree = np.array(rows, np.uint64), np.empty(4 * len(lanes), np.uint64)
    addresses = _addresses(columns)
    _library().offtrace_merge(
        _address(table), len(rows), _address(tree), _address(addresses), count
    )
    return columns


def joined(pieces: Sequence[bytes | memoryview]) -> memoryview:
    arrays = [np.frombuffer(piece, np.uint8) for piece in pieces]
    table = np.array([(_address(array), len(array)) for array in arrays], np.uint64)
    whole = np.empty(sum(map(len, arrays)), np.uint8)
    _library().offtrace_join(_address(table), len(arrays), _address(whole))
    return whole.data


def planes(columns: Columns) -> memoryview:
    """The packed `columns` of a block: planes of bytes, which are far smaller once compressed."""
    count, addresses = len(columns), _addresses(columns)
    steps = np.empty(count, np.uint64)
    packed = np.empty(_PLANE_BYTES_A_RECORD * count + _PLANE_HEADERS_BYTES, np.uint8)
    size = _library().offtrace_planes(_address(addresses), count, _address(steps), _address(packed))
    return packed.data[:size]


def tally(columns: Columns, threads: int, is_launch: Column) -> tuple[Column, list[list[int]]]:
    """Each function's entries, failures and time; and events, each with a row and a position."""
    addresses, totals = _addresses(columns), np.zeros((len(is_launch), 3), np.int64)
    events = np.empty((2 * len(columns) + 2, 3), np.int32)
    count = _library().offtrace_tally(
        *(_address(addresses), len(columns), threads),
        *(_address(is_launch), len(is_launch), _address(totals), _address(events)),
    )
    if count < 0:
        raise ValueError("a record names an unknown function or thread")
    return totals, events[:count].tolist()


class Split(NamedTuple):
    """There is a lane for each position in the records' lists, and a last one for their notes."""

    which: Column  # of each record, among the distinct records
    note_counts: Column  # of each distinct record
    numbers: list[Column]  # for each lane: of its items, among its distinct values
    counts: list[int]  # of each lane's distinct values
    packed: memoryview  # those values, lane after lane


def split(payload: bytes, spans: Column, width: int, most_notes: int) -> Split:
    """Reorders `spans`, which has a start and a size for each record, all within the payload."""
    assert spans.dtype == np.uint32
    assert spans.flags.c_contiguous
    count, size, lanes = len(spans), int(spans[:, 1].sum()), max(width, 0) + 1
    room = min(size, most_notes)
    words = 2 + lanes + count * (1 + lanes) + room
    out = np.empty(words + size // 8 + 1, np.int64)  # mostly left untouched
    source, start = _address(np.frombuffer(payload, np.uint8)), _address(out)
    distinct = _library().offtrace_split(
        source, _address(spans), count, width, room, start, start + 8 * words
    )
    if distinct < 0:
        raise MemoryError if distinct == _NO_MEMORY else MalformedError(_FAULTS[distinct])
    notes, size, *counts = out[: 2 + lanes].tolist()
    which, rest = out[2 + lanes :][:count], out[2 + lanes + count :]
    note_counts, *numbers = rest[: lanes * distinct].reshape(lanes, distinct)
    numbers.append(rest[lanes * distinct :][:notes])
    return Split(which, note_counts, numbers, counts, out[words:].data.cast("B")[:size])
