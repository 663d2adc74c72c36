"""The device memory that is mapped into the host's address space now."""

from typing import Generic, TypeVar

from offtrace.tracer.api.effects import Map, Pointer, Unmap
from offtrace.tracer.model.declared import functions_with, value_of
from offtrace.tracer.trace.call import Call

T = TypeVar("T")

_MAPS, _UNMAPS = functions_with(Map), functions_with(Unmap)


class Mappings(Generic[T]):
    """Pairs each unmap with its map. One address may be mapped several times."""

    def __init__(self) -> None:
        self._open: dict[tuple[int, int, int], list[T]] = {}

    def open(self, call: Call, value: T) -> None:
        map_ = _MAPS[call.function]
        owner = 0 if isinstance(map_.memory, Pointer) else call.args[map_.memory.memory]
        self.add(call.process, owner, value_of(call, map_.address), value)

    def add(self, process: int, owner: int, address: int, value: T) -> None:
        self._open.setdefault((process, owner, address), []).append(value)

    def close(self, call: Call) -> T | None:
        """Gives the value of the latest map that this call can end."""
        unmap = _UNMAPS[call.function]
        key = call.process, call.args.get(unmap.memory, 0), call.args[unmap.address]
        if key not in self._open:
            return None
        values = self._open[key]
        if len(values) == 1:
            del self._open[key]
        return values.pop()
