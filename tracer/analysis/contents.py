"""The bytes that a call carries, as numbers and as pictures. They are never all in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from offtrace.tracer.api import notes
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import Batch, batch_holding
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.data import CHUNK_BYTES, Blob, Data, chunks_of
from offtrace.tracer.trace.reader import Trace

DTYPES = (
    "float32", "float64", "float16", "int32", "uint32", "int64", "uint64", "int16", "uint16",
    "int8", "uint8",
)  # fmt: skip

_ROLES = {notes.INPUT: "sent", notes.OUTPUT: "received", notes.CONTENTS: "found"}
_LEAST_ARGUMENT_BYTES = 33  # smaller ones are shown in place
_SAMPLES = 3  # along each side of a picture's pixel


class Piece(NamedTuple):
    title: str
    data: Data
    row_bytes: int = 0  # if it has rows
    dtype: str = ""  # if the trace says
    pixel_bytes: int = 0
    address: int = 0


def carries_data(trace: Trace, call: Call) -> bool:
    return bool(call.note(notes.PENDING) or _own_pieces(trace, call))


def pieces_of(trace: Trace, call: Call) -> Steps[list[Piece]]:
    """With the results that came after the call had returned."""
    pieces = _own_pieces(trace, call)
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


def _own_pieces(trace: Trace, call: Call) -> list[Piece]:
    pieces: list[Piece] = []
    for note in (*call.entry_notes, *call.return_notes):
        for kind, title in _ROLES.items():
            pieces += (
                _host_bytes(title, note) if kind.matches(note) and "command" not in note else ()
            )
    for some, when in ((call.entry_notes, "before"), (call.return_notes, "after")):
        pieces += [piece for note in some for piece in _launch_memory(trace, note, when)]
    for name, value in call.args.items():
        pieces += [
            Piece(name, each)
            for each in (value if isinstance(value, list) else [value])
            if isinstance(each, bytes | Blob) and len(each) >= _LEAST_ARGUMENT_BYTES
        ]
    return [piece for piece in pieces if len(piece.data)]


def _launch_memory(trace: Trace, note: Note, when: str) -> Iterator[Piece]:
    """From `--keep-outputs`, or in a capsule."""
    if not isinstance(note.get("data"), bytes | Blob):
        return
    if notes.KEPT.matches(note):
        name = trace.object_name(note["object"]) if "object" in note else hex(note["address"])
        yield Piece(f"{name} {when}", note["data"])
    elif notes.OPERAND.matches(note):
        layout, dtype = note["layout"], note["dtype"] if note["dtype"] in DTYPES else ""
        row_bytes, pixel_bytes = (math.prod(layout[-2:]), layout[-1]) if len(layout) > 2 else (0, 0)
        yield Piece(f"{note['name']} {when}", note["data"], row_bytes, dtype or "", pixel_bytes)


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
    zeros: int = 0
    least: float = math.inf
    most: float = -math.inf
    mean: float = 0
    first_nan: int | None = None
    histogram: tuple[int, ...] = ()


class Values:
    """Bytes as numbers of one type."""

    def __init__(self, data: Data, dtype: str) -> None:
        self.data, self.dtype = data, np.dtype(dtype)
        self._chunk = lru_cache(4)(self._read_chunk)

    def __len__(self) -> int:
        return len(self.data) // self.dtype.itemsize

    def _read_chunk(self, number: int) -> Column:
        data, start = self.data, number * CHUNK_BYTES
        if isinstance(data, Blob):
            size = min(CHUNK_BYTES, data.size - start)
            chunk = bytes(Blob(size, data.offsets[number : number + 1], data.frames))
        else:
            chunk = data[start : start + CHUNK_BYTES]
        return np.frombuffer(chunk, self.dtype, len(chunk) // self.dtype.itemsize)

    def at(self, indices: Column) -> Column:
        values = np.empty(indices.shape, self.dtype)
        chunks, within = np.divmod(indices, CHUNK_BYTES // self.dtype.itemsize)
        for number in np.unique(chunks).tolist():
            values[chunks == number] = self._chunk(number)[within[chunks == number]]
        return values

    def _chunks(self) -> Iterator[Column]:
        return map(self._read_chunk, range(-(-len(self.data) // CHUNK_BYTES)))

    def summary(self, bins: int) -> Steps[Summary]:
        s = Summary()
        for values in self._chunks():
            nans, finite = np.isnan(values), values[np.isfinite(values)]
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
        if not (finite_count := s.count - s.nans - s.infinities):
            return s
        if self.dtype.kind != "f":
            bins = min(bins, int(s.most - s.least) + 1)
        counts = np.zeros(bins, np.int64)
        for values in self._chunks():
            finite = values[np.isfinite(values)].astype(float)
            s.mean += float((finite / finite_count).sum())
            places = (_shares(finite, s) * bins).astype(int).clip(0, bins - 1)
            counts += np.bincount(places, minlength=bins)
            yield
        s.histogram = tuple(counts.tolist())
        return s

    def picture(
        self, width: int, channels: int, columns: int, rows: int, summary: Summary
    ) -> Column:
        """At most `columns` by `rows` pixels, each of `channels` values from 0 to 1, or NaN."""
        height = len(self) // (width * channels)
        if not height or not columns or not rows:
            return np.empty((0, 0, channels))
        scale = min(columns / width, rows / height)
        scale = math.floor(scale) if scale > 1 else scale
        ys, xs = (
            ((np.arange(shown * _SAMPLES) + 0.5) * side / (shown * _SAMPLES)).astype(int)
            for side, shown in ((side, max(1, int(side * scale))) for side in (height, width))
        )
        with np.errstate(invalid="ignore"):
            values = self.at((ys[:, None] * width + xs)[..., None] * channels + np.arange(channels))
            is_colour = self.dtype == np.uint8
            shares = values / 255 if is_colour else _shares(values.astype(float), summary)
        shape = len(ys) // _SAMPLES, _SAMPLES, len(xs) // _SAMPLES, _SAMPLES, channels
        return np.asarray(shares.clip(0, 1).reshape(shape).mean(axis=(1, 3)))


def _shares(values: Column, summary: Summary) -> Column:
    """Where each lies between the least and the most. Halved, so that nothing overflows."""
    return np.asarray(
        (values / 2 - summary.least / 2) / (summary.most / 2 - summary.least / 2 or 1)
    )


def likely_dtype(data: Data) -> str:
    """Bytes carry no type, but those of each type have a look."""
    sample = next(chunks_of(data), b"")[: 1 << 16]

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


def likely_width(count: int) -> int:
    """A square if it can be one, or else the nearest shape to it that has whole rows."""
    side = math.isqrt(max(count - 1, 0)) + 1
    return next((width for width in range(side, 2 * side + 1) if count % width == 0), side)
