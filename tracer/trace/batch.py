"""The calls of one block, function by function. This is several times quicker than `Call`s."""

import weakref
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgpack
import numpy as np

from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.trace.block import Block
from offtrace.tracer.trace.call import Call, Note, name_of
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import HAS_NOTES, INNER, SYNTHETIC


class Batch:
    def __init__(self, trace: Trace, number: int) -> None:
        self.number = number
        self._decoder, self._functions = trace._decoder, trace.table.functions
        self._block = self._decoder.block(number)
        self.columns = self._decoder.columns(number)

    @cached_property
    def own(self) -> Column:
        """Marks the calls that the program made, as opposed to a runtime."""
        return np.asarray(self.columns.flags & INNER == 0)

    @cached_property
    def synthetic(self) -> Column:
        return np.asarray(self.columns.flags & SYNTHETIC != 0)

    @cached_property
    def succeeded(self) -> Column:
        return np.asarray((self.columns.status == 0) & (self.columns.duration_ns >= 0))

    @cached_property
    def groups(self) -> dict[str, "Group"]:
        """The program's own calls, by their function's name."""
        numbers, own = self.columns.function, self.own
        return {
            self._functions[number].name: Group(
                self, self._functions[number], np.flatnonzero((numbers == number) & own)
            )
            for number in np.flatnonzero(np.bincount(numbers[own])).tolist()
        }

    def calls(self, positions: Column) -> Iterator[Call]:
        return self._decoder.calls(self.number, positions)

    def notes(self, name: str) -> Iterator[tuple[int, Note]]:
        """The notes of this name in the block's records, each with its process."""
        block, word = self._block, name.encode()
        rows = np.flatnonzero(block.columns.flags & HAS_NOTES)
        rows = rows[[word in piece for piece in _pieces(block, rows)]]
        threads = block.columns.thread[rows].tolist()
        for thread, (_, notes) in zip(threads, block.payloads(rows), strict=True):
            yield from ((block.threads[thread].process, n) for n in notes if name_of(n) == name)

    def entry_values(self, positions: Column) -> list[Sequence[Any]]:
        return _values(self._block, self._block.entries[positions])

    def return_values(self, positions: Column, outputs: list[str]) -> list[Sequence[Any]]:
        rows = self._block.partners[self._block.entries[positions]]
        values = _values(self._block, rows[rows >= 0])
        late = np.flatnonzero(rows < 0)
        for place, call in zip(late.tolist(), self.calls(positions[late]), strict=True):
            values.insert(place, [call.result, *(call.args[name] for name in outputs)])
        return values


class Group:
    """A batch's calls of one function. `group[parameter]` is that value of each of them."""

    def __init__(self, batch: Batch, function: Function, positions: Column) -> None:
        self.function, self.positions = function, positions
        self.ids: Column = batch.columns.id[positions]
        self.succeeded: Column = batch.succeeded[positions]
        # Not the batch itself: it must go as soon as it is done with, without waiting for the GC.
        self._batch = weakref.proxy(batch)

    def __getitem__(self, name: str) -> Sequence[Any]:
        """`result` is a name too. Arrays may be tuples."""
        if name != "result" and not (self.function.params[name].out and any(self._given[name])):
            return self._given[name]
        return self._returned[name]

    @cached_property
    def _given(self) -> dict[str, Sequence[Any]]:
        rows = self._batch.entry_values(self.positions)
        return dict(zip(self.function.params, zip(*rows, strict=True), strict=True))

    @cached_property
    def _returned(self) -> dict[str, Sequence[Any]]:
        outputs = self.function.outputs
        rows = self._batch.return_values(self.positions, outputs)
        return dict(zip(["result", *outputs], zip(*rows, strict=True), strict=True))


def batches(trace: Trace) -> Iterator[Batch]:
    return (Batch(trace, number) for number in range(len(trace.index.blocks)))


def batch_holding(trace: Trace, call: int) -> Batch:
    after = bisect_right(trace.index.blocks, call, key=lambda place: place.first_call)
    return Batch(trace, after - 1)


def _pieces(block: Block, rows: Column) -> list[bytes]:
    payload, starts = block._payload, block._starts[rows]
    ends = starts + block.columns.size[rows]
    return [payload[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def _values(block: Block, rows: Column) -> list[Sequence[Any]]:
    packed = b"".join(_pieces(block, rows))
    unpacker = msgpack.Unpacker(
        use_list=False,
        ext_hook=block._resolve,
        unicode_errors="surrogateescape",
        max_buffer_size=len(packed) or 1,
    )
    unpacker.feed(packed)
    if (block.columns.flags[rows] & HAS_NOTES).any():
        return [item for item in unpacker if type(item) is tuple]
    return list(unpacker)
