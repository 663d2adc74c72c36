"""The bytes that a call carries, and bytes as numbers. Large ones stay in the file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from offtrace.tracer.api import notes
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import Batch, batch_holding
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.data import CHUNK_BYTES, Blob, Data, chunks_of
from offtrace.tracer.trace.reader import Trace

DTYPES = (
    "float32", "float64", "float16", "int32", "uint32", "int64", "uint64", "int16", "uint16",
    "int8", "uint8",
)  # fmt: skip

_ROLES = {notes.INPUT: "sent", notes.OUTPUT: "received", notes.CONTENTS: "found"}
_LEAST_ARGUMENT_BYTES = 33  # smaller ones are shown in place
_LOADED_BYTES = 256 << 20  # more stays in the file


class Piece(NamedTuple):
    title: str
    data: Data
    row_bytes: int = 0  # if it has rows
    address: int = 0


def carries_data(call: Call) -> bool:
    return bool(call.note(notes.PENDING) or _own_pieces(call))


def pieces_of(trace: Trace, call: Call) -> Steps[list[Piece]]:
    """With the results that came after the call had returned."""
    pieces = _own_pieces(call)
    awaited = {note["command"] for note in call.notes(notes.PENDING)}
    for number in range(batch_holding(trace, call.id).number, len(trace.index.blocks)):
        if not awaited:
            break
        batch = Batch(trace, number)
        awaited -= {done["command"] for _, done in batch.notes(notes.DONE)}
        for kind, title in _ROLES.items():
            for _, note in batch.notes(kind):
                if note.get("command") in awaited:
                    awaited.remove(note["command"])
                    pieces += _host_bytes(title, note)
        yield
    return pieces


def _own_pieces(call: Call) -> list[Piece]:
    pieces: list[Piece] = []
    for note in (*call.entry_notes, *call.return_notes):
        for kind, title in _ROLES.items():
            pieces += (
                _host_bytes(title, note) if kind.matches(note) and "command" not in note else ()
            )
    for name, value in call.args.items():
        pieces += [
            Piece(name, each)
            for each in (value if isinstance(value, list) else [value])
            if isinstance(each, bytes | Blob) and len(each) >= _LEAST_ARGUMENT_BYTES
        ]
    return [piece for piece in pieces if len(piece.data)]


def _host_bytes(title: str, note: notes.HostBytes) -> list[Piece]:
    data, (width, rows, *_) = note["data"], note["shape"]
    if not isinstance(data, bytes | Blob) or not len(data):
        return []
    return [Piece(title, data, width * (rows > 1), address=note["address"])]


@dataclass
class Summary:
    """The figures after `zeros` are of the finite values."""

    count: int = 0
    nans: int = 0
    infinities: int = 0
    unwritten: int = 0
    zeros: int = 0
    least: float = math.inf
    most: float = -math.inf
    mean: float = 0
    first_nan: int | None = None
    histogram: tuple[int, ...] = ()


class Values:
    """Bytes as numbers of one type."""

    def __init__(self, data: Data | Column, dtype: str, filler: int | None = None) -> None:
        """`filler` is the byte that a replay puts where nobody has written."""
        self.data, self.dtype, self.filler = data, np.dtype(dtype), filler
        self._chunk = lru_cache(4)(self._read_chunk)
        self.array = None if isinstance(data, Blob) else np.frombuffer(data, dtype, len(self))
        # A small value equals the filler too often to count by itself.
        self.is_blank = filler is not None and self.dtype.itemsize < 4 and _is_all(data, filler)

    def load(self) -> Steps[None]:
        """Sets `array`, unless that would be too large."""
        if self.array is None and len(self.data) <= _LOADED_BYTES:
            array, filled = np.empty(len(self), self.dtype), 0
            for values in self._chunks():
                array[filled : (filled := filled + len(values))] = values
                yield
            self.array = array

    def unwritten(self, values: Column) -> Column:
        """Marks those of these values that are the filler."""
        size = self.dtype.itemsize
        if self.filler is None or size < 4:
            return np.full(values.shape, self.is_blank)
        return np.asarray(values.view(f"u{size}") == int.from_bytes(bytes([self.filler]) * size))

    def __len__(self) -> int:
        return len(self.data) // self.dtype.itemsize

    def _read_chunk(self, number: int) -> Column:
        data, start = self.data, number * CHUNK_BYTES
        if self.array is not None:
            return self.array[start // self.dtype.itemsize :][: CHUNK_BYTES // self.dtype.itemsize]
        assert isinstance(data, Blob)
        size = min(CHUNK_BYTES, data.size - start)
        chunk = bytes(Blob(size, data.offsets[number : number + 1], data.frames))
        return np.frombuffer(chunk, self.dtype, len(chunk) // self.dtype.itemsize)

    def at(self, indices: Column) -> Column:
        if self.array is not None:
            return self.array[indices]
        values = np.empty(indices.shape, self.dtype)
        chunks, within = np.divmod(indices, CHUNK_BYTES // self.dtype.itemsize)
        for number in np.unique(chunks).tolist():
            values[chunks == number] = self._chunk(number)[within[chunks == number]]
        return values

    def _chunks(self) -> Iterator[Column]:
        return map(self._read_chunk, range(-(-len(self.data) // CHUNK_BYTES)))

    def _finite(self, values: Column) -> Column:
        is_left_out = self.unwritten(values) | ~np.isfinite(values)
        return values[~is_left_out] if is_left_out.any() else values

    def summary(self, bins: int) -> Steps[Summary]:
        s = Summary()
        for values in self._chunks():
            nans, finite = np.isnan(values), self._finite(values)
            s.unwritten += int(np.count_nonzero(self.unwritten(values)))
            if s.first_nan is None and nans.any():
                s.first_nan = s.count + int(nans.argmax())
            s.count += len(values)
            s.nans += int(nans.sum())
            s.infinities += int(np.isinf(values).sum())
            s.zeros += len(finite) - int(np.count_nonzero(finite))
            if len(finite):
                s.least, s.most = (
                    min(s.least, finite.min().item()),
                    max(s.most, finite.max().item()),
                )
            yield
        if not (finite_count := s.count - s.nans - s.infinities - s.unwritten):
            return s
        if self.dtype.kind != "f":
            bins = min(bins, int(s.most - s.least) + 1)
        counts = np.zeros(bins, np.int64)
        for values in self._chunks():
            finite, times = self._finite(values), None
            if self.dtype == np.uint8:  # counting first is several times quicker
                finite, times = np.arange(256), np.bincount(finite, minlength=256)
            finite = finite.astype(float)
            s.mean += float((finite / finite_count * (1 if times is None else times)).sum())
            places = (shares(finite, s.least, s.most) * bins).astype(int).clip(0, bins - 1)
            counts += np.bincount(places, times, bins).astype(np.int64)
            yield
        s.histogram = tuple(counts.tolist())
        return s


def _is_all(data: Data | Column, byte: int) -> bool:
    return isinstance(data, np.ndarray) and bool((data[:64] == byte).all() and (data == byte).all())


def shares(values: Column, least: float, most: float) -> Column:
    """Where each lies between the least and the most. Halved, so that nothing overflows."""
    return np.asarray((values / 2 - least / 2) / (most / 2 - least / 2 or 1))


def likely_dtype(data: Data | Column) -> str:
    """Bytes carry no type, but those of each type have a look."""
    first = (
        data[: 1 << 16].tobytes() if isinstance(data, np.ndarray) else next(chunks_of(data), b"")
    )
    sample = first[: 1 << 16]

    def share_within(dtype: str, low: float, high: float) -> float:
        size = np.dtype(dtype).itemsize
        with np.errstate(invalid="ignore"):
            values = np.abs(np.frombuffer(sample, dtype, len(sample) // size).astype(float))
        values = values[(values != 0) & np.isfinite(values)]
        fits = len(values) and not len(data) % size
        return float(((values >= low) & (values <= high)).mean()) if fits else 0

    words = np.frombuffer(sample, np.uint32, len(sample) // 8 * 2)
    single, double = share_within("float32", 1e-9, 1e12), share_within("float64", 1e-18, 1e18)
    if double > 0.95 and (single < 0.95 or not words[::2].any()):
        return "float64"
    if single > 0.95:
        return "float32"
    return "int32" if share_within("int32", 0, 1 << 24) > 0.95 else "uint8"


@lru_cache(16)
def likely_width(count: int) -> int:
    """A square if it can be one, or else the nearest shape to it that has whole rows."""
    side = math.isqrt(max(count - 1, 0)) + 1
    return next((width for width in range(side, 2 * side + 1) if count % width == 0), side)
