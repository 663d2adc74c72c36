"""Composes a new trace from steps: read from another trace, changed, or made up."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack
import numpy as np

from offtrace.tracer.api.notes import RUN_NUMBERS
from offtrace.tracer.api.table import Table
from offtrace.tracer.files import written_whole
from offtrace.tracer.trace import records
from offtrace.tracer.trace.call import ENTERS, RETURNS, WHOLE, Annotation, Call, Note, Step
from offtrace.tracer.trace.columns import Columns
from offtrace.tracer.trace.data import CHUNK_BYTES, Blob, Omitted, chunks_of
from offtrace.tracer.trace.packing import pack
from offtrace.tracer.trace.privacy import for_sharing, without_secrets
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.run_numbers import RunNumbers
from offtrace.tracer.trace.summary import ThreadId
from offtrace.tracer.trace.symbols import demangled
from offtrace.tracer.trace.writer import ChunkPlace, NewBlob, Writer

_INLINE_BYTES = 1 << 12
_BLOCK_RECORDS = 1 << 15
_BLOCK_BYTES = 1 << 23
_LARGEST_LAG = 0xFFFFFFFF
_AS_THEY_ARE = frozenset((int, str, bool, float, type(None)))


@dataclass(frozen=True)
class Stored:
    """Bytes that the new trace holds. Use it wherever an argument or a note has bytes."""

    size: int
    places: Sequence[ChunkPlace]


class _Open(NamedTuple):
    thread: ThreadId
    depth: int
    start_ns: int


def made_up(function: str, args: Mapping[str, Any], result: Any = 0, **fields: Any) -> Call:
    """A synthetic call that succeeds at once. `fields` are those of `Call`."""
    usual = {"process": 1, "pid": 1, "tid": 1, "depth": 0, "start_ns": 0, "duration_ns": 0}
    marks = {"id": -1, "synthetic": True, "inner": False}
    fields = usual | marks | fields
    return Call(function=function, args=dict(args), result=result, **fields)


@contextlib.contextmanager
def composing(
    path: str | os.PathLike[str],
    source: Trace | Table,
    *,
    meta: Mapping[str, Any] | None = None,
    facts: Iterable[Note] | None = None,
    is_capsule: bool = False,
) -> Iterator["Composer"]:
    """Writes `path`, which appears only if the block ends well.

    A trace as `source` hands on its table, its meta (changed by `meta`), its ending and, unless
    `facts` says which, all its facts. Its calls are for the caller to add. A capsule does not
    inherit the program's arguments, folder or host.
    """
    if isinstance(source, Trace):
        table = source.table
        inherited = (for_sharing if is_capsule else without_secrets)(source.meta)
        facts = source.index.facts if facts is None else facts
    else:
        table, inherited = source, {}
    described = {**inherited, **(meta or {}), "table": inherited.get("table") or table.to_plain()}
    with (
        written_whole(path) as file,
        contextlib.closing(Writer(file.fileno(), described)) as writer,
    ):
        composer = Composer(writer, table, source.symbol_of if isinstance(source, Trace) else str)
        if isinstance(source, Trace):
            composer.end_as(source.index.ending, source.index.exit_status, source.index.signal)
            composer.keep_run_numbers(source.run_numbers)
        for fact in facts or ():
            composer.add_fact(fact)
        yield composer
        composer.finish()


class Composer:
    """Renumbers calls and launches. Times are kept, but never decrease.

    Bytes may be a `Blob` of an open trace, `Stored`, `bytes` or a flat `memoryview`. They are
    written as they are added, so the caller may reuse its buffer.
    """

    def __init__(self, writer: Writer, table: Table, symbol_of: Callable[[str], str]) -> None:
        self._writer, self._symbol_of = writer, symbol_of
        self._functions = {
            function.name: (number, tuple(function.params), function.outputs)
            for number, function in enumerate(table.functions)
        }
        self._ending: tuple[str, int | None, int | None] = ("exit", 0, None)
        self._labels: dict[str, int] = {}
        self._threads: dict[tuple[int, int, int, int], ThreadId] = {}
        self._open: dict[Call, _Open] = {}
        self._busy_lanes: set[tuple[int, int]] = set()
        self._calls = self._now = 0
        self._blob_numbers = itertools.count(1)
        self._old_run_numbers, self._run_numbers = RunNumbers(), RunNumbers()
        self._begin_block()

    def _begin_block(self) -> None:
        self._rows: list[tuple[int, ...]] = []
        self._payloads: dict[ThreadId, tuple[int, bytearray]] = {}
        self._payload_bytes = 0
        self._blobs: dict[int, NewBlob] = {}

    def add(self, point: int, item: Call | Annotation) -> None:
        """One step. The RETURNS of a call takes the same object as its ENTERS did."""
        if isinstance(item, Annotation):
            self._now = max(self._now, item.time_ns)
            thread = self._free_thread(item.process, 0, 0, 0)
            self._add_record(thread, records.ANNOTATION, None, item.notes)
            return
        if point & ENTERS:
            self._enter(item)
        if point & RETURNS and item.duration_ns is not None:
            self._return(item, item.duration_ns)

    def add_call(self, call: Call) -> int:
        """Adds a call's entry and return. Returns its id in the new trace."""
        self.add(WHOLE, call)
        return self._calls - 1

    def extend(self, steps: Iterable[Step]) -> None:
        for point, item in steps:
            self.add(point, item)

    def add_fact(self, fact: Note) -> None:
        """A fact that belongs to no record."""
        if fact["fact"] == "label":
            self._label(fact["text"])
        elif not RUN_NUMBERS.matches(fact):
            self._writer.add_fact(fact)

    def keep_run_numbers(self, of_source: RunNumbers) -> None:
        """Each launch that is added keeps its number in the whole run, found by its `launch`."""
        self._old_run_numbers = of_source

    def store(self, pieces: Iterable[bytes | memoryview]) -> Stored:
        """Takes bytes that come in pieces of any size, holding one chunk at a time."""
        places, size, rest = [], 0, bytearray()
        for piece in pieces:
            view = memoryview(piece).cast("B")
            size += len(view)
            while view:
                taken, view = view[: CHUNK_BYTES - len(rest)], view[CHUNK_BYTES - len(rest) :]
                if len(taken) < CHUNK_BYTES:
                    rest += taken
                if CHUNK_BYTES in (len(taken), len(rest)):
                    places.append(self._writer.add_chunk(bytes(rest) or taken))
                    rest.clear()
        if rest:
            places.append(self._writer.add_chunk(bytes(rest)))
        return Stored(size, places)

    def end_as(self, ending: str, exit_status: int | None, signal: int | None = None) -> None:
        self._ending = ending, exit_status, signal

    def finish(self) -> None:
        if self._old_run_numbers and (fact := self._run_numbers.to_fact()):
            self._writer.add_fact(fact)
        self._write_block()
        self._writer.finish(*self._ending)

    def _enter(self, call: Call) -> None:
        number, params, outputs = self._functions[call.function]
        args = call.args
        if args.keys() != set(params):
            raise ValueError(f"{call.function} takes {', '.join(params)}, not {', '.join(args)}")
        args = args | {name: True for name in outputs if args[name] is not None}
        thread = self._free_thread(call.process, call.pid, call.tid, call.depth)
        self._now = max(self._now, call.start_ns)
        self._open[call] = _Open(thread, call.depth, self._now)
        self._busy_lanes.add((thread.number, call.depth))
        self._calls += 1
        if self._old_run_numbers and call.launch is not None:
            self._run_numbers.append(self._old_run_numbers[call.launch])
        label = 0 if call.kernel is None else self._label(call.kernel)
        self._add_record(
            thread,
            records.ENTRY | _marks(call),
            [args[name] for name in params],
            call.entry_notes,
            (label, number, call.depth, call.stack_number),
        )

    def _return(self, call: Call, duration_ns: int) -> None:
        number, _, outputs = self._functions[call.function]
        thread, depth, start_ns = self._open.pop(call)
        self._busy_lanes.remove((thread.number, depth))
        # The lag preserves the duration when other records have followed the call's end.
        end_ns = start_ns + duration_ns
        lag = min(-(min(0, end_ns - self._now) >> records.LAG_SHIFT), _LARGEST_LAG)
        self._now = max(self._now, end_ns + (lag << records.LAG_SHIFT))
        self._add_record(
            thread,
            records.RETURN | _marks(call),
            [call.result, *(call.args[name] for name in outputs)],
            call.return_notes,
            (call.status, number, depth, lag),
        )

    def _free_thread(self, process: int, pid: int, tid: int, depth: int) -> ThreadId:
        """A callback can run while its thread's call is open; it then gets a second number."""
        for spare in itertools.count():
            key = process, pid, tid, spare
            if key not in self._threads:
                self._threads[key] = ThreadId(len(self._threads), process, pid, tid)
            if (self._threads[key].number, depth) not in self._busy_lanes:
                break
        return self._threads[key]

    def _label(self, text: str) -> int:
        """Takes a kernel's symbol, or its demangled name."""
        name = demangled(text)
        if name not in self._labels:
            self._labels[name] = len(self._labels) + 1
            fact = {"fact": "label", "number": self._labels[name], "text": self._symbol_of(text)}
            self._writer.add_fact(fact)
        return self._labels[name]

    def _add_record(
        self,
        thread: ThreadId,
        flags: int,
        values: list[Any] | None,
        notes: Sequence[Note],
        head: tuple[int, int, int, int] = (0, 0, 0, 0),
    ) -> None:
        packed = b"" if values is None else pack(self._plain(values))
        for note in notes:
            flags |= records.HAS_NOTES | (records.HAS_FACTS if "fact" in note else 0)
            if note.get("fact") == "label":
                note = note | {"number": self._label(note["text"])}
            packed += pack(self._plain(note))
        if not packed:
            return
        position, payload = self._payloads.setdefault(thread, (len(self._payloads), bytearray()))
        payload += packed
        value, function, depth, lag = head
        self._rows.append((self._now, lag, value, function, flags, depth, position, len(packed)))
        self._payload_bytes += len(packed)
        if len(self._rows) >= _BLOCK_RECORDS or self._payload_bytes >= _BLOCK_BYTES:
            self._write_block()

    def _plain(self, value: Any) -> Any:
        """The value with its bulk data moved to the file."""
        if type(value) in _AS_THEY_ARE:
            return value
        match value:
            case list() | tuple():
                return list(map(self._plain, value))
            case dict():
                return {key: self._plain(item) for key, item in value.items()}
            case bytes() | bytearray() | memoryview() if memoryview(value).nbytes > _INLINE_BYTES:
                return self._plain(self.store([memoryview(value)]))
            case Blob():
                return self._plain(self.store(chunks_of(value)))
            case Stored(size, places):
                number = next(self._blob_numbers)
                self._blobs[number] = size, places
                return msgpack.ExtType(records.BLOB_EXTENSION, number.to_bytes(8, "big"))
            case Omitted(size):
                return msgpack.ExtType(records.OMITTED_EXTENSION, size.to_bytes(8, "big"))
        return value

    def _write_block(self) -> None:
        if not self._rows:
            return
        payload = b"".join(payload for _, payload in self._payloads.values())
        columns = Columns.of(np.array(self._rows, np.int64))
        self._writer.add_block(columns, list(self._payloads), payload, self._blobs)
        self._begin_block()


def _marks(call: Call) -> int:
    return (records.SYNTHETIC if call.synthetic else 0) | (records.INNER if call.inner else 0)
