"""The arguments that each kernel has now."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from offtrace.tracer.api.effects import Bind, Clone, Configure, Release, Retain
from offtrace.tracer.model.declared import effects_of, functions_with
from offtrace.tracer.model.effects import Operand
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

BINDS = functions_with(Bind)


@dataclass(slots=True)
class Argument:
    call: int  # that set it
    value: Any  # as recorded: bytes, [object id, bytes], None for local memory, or an address
    size: int | None  # None if the value is an address
    operands: Sequence[Operand] = ()  # filled in by the model, which knows the memory


class Arguments:
    """`of[kernel][index]` is an argument. A property that `Configure` set has the key `~name`."""

    def __init__(self) -> None:
        self.of: dict[int, dict[int, Argument]] = defaultdict(dict)
        self._retained: dict[int, int] = {}

    def apply(self, call: Call) -> Argument | None:
        """Takes any call that succeeded, and gives the argument that it set."""
        args, new = call.args, None
        for effect in effects_of(call.function):
            if isinstance(effect, Bind):
                new = Argument(call.id, args[effect.value], args.get(effect.size))
                self.of[args[effect.kernel]][args[effect.position]] = new
            elif isinstance(effect, Configure):
                new = Argument(call.id, args[effect.value], None)
                self.of[args[effect.kernel]][~args[effect.name]] = new
            elif isinstance(effect, Clone):
                self.of[call.result] = dict(self.of[args[effect.kernel]])
            elif isinstance(effect, Retain | Release) and effect.kind == "kernel":
                self.count(args[effect.handle], 1 if isinstance(effect, Retain) else -1)
        return new

    def knows(self, kernel: int) -> bool:
        return kernel in self.of or kernel in self._retained

    def count(self, kernel: int, change: int) -> None:
        """Follows a retain or a release."""
        retained = self._retained.pop(kernel, 0) + change
        if retained > 0:
            self._retained[kernel] = retained
        elif retained < 0:
            self.of.pop(kernel, None)


class PastArguments:
    """Finds the arguments of any one launch, by looking back from it block by block."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._last_set = lru_cache(1 << 12)(self._read_last_set)

    def between(self, kernel: int, start: int, stop: int, count: int) -> Steps[dict[int, Argument]]:
        """The last that these calls set. It stops once it has `count`, unless that is 0."""
        found: dict[int, Argument] = {}
        blocks = self.trace.index.blocks
        for number in reversed(range(len(blocks))):
            if blocks[number].first_call >= stop:
                continue
            whole = number + 1 < len(blocks) and blocks[number + 1].first_call <= stop
            found = self._last_set(number, kernel, None if whole else stop) | found
            if blocks[number].first_call <= start or 0 < count <= len(found):
                break
            yield
        return found

    def _read_last_set(self, number: int, kernel: int, stop: int | None) -> dict[int, Argument]:
        batch, positions = Batch(self.trace, number), [np.empty(0, np.int64)]
        for name in batch.groups.keys() & BINDS:
            group, bind = batch.groups[name], BINDS[name]
            chosen = group.succeeded & (group.parameter(bind.kernel).array() == kernel)
            rows = np.flatnonzero(chosen if stop is None else chosen & (group.ids < stop))[::-1]
            _, last = np.unique(group.parameter(bind.position).array()[rows], return_index=True)
            positions.append(group.positions[rows[last]])
        arguments = Arguments()
        for call in batch.calls(np.sort(np.concatenate(positions))):
            arguments.apply(call)
        return arguments.of[kernel]
