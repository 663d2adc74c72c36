"""A launch's pointers that lead to no memory of the trace."""

from typing import NamedTuple

from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.host_memory import opposite
from offtrace.replay.engine.messages import Hazard
from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.model.omp.names import variable_names
from offtrace.tracer.trace.call import Call

_LIKELY_ADDRESSES = range(1 << 44, 1 << 47)
_NOWHERE = 0x2345 << 32  # Linux maps nothing there, or at its shadow
_SPACING = 1 << 35  # so that the address of a fault tells which one was followed


class StrayPointer(NamedTuple):
    """Sent only by a replay with guard zones."""

    call: int
    position: int  # among the kernel's parameters
    variable: str
    is_declared: bool  # passed by value, as `is_device_ptr` does
    live: int  # what the kernel gets


def report(s: State, call: Call, items: list[Item], device: int) -> None:
    """The kernel may never follow one, so it is mentioned only if the launch breaks down."""
    is_guarded = s.run.options.guard_bytes
    if call.kernel in s.suspected and not is_guarded:
        return
    parameters = [index for index, item in enumerate(items) if item.type & MapType.TARGET_PARAM]
    strays = [index for index in parameters if _is_stray(s, items[index], device)]
    names = variable_names(items) if strays else []
    for index in strays[:1]:
        cause = (
            f"{names[index]} points to memory that is neither mapped nor allocated by a recorded "
            "call, so the trace lacks it"
        )
        s.suspected.add(call.kernel)
        s.run.send(Hazard(call.kernel, cause))
    for number, index in enumerate(strays if is_guarded else ()):
        item, position = items[index], parameters.index(index)
        if not item.is_value:  # its shadow may exist, and would hide the fault
            item.base = item.begin = _NOWHERE + number * _SPACING
        live = item.begin if item.is_value else opposite(item.begin)
        s.run.send(StrayPointer(call.id, position, names[index], item.is_value, live))


def _is_stray(s: State, item: Item, device: int) -> bool:
    may_be_address = item.size in (0, 8) and item.begin in _LIKELY_ADDRESSES  # not a padded int
    return bool(
        (may_be_address if item.is_value else item.begin and not item.size)
        and item.begin not in s.memory.functions
        and not s.memory.known(item.begin)
        and (item.is_value or not s.memory.block_at(device, item.begin))
    )
