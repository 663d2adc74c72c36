"""Finds pairs of commands that nothing orders, and that may use the same bytes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from offtrace.tracer.api import effects as declared
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model import effects
from offtrace.tracer.model.ambient import Ambient
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.effects import FROM_DEVICE, MAPPED, NO_ARGUMENT, Access
from offtrace.tracer.model.mappings import Mappings
from offtrace.tracer.model.memory import Memory, Section
from offtrace.tracer.model.model import Model
from offtrace.tracer.model.opencl.model import OpenCLModel
from offtrace.tracer.model.order import Command, Order, is_in_order
from offtrace.tracer.trace.call import ENTERS, Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace

_MODES, _MAPS = functions_with(declared.QueueMode), functions_with(declared.Map)
_UNMAPS, _DIRECTIVES = functions_with(declared.Unmap), functions_with(declared.Directive)
_NEAREST = 256  # earlier commands that one command's use of some memory is held against
_MOST_PAIRS = 1 << 16


class ByteSet(NamedTuple):
    """Some bytes of a storage: `mask[0]` is the one at `start`."""

    start: int
    mask: Column

    def within(self, start: int, size: int) -> Column:
        """The mask of the bytes from `start` on."""
        result = np.zeros(size, bool)
        low, high = max(start, self.start), min(start + size, self.start + len(self.mask))
        if low < high:
            result[low - start : high - start] = self.mask[low - self.start : high - self.start]
        return result

    def shared_with(self, other: "ByteSet") -> int:
        return int(np.count_nonzero(self.mask & other.within(self.start, len(self.mask))))


class Use(NamedTuple):
    """A transfer uses all of its section. A launch may use any part of it, or none."""

    command: Command
    section: Section
    writes: bool
    is_launch: bool = False
    argument: int = NO_ARGUMENT
    strides: tuple[int, ...] = ()  # in bytes, of each dimension of its box; none if unknown
    has_plain_store: bool = False  # in the kernel's source
    is_last: bool = False  # it copies back a block that it unmaps

    def bytes(self) -> ByteSet:
        memory, (frame, ranges), _ = self.section
        start = sum(low * stride for (low, _), stride in zip(ranges, self.strides, strict=True))
        shape = [self.strides[0], *(high - low for low, high in ranges)]
        strides = [1, *self.strides]
        span = 1 + sum((count - 1) * step for count, step in zip(shape, strides, strict=True))
        mask = np.zeros(span if all(shape) else 0, bool)
        np.lib.stride_tricks.as_strided(mask, shape, strides)[:] = True
        return ByteSet(start + (0 if frame is None else memory.offset), mask)


Pair = tuple[Use, Use]  # in the order of their calls


@dataclass
class Candidates:
    pairs: list[Pair] = field(default_factory=list)
    left_out: list[int] = field(default_factory=list)  # calls with pairs that are not listed
    deferred: list[int] = field(default_factory=list)  # `nowait` calls that share memory


def may_overlap_commands(trace: Trace) -> bool:
    """False where one in-order queue does all the work, which spares the search."""
    modes = [is_in_order(call, _MODES[call.function]) for call in trace.calls(functions=_MODES)]
    used = {trace.table.functions[number].name for number in trace.index.functions}
    may_defer = len(trace.index.threads) > 1 or trace.meta.get("sanitize")
    return len(modes) > 1 or False in modes or bool(may_defer and not used.isdisjoint(_DIRECTIVES))


def candidates_in(trace: Trace, process: int, stop: float, *, with_launches: bool) -> Candidates:
    """Up to the call `stop`: a call that the trace lacks may order the commands after it."""
    search, order = _Search(trace, with_launches), Order()
    for point, item in trace.steps(process):
        if isinstance(item, Call) and item.id >= stop:
            break
        command = order.step(point, item)
        if isinstance(item, Call) and point & ENTERS:
            search.add(item, command)
    found = search.found
    # Only now: a user event that is set later orders what the host had waited for by then.
    found.pairs = [(a, b) for a, b in found.pairs if a.command.is_unordered_with(b.command)]
    return found


class _Work(NamedTuple):
    """All the uses of one OpenMP command."""

    command: Command
    uses: list[Use]
    named: set[Memory] | None  # None unless it is a launch


_Entry = TypeVar("_Entry", Use, _Work)


class _Uses(Generic[_Entry]):
    """Those by commands that may be incomplete, by their chain."""

    def __init__(self) -> None:
        self._chains: dict[object, list[_Entry]] = {}
        self._until_pruning = 0

    def add(self, use: _Entry) -> None:
        self._until_pruning -= 1
        if self._until_pruning < 0:
            now = use.command.enqueued
            left = (
                [u for u in uses if u.command.completed > now] for uses in self._chains.values()
            )
            self._chains = {uses[0].command.chain: uses for uses in left if uses}
            self._until_pruning = sum(map(len, self._chains.values()))
        self._chains.setdefault(use.command.chain, []).append(use)

    def unordered_with(self, command: Command) -> Iterator[_Entry]:
        for uses in reversed(self._chains.values()):
            for use in reversed(uses):
                if use.command is command or use.command.precedes(command):
                    break
                yield use


class _Search:
    def __init__(self, trace: Trace, with_launches: bool) -> None:
        self.found, self._with_launches = Candidates(), with_launches
        self._model, self._mapped = Model(trace), Mappings[Use | None]()
        # The readers and the writers of each storage.
        self._open: dict[Hashable, tuple[_Uses[Use], _Uses[Use]]]
        self._open = defaultdict(lambda: (_Uses(), _Uses()))
        omp = self._model.apis.get("omp")
        self._ambient, self._works = omp.ambient if omp else Ambient(), _Uses[_Work]()
        self._has_tasks = False

    def add(self, call: Call, command: Command | None) -> None:
        done = list(self._model.effects(call))
        if command and not call.synthetic:
            self._has_tasks |= command.is_task
            # The runtime orders a block's first and last transfers with the uses that it sees.
            ends = effects.Allocated, effects.Freed
            own = {each.memory for each in done if isinstance(each, ends)}
            uses = []
            for use in self._uses(call, command, done):
                if use.is_launch or use.section.memory not in own:
                    uses.append(use)
                elif self._has_tasks and call.launch is None and not use.writes:
                    uses.append(use._replace(is_last=True))
            space = self._ambient.space_of(call.id) if self._with_launches else None
            shared = chain((use.section.memory for use in uses), self._ambient.live[space])
            if command.deferred and any(memory not in own for memory in shared):
                self.found.deferred.append(call.id)
            for use in uses:
                self._compare(use)
            if self._with_launches and self._model.api_of(call.function).ambient is self._ambient:
                named = {use.section.memory for use in uses if use.is_launch}
                self._compare_ambient(_Work(command, uses, None if space is None else named))
        for each in done:
            # Tasks that mapped a variable one after the other could have shared its block.
            if isinstance(each, effects.Freed) and not self._has_tasks:
                self._open.pop(_storage_of(each.memory), None)

    def _uses(self, call: Call, command: Command, done: Iterable[effects.Effect]) -> Iterator[Use]:
        if call.function in _UNMAPS and (mapped := self._mapped.close(call)):
            yield mapped._replace(command=command, writes=True)
        for effect in done:
            if isinstance(effect, effects.Launched) and self._with_launches:
                for memory, access, argument, _ in effect.operands:
                    yield _launch_use(command, memory, access, argument)
            elif isinstance(effect, effects.Transfer) and not _is_descriptor(effect.section.memory):
                writes = effect.direction not in (FROM_DEVICE, MAPPED)
                yield (use := self._transfer(call, command, effect.section, writes))
                if effect.source:
                    yield self._transfer(call, command, effect.source, writes=False)
                if effect.direction == MAPPED:
                    only_reads = call.args[_MAPS[call.function].flags] == CL["CL_MAP_READ"]
                    self._mapped.open(call, None if only_reads else use)

    def _transfer(self, call: Call, command: Command, section: Section, writes: bool) -> Use:
        api, frame = self._model.api_of(call.function), section.box.frame
        image = api.images.get(section.memory.key) if isinstance(api, OpenCLModel) else None
        strides: tuple[int, ...] = (1,) if frame is None else ()
        if isinstance(frame, tuple):
            strides = (1, *frame[1:])
        elif image and not section.memory.parent:  # in a buffer, its rows may be padded
            row = image.pixel_bytes * image.extent[0]
            strides = image.pixel_bytes, row, row * image.extent[1]
        return Use(command, section, writes, strides=strides)

    def _compare(self, use: Use) -> None:
        readers, writers = self._open[_storage_of(use.section.memory)]
        command = use.command
        earlier = writers.unordered_with(command)
        if use.writes:
            earlier = chain(earlier, readers.unordered_with(command))
        for count, other in enumerate(earlier):
            if not self._offer(other, use, count):
                break
        (writers if use.writes else readers).add(use)

    def _compare_ambient(self, work: _Work) -> None:
        """Finds the pairs in which a launch may use memory that it does not name."""
        earlier = self._works.unordered_with(work.command) if self._ambient else ()
        for count, other in enumerate(earlier):
            if not all(self._offer(*pair, count) for pair in self._ambient_pairs(other, work)):
                break
        self._works.add(work)

    def _ambient_pairs(self, earlier: _Work, later: _Work) -> Iterator[Pair]:
        def unnamed(work: _Work, memory: Memory) -> Use | None:
            is_unnamed = work.named is not None and memory not in work.named
            is_reached = is_unnamed and self._ambient.reaches(work.command.call, memory)
            return _launch_use(work.command, memory) if is_reached else None

        yield from ((a, b) for a in earlier.uses if (b := unnamed(later, a.section.memory)))
        yield from ((a, b) for b in later.uses if (a := unnamed(earlier, b.section.memory)))
        space = None if earlier.named is None else self._ambient.space_of(later.command.call)
        for memory in self._ambient.live[space]:
            if (a := unnamed(earlier, memory)) and (b := unnamed(later, memory)):
                yield a, b

    def _offer(self, first: Use, second: Use, nearer: int) -> bool:
        """Says whether the second may have more pairs. It was held against `nearer` commands."""
        if nearer >= _NEAREST or len(self.found.pairs) == _MOST_PAIRS:
            self.found.left_out.append(second.command.call)
            return False
        is_seen = (first.is_last or second.is_last) and not (
            first.command.is_task or second.command.is_task
        )
        if first.section.box.may_overlap(second.section.box) and not is_seen:
            self.found.pairs.append((first, second))
        return True


def _launch_use(
    command: Command, memory: Memory, access: Access = Access.MAY_WRITE, argument: int = NO_ARGUMENT
) -> Use:
    whole = Section.span(memory, 0, memory.size)
    return Use(
        command, whole, access != Access.READS, True, argument, (1,), access == Access.WRITES
    )


def _storage_of(memory: Memory) -> Hashable:
    """Directives may spell one mapping in different ways."""
    return (memory.device, memory.address, memory.size) if memory.variable else memory.storage


def _is_descriptor(memory: Memory) -> bool:
    """Flang sends an array's descriptor with each directive, always with the same bytes."""
    return bool(memory.variable) and memory.hidden_uses and memory.kind is None


def bytes_in_both(first: Use, second: Use) -> int:
    """For two transfers. Zero if that is not known."""
    if not first.strides or not second.strides:
        return 0
    if first.section.box.frame is None and second.section.box.frame is None:
        (a, b), (c, d) = first.section.box.ranges[0], second.section.box.ranges[0]
        return max(min(b, d) - max(a, c), 0)
    return first.bytes().shared_with(second.bytes())
