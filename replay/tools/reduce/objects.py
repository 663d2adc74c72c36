"""The calls that make and set up the OpenCL objects that a call names.

The other APIs' replays go by addresses and notes, and need no objects.
"""

from collections import defaultdict
from collections.abc import Hashable

from offtrace.tracer.api import effects
from offtrace.tracer.model.declared import as_list, effects_of, value_of
from offtrace.tracer.model.references import handles_in
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_MADE = "made"
# A slice keeps the order of its commands in its own way.
_ONLY_ORDERS = ("queue", "event")


class ObjectNeeds:
    def __init__(self, trace: Trace) -> None:
        table = self._table = trace.table
        self._params = {
            f.name: {name: type_ for name, type_ in f.params.items() if not type_.out}
            for f, api in zip(table.functions, table.apis, strict=True)
            if api == "opencl"
        }
        self._state: dict[int, dict[Hashable, int]] = defaultdict(dict)  # calls, by what each set
        self._last_count: dict[int, int] = {}  # the last retain or release

    def needs(self, call: Call) -> list[int] | None:
        """Give it the calls in order. None for those of another API."""
        if (params := self._params.get(call.function)) is None:
            return None
        named = [
            handle
            for name, type_ in params.items()
            for handle in handles_in(type_, call.args[name])
            if self._table.object_kind(handle) != "event"
        ]
        setting = _setting(call)
        needs = [
            each
            for handle in named
            for what, each in self._state[handle].items()
            if what == _MADE or not setting or handle != named[0]
        ]
        if not call.status:
            needs += self._apply(call, named, setting or call.id)
        return needs

    def _apply(self, call: Call, named: list[int], setting: Hashable) -> list[int]:
        """A release needs the retains before it."""
        sets_up = bool(named) and self._table.object_kind(named[0]) not in _ONLY_ORDERS
        for effect in effects_of(call.function):
            if isinstance(effect, effects.Create):
                sets_up = False
                for handle in as_list(value_of(call, effect.handle)) * (effect.kind != "event"):
                    self._state[handle][_MADE] = call.id
            elif isinstance(effect, effects.Retain | effects.Release) and named:
                earlier = self._last_count.get(named[0])
                self._last_count[named[0]] = call.id
                return [] if earlier is None else [earlier]
            elif isinstance(effect, effects.Allocate | effects.Free):
                sets_up = False
        if sets_up:
            self._state[named[0]][setting] = call.id
        return []


def _setting(call: Call) -> Hashable:
    """Equal for calls that replace each other's effect on a kernel. None for other calls."""
    for effect in effects_of(call.function):
        if isinstance(effect, effects.Bind):
            return "argument", call.args[effect.position]
        if isinstance(effect, effects.Configure):
            return "property", call.args[effect.name]
    return None
