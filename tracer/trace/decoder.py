"""Turns blocks of records into calls, in either of the trace's two orders."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain, count, islice, pairwise, repeat
from typing import TypeVar

import numpy as np

from offtrace.tracer.api.notes import STACK
from offtrace.tracer.api.table import Table
from offtrace.tracer.trace.block import Block
from offtrace.tracer.trace.call import BESIDE, ENTERS, RETURNS, WHOLE, Annotation, Call, Note, Step
from offtrace.tracer.trace.call_types import CallTypes
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.frames import FrameReader
from offtrace.tracer.trace.group import CallBlock, CallColumns, Group
from offtrace.tracer.trace.index import Index
from offtrace.tracer.trace.packing import require
from offtrace.tracer.trace.payloads import Payloads
from offtrace.tracer.trace.records import ANNOTATION, ENTRY, HAS_NOTES, INNER, LAG_SHIFT

__all__ = ["CallColumns", "Decoder", "Selector", "Skip"]

_CACHED_BLOCKS = 4
_DISAGREES = "does not agree with the index"

T = TypeVar("T")

# Picks calls by their columns, before any argument is decoded. Gives a mask.
Selector = Callable[[CallColumns], Column]
# Is given the calls that may be left out, as a mask, and gives those that are to be.
Skip = Callable[[CallColumns, Column], Column]


class Decoder:
    def __init__(
        self, reader: FrameReader, index: Index, table: Table, labels: Mapping[int, str]
    ) -> None:
        self._index, self._labels, self._processes = index, labels, set(index.processes)
        self._first_unknown_label = next(n for n in count(1) if n not in labels)
        functions = table.functions
        self._is_launch = np.array([function.role == "launch" for function in functions], bool)
        self._types = cache(lambda number: CallTypes(functions[number], len(table.objects)))
        self.block = lru_cache(_CACHED_BLOCKS)(
            lambda number: Block(reader, index.blocks[number], len(functions))
        )
        self._call_block = lru_cache(_CACHED_BLOCKS)(self._gather)

    def close(self) -> None:
        """Frees the cached blocks now, and not when the garbage collector finds the cycle."""
        del self._call_block

    def columns(self, number: int) -> CallColumns:
        return self._call_block(number).columns

    def _gather(self, number: int) -> CallBlock:
        block = self.block(number)
        records, entries = block.columns, block.entries
        returns, starts = block.partners.take(entries), records.time.take(entries)
        ends = records.time.take(returns) - (
            records.lag.take(returns).astype(np.int64) << LAG_SHIFT
        )
        functions, flags = records.function.take(entries), records.flags.take(entries)
        identities = np.array(block.threads).T[1:]
        threads = records.thread.take(entries)
        process, pid, tid = identities.take(threads, axis=1)
        columns = CallColumns(
            id=np.arange(block.place.first_call, block.place.first_call + len(entries)),
            function=functions,
            label=self._known(records.value.take(entries)),
            launch=np.full(len(entries), -1),
            start_ns=starts,
            duration_ns=np.maximum(ends - starts, 0),
            status=records.value.take(returns),
            process=process,
            pid=pid,
            tid=tid,
            depth=records.depth.take(entries),
            stack=records.lag.take(entries),
            flags=flags | records.flags.take(returns) & HAS_NOTES * (returns >= 0).view(np.uint8),
        )
        late_returns = self._add_late_returns(block, columns, np.flatnonzero(returns < 0))
        _add_stacks_of_failures(block, columns, late_returns)
        with block.reading():
            self._number_launches(number, columns)
            closed_in = map(self._index.closed_in.get, block.return_rows)
            require({number}.issuperset(closed_in), _DISAGREES)
            # A replay covers only the index's processes, so any other would be dropped.
            callers = np.flatnonzero(np.bincount(threads))
            require(self._processes.issuperset(identities[0, callers].tolist()), _DISAGREES)
        return CallBlock(block, columns, late_returns)

    def _known(self, labels: Column) -> Column:
        """Ignores label numbers that no fact defines."""
        if labels.size and not 0 <= labels.min() <= labels.max() < self._first_unknown_label:
            labels[~np.isin(labels, list(self._labels))] = 0
        return labels

    def _add_late_returns(
        self, block: Block, c: CallColumns, positions: Column
    ) -> dict[int, Payloads]:
        """Completes the columns of the calls that outlast their block."""
        c.duration_ns[positions], c.status[positions] = -1, 0
        by_block: dict[int, list[int]] = {}
        for position, call in zip(positions.tolist(), c.id[positions].tolist(), strict=True):
            if call in self._index.closed_in:
                by_block.setdefault(self._index.closed_in[call], []).append(position)
        payloads: dict[int, Payloads] = {}
        for number, some in by_block.items():
            later = self.block(number)
            with later.reading():
                rows = np.array([later.return_rows.get(call, -1) for call in c.id[some].tolist()])
                require(later.place.offset > block.place.offset and rows.min() >= 0, _DISAGREES)
                entries = block.entries[some].tolist()
                require(
                    [_lane(later, row) for row in rows] == [_lane(block, row) for row in entries],
                    "has a return that belongs to no call",
                )
                for position, row in zip(some, rows[:, None], strict=True):
                    width = 1 + len(self._types(int(c.function[position])).outputs)
                    payloads[position] = later.payloads(row, width)
            records = later.columns.take(rows)
            c.duration_ns[some] = np.maximum(records.end_times() - c.start_ns[some], 0)
            c.status[some] = records.value
            c.flags[some] |= records.flags & HAS_NOTES
        return payloads

    def _number_launches(self, number: int, c: CallColumns) -> None:
        index, place = self._index, self._index.blocks[number]
        following = index.blocks[number + 1 : number + 2]
        calls, launches = following[0][1:3] if following else (index.calls, index.launches_tried)
        tried = np.flatnonzero(self._is_launch.take(c.function) & (c.flags & INNER == 0))
        failed = c.status.take(tried) != 0
        before, after = (bisect_left(index.rejected, call) for call in (place.first_call, calls))
        require(
            (calls - place.first_call, launches - place.launches_before) == (len(c.id), len(tried))
            and c.id[tried[failed]].tolist() == index.rejected[before:after],
            _DISAGREES,
        )
        launched = tried[~failed]
        c.launch[launched] = place.launches_before - before + np.arange(len(launched))

    def groups(self, number: int, chosen: Column) -> dict[int, Group]:
        """The block's calls at these positions, by their function's number."""
        source = self._call_block(number)
        functions = source.columns.function.take(chosen)
        positions, counts = chosen.take(functions.argsort(kind="stable")), np.bincount(functions)
        used = np.flatnonzero(counts)
        spans = pairwise([0, *counts.take(used).cumsum().tolist()])
        return {
            function: Group(source, self._types(function), positions[start:end])
            for function, (start, end) in zip(used.tolist(), spans, strict=True)
        }

    def in_order(
        self, number: int, chosen: Column, each: Callable[[Group], Iterable[T]]
    ) -> Iterator[T]:
        """Works group by group, and gives the items in the order of their calls."""
        sources = {key: iter(each(group)) for key, group in self.groups(number, chosen).items()}
        functions = self.columns(number).function.take(chosen)
        return map(next, map(sources.__getitem__, functions.tolist()))

    def calls(
        self, number: int, chosen: Column, known: Mapping[str, Group] | None = None
    ) -> Iterator[Call]:
        """The block's calls at these positions, each with its return wherever that is.

        `known` has groups of this block, whose values need not be unpacked again.
        """

        def calls_of(group: Group) -> Iterator[Call]:
            other = known.get(group.function.name) if known else None
            is_same = other and np.array_equal(other.positions, group.positions)
            return (other if other and is_same else group).calls(self._labels)

        return self.in_order(number, chosen, calls_of)

    def steps(self, process: int | None, skip: Skip | None = None) -> Iterator[Step]:
        waiting: dict[int, Call] = {}
        numbers = range(len(self._index.blocks))
        return chain.from_iterable(
            self.block_steps(number, self.wanted(number, process, skip), waiting)
            for number in numbers
        )

    def wanted(self, number: int, process: int | None, skip: Skip | None) -> Column:
        """A mask of the block's records."""
        block = self.block(number)
        mine = np.array([process in (None, thread.process) for thread in block.threads])
        wanted: Column = mine.take(block.columns.thread)
        if skip:
            c, returns = self.columns(number), block.partners.take(block.entries)
            skipped = skip(c, wanted.take(block.entries) & (returns >= 0))
            wanted[block.entries[skipped]] = wanted[returns[skipped]] = False
        return wanted

    def block_steps(self, number: int, wanted: Column, waiting: dict[int, Call]) -> Iterator[Step]:
        """`waiting` carries the calls that have entered from one block to the next."""
        return chain.from_iterable(self._runs(number, wanted, waiting))

    def _runs(
        self, number: int, wanted: Column, waiting: dict[int, Call]
    ) -> Iterator[Iterable[Step]]:
        """A block's steps: the long runs of whole calls, and what comes between them."""
        block, rows = self.block(number), np.flatnonzero(wanted)
        records, first_call = block.columns, block.place.first_call
        calls = self.calls(number, np.flatnonzero(wanted.take(block.entries)))
        whole = np.append(block.partners.take(rows[:-1]) == rows[1:], False)[: len(rows)]
        places = np.flatnonzero(~(whole | np.roll(whole, 1)))
        odd, kinds = rows[places], block.kinds[rows[places]]
        annotations = iter(block.notes(odd[kinds == ANNOTATION]))
        # An entry's own id; for a return, its entry's; for an annotation, the next call's.
        entries = np.where(
            kinds == ANNOTATION, odd, np.minimum(odd, block.partners[odd] % len(records))
        )
        ids = first_call + np.searchsorted(block.entries, entries)
        earlier = {row: call for call, row in block.return_rows.items()}
        wholes_before = np.diff(places, prepend=-1) // 2
        for row, kind, id_, wholes in zip(
            odd.tolist(), kinds.tolist(), ids.tolist(), wholes_before.tolist(), strict=True
        ):
            if wholes:
                yield zip(repeat(WHOLE), islice(calls, wholes))
            if kind == ENTRY:
                call = waiting[id_] = next(calls)
                yield ((ENTERS, call),)
            elif kind == ANNOTATION:
                its_process = block.threads[records.thread[row]].process
                yield (
                    (
                        BESIDE,
                        Annotation(its_process, int(records.time[row]), id_, next(annotations)),
                    ),
                )
            else:
                id_ = earlier.get(row, id_)
                if id_ not in waiting:
                    raise block.reading().error("has a return that belongs to no call")
                yield ((RETURNS, waiting.pop(id_)),)
        yield zip(repeat(WHOLE), calls)

    def notes(self, words: Sequence[bytes]) -> Iterator[Note]:
        """It passes over the records that hold none of the words."""
        for number in range(len(self._index.blocks)):
            block = self.block(number)
            yield from chain.from_iterable(block.notes(block.noted_rows(words)))


def _add_stacks_of_failures(
    block: Block, c: CallColumns, late_returns: Mapping[int, Payloads]
) -> None:
    """A cheap call has a stack only if it fails, so that is in a note of its return."""
    failed = np.flatnonzero(c.status)
    failed = failed[(c.stack[failed] == 0) & (c.flags[failed] & HAS_NOTES != 0)]
    if not failed.size:
        return
    returns = block.partners[block.entries[failed]]
    found = dict(
        zip(failed[returns >= 0].tolist(), block.notes(returns[returns >= 0]), strict=True)
    )
    found |= {position: notes for position, late in late_returns.items() for notes in late.notes()}
    for position, notes in found.items():
        for note in filter(STACK.matches, notes):
            c.stack[position] = note["number"]


def _lane(block: Block, row: int) -> tuple[object, int, int]:
    """The key that pairs a return with its entry."""
    records = block.columns
    return block.threads[records.thread[row]], int(records.depth[row]), int(records.function[row])
