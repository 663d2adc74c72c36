"""Opens a trace. Nothing here loads a driver, and NumPy only once calls are asked for."""

import os
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from offtrace.tracer.api.notes import LABEL, SEGMENT, STACKS, Fact, Fields, Kind
from offtrace.tracer.api.table import Table
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace import frames, schema, tables
from offtrace.tracer.trace.call import Call, Step, name_of
from offtrace.tracer.trace.checks import also
from offtrace.tracer.trace.index import Index
from offtrace.tracer.trace.packing import require
from offtrace.tracer.trace.run_numbers import RunNumbers
from offtrace.tracer.trace.stacks import Frame, Stacks
from offtrace.tracer.trace.symbols import demangled

if TYPE_CHECKING:
    from offtrace.tracer.trace.columns import Column
    from offtrace.tracer.trace.decoder import CallColumns, Decoder, Selector, Skip
    from offtrace.tracer.trace.transfers import Transfer


class Trace:
    """A trace file. One that was cut short, or is still being written, opens up to its end.

    docs/python.md names the attributes that are promised to stay. The others are offtrace's own.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.frames = frames.FrameReader(self.path)
        self.meta: dict[str, Any] = {}
        self.index = Index()
        self.labels: dict[int, str] = {}
        self._scanned_to = len(frames.PREAMBLE)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        tail = self.frames.tail_offset()
        if tail is not None:
            self._read_meta()
            index = self._read_index(tail)
            if "blocks" in index:  # absent if there were too many; then they are found by scanning
                with frames.Blame(self.path, self.frames.index_offset(tail)):
                    require(schema.TOTALS([index]), "lacks something, or has a wrong value")
                    self.index = Index.from_plain(index)
                    require(self._is_consistent(), "contradicts itself")
                self._scanned_to = tail + frames.TAIL_BYTES
        self.refresh()

    def _read_meta(self) -> None:
        check = also(schema.META, lambda meta: tables.is_valid(meta["table"]))
        self.meta = self.frames.unpacked(len(frames.PREAMBLE), frames.META, check)
        self.__dict__.pop("table", None)

    def _read_index(self, tail: int) -> dict[str, Any]:
        return self.frames.unpacked(self.frames.index_offset(tail), frames.INDEX, schema.ENDING)

    def _is_consistent(self) -> bool:
        return self.index.is_consistent(len(self.meta["table"]["functions"]))

    def refresh(self) -> None:
        """Reads what has been written since the file was opened."""
        last_block = None
        for kind, offset, end in self.frames.walk(self._scanned_to):
            if not self.meta:
                self._read_meta()
            if kind == frames.BLOCK:
                summary = self.frames.unpacked(offset, kind, schema.BLOCK)["summary"]
                self.index.add_block(offset, summary)
                last_block = offset
            elif kind == frames.TAIL:
                self.index.end_as(self._read_index(offset))
            self._scanned_to = end
        if last_block and not self._is_consistent():
            raise frames.Blame(self.path, last_block).error("contradicts the frames before it")
        labels = self.facts(LABEL)
        self.labels = {fact["number"]: demangled(fact["text"]) for fact in labels}
        self._symbols = {demangled(fact["text"]): fact["text"] for fact in reversed(labels)}
        self.__dict__.pop("decoder", None)
        self.__dict__.pop("stacks", None)
        self.__dict__.pop("run_numbers", None)

    def close(self) -> None:
        self.frames.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.index.calls

    @property
    def truncated(self) -> bool:
        return self.index.ending == "truncated"

    @cached_property
    def table(self) -> Table:
        """The table that the trace was recorded with, which need not be this version's."""
        return tables.decoded(self.meta["table"]) if self.meta else Table.of([])

    @cached_property
    def decoder(self) -> "Decoder":
        from offtrace.tracer.trace.decoder import Decoder

        return Decoder(self.frames, self.index, self.table, self.labels)

    @overload
    def facts(self, kind: Fact[Fields]) -> list[Fields]: ...
    @overload
    def facts(self, kind: str) -> list[Any]: ...
    def facts(self, kind: str) -> list[Any]:
        return [fact for fact in self.index.facts if fact["fact"] == kind]

    def columns(self) -> Iterator["CallColumns"]:
        """All calls without their arguments, block by block: the quick way through a trace."""
        return map(self.decoder.columns, range(len(self.index.blocks)))

    def calls(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        functions: Collection[str] | None = None,
        where: "Selector | None" = None,
    ) -> Iterator[Call]:
        """Calls in order of entry, with ids from `start` up to `stop`."""
        chosen = self.select(start, stop, functions=functions, where=where)
        return chain.from_iterable(starmap(self.decoder.calls, chosen))

    def select(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        functions: Collection[str] | None = None,
        where: "Selector | None" = None,
    ) -> Iterator[tuple[int, "Column"]]:
        """What `calls` would give, as the number of each block and the positions in it."""
        import numpy as np

        stop = len(self) if stop is None else min(stop, len(self))
        wanted = np.array([functions is None or f.name in functions for f in self.table.functions])
        blocks = self.index.blocks
        for number in range(self._block_of(start), len(blocks)):
            if blocks[number].first_call >= stop:
                return
            columns = self.decoder.columns(number)
            mask = wanted.take(columns.function) & (columns.id >= start) & (columns.id < stop)
            yield number, np.flatnonzero(mask & where(columns) if where else mask)

    def call(self, call_id: int) -> Call:
        import numpy as np

        number, position = self._place_of(call_id)
        return next(self.decoder.calls(number, np.array([position])))

    def _place_of(self, call_id: int) -> tuple[int, int]:
        """The number of its block, and its position there."""
        if not 0 <= call_id < len(self):
            raise OfftraceError(f"{self.path} has no call {call_id}; it has {len(self)}, from 0")
        number = self._block_of(call_id)
        return number, call_id - self.index.blocks[number].first_call

    def _block_of(self, call_id: int) -> int:
        return max(0, bisect_right(self.index.blocks, call_id, key=lambda b: b.first_call) - 1)

    @cached_property
    def run_numbers(self) -> RunNumbers:
        return RunNumbers.of(self.index.facts)

    def run_launch(self, launch: int) -> int:
        """A launch's number in the whole run, of which `--last` has kept only a part."""
        return self.run_numbers[launch]

    def ending_of(self, process: int) -> str:
        """`index.ending`, unless the program went on in another segment."""
        is_continued = any(fact["follows"] == process for fact in self.facts(SEGMENT))
        return "detach" if is_continued else self.index.ending

    @cached_property
    def stacks(self) -> Stacks:
        return Stacks(self.facts(STACKS))

    def stack(self, call: Call | int) -> list[Frame]:
        """The host's stack at a call, innermost frame first. Empty if it was not recorded."""
        return self.stacks.frames(self._stack_number(call))

    def site(self, call: Call | int) -> Frame | None:
        """The innermost frame of the user's own code in a call's stack."""
        return self.stacks.site(self._stack_number(call))

    def callers(self, call: Call | int) -> list[Frame]:
        """The lines of the user's own code that led to `site`, innermost first."""
        return self.stacks.callers(self._stack_number(call))

    def _stack_number(self, call: Call | int) -> int:
        if isinstance(call, Call):
            return call.stack_number
        if not (self.stacks and 0 <= call < len(self)):
            return 0
        number, position = self._place_of(call)
        return int(self.decoder.columns(number).stack[position])

    def steps(self, process: int | None = None, skip: "Skip | None" = None) -> Iterator[Step]:
        """Entries, returns and annotations in the one order in which they happened."""
        return self.decoder.steps(process, skip)

    def transfers(self) -> Iterator["Transfer"]:
        """The host memory that calls read and wrote, in the order in which it was captured."""
        from offtrace.tracer.trace.transfers import transfers_in

        return transfers_in(self.steps())

    def symbol_of(self, kernel: str) -> str:
        """The driver's name for a kernel. `Call.kernel` differs from it by being demangled."""
        return self._symbols.get(kernel, kernel)

    def object_name(self, handle: int) -> str:
        """A handle in `Call.args` as `dump` shows it, such as "buffer#3"."""
        return self.table.object_name(handle) if handle else "NULL"

    @overload
    def notes(self, *kinds: Kind[Fields]) -> Iterator[Fields]: ...
    @overload
    def notes(self, *kinds: str) -> Iterator[Any]: ...
    def notes(self, *kinds: str) -> Iterator[Any]:
        """The notes of these kinds, whichever record they are in."""
        found = self.decoder.notes([kind.encode() for kind in kinds])
        return (note for note in found if name_of(note) in kinds)
