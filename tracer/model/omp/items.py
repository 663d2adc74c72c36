"""The list of maps that a data call or a launch passes, whichever entry point it uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from offtrace.tracer.api.effects import Directive
from offtrace.tracer.api.notes import INPUT
from offtrace.tracer.api.omp import notes
from offtrace.tracer.api.omp.constants import MEMBER_SHIFT, Effect, KernelFlag, MapType
from offtrace.tracer.api.omp.directives import KERNEL_ARGS
from offtrace.tracer.api.omp.versions import WITH_HIDDEN_PARAMETER
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.omp.arrays import Array, described_in
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.frames import DamagedTraceError

_DIRECTIVES = functions_with(Directive)
KINDS = {function: directive.kind for function, directive in _DIRECTIVES.items()}


@dataclass(slots=True)
class Item:
    base: int
    begin: int
    size: int
    type: int  # bits of `MapType`
    name: str | None = None  # as the compiler encodes it
    effects: int = 0  # bits of `Effect`
    has_mapper: bool = False
    runs: "list[list[Item]]" = field(default_factory=list)  # what its mapper pushed, each time
    strided_size: int | None = None
    declared_name: str = ""  # from debug information, where the compiler gave none
    array: Array | None = None
    is_hidden: bool = False  # it is for the runtime, and stands for no variable

    @property
    def parent(self) -> int | None:
        """The position of the item that this one is a member of."""
        return (self.type >> MEMBER_SHIFT) - 1 if self.type >> MEMBER_SHIFT else None

    @property
    def is_value(self) -> bool:
        """`base` is no host address. A lambda's captures are marked LITERAL, yet are addresses."""
        return self.type & (MapType.LITERAL | MapType.PTR_AND_OBJ) == MapType.LITERAL

    @property
    def moved_size(self) -> int:
        return self.size if self.strided_size is None else self.strided_size

    def bytes_with(self, effect: int) -> int:
        """How many bytes were sent, received or allocated for it, its mapper's maps included."""
        pushed = sum(part.bytes_with(effect) for run in self.runs for part in run)
        return pushed + (self.moved_size if self.effects & effect else 0)

    @property
    def freed(self) -> bool:
        pushed = (part.freed for run in self.runs for part in run)
        return bool(self.effects & Effect.FREED) or any(pushed)


def kernel_args_of(call: Call) -> dict[str, Any]:
    """The fields of a launch's KernelArgs; empty if it has none."""
    values = call.args.get("KernelArgs")
    return dict(zip(KERNEL_ARGS.fields, values, strict=True)) if values else {}


def items_of(call: Call) -> list[Item]:
    args = kernel_args_of(call) or call.args
    bases, begins = ("ArgBasePtrs", "ArgPtrs") if "Version" in args else ("ArgsBase", "Args")
    columns: list[Sequence[Any]] = [
        args.get(key) or () for key in (bases, begins, "ArgSizes", "ArgTypes")
    ]
    items = [Item(*row) for row in zip(*columns, strict=False)]
    for item, name in zip(items, args.get("ArgNames") or (), strict=False):
        item.name = name or None
    for item, mapper in zip(items, args.get("ArgMappers") or (), strict=False):
        item.has_mapper = bool(mapper)
    if items and args.get("Version", 0) in WITH_HIDDEN_PARAMETER:
        items[-1].is_hidden = True
    if items and items[-1].type & MapType.ND_DESC:  # it is read and never mapped, like these
        items[-1].type |= MapType.PRIVATE | MapType.TO
        items[-1].is_hidden = True
    try:
        _add_notes(items, call)
        _add_descriptors(items, call)
    except (ValueError, IndexError):
        raise DamagedTraceError(
            f"the trace is damaged: call {call.id} tells of other maps than it was given; "
            "copy or record it again"
        ) from None
    return items


def _add_notes(items: list[Item], call: Call) -> None:
    for note in (*call.entry_notes, *call.return_notes):
        if "effects" in note and notes.MAPS.matches(note):
            for item, effects in zip(items, note["effects"], strict=True):
                item.effects = effects
        elif "variables" in note and notes.VARIABLES.matches(note):
            for at, base, name, dtype, size, bounds, offset in note["variables"]:
                if base in (0, items[at].base):
                    sides = tuple((low, extent) for low, extent in bounds)
                    items[at].declared_name = name
                    items[at].array = Array(items[at].base + offset, dtype, size, sides)
        elif "item" not in note:
            continue
        elif notes.LOOKUP.matches(note):
            items[note["item"]].begin = note["host"]
        elif notes.MAPPER.matches(note):
            items[note["item"]].runs.append([Item(*row) for row in note["components"]])
        elif notes.STRIDED.matches(note):
            items[note["item"]].strided_size = note["size"]


def _add_descriptors(items: list[Item], call: Call) -> None:
    if not call.note(INPUT):
        return
    if not any(item.type & (MapType.PTR_AND_OBJ | MapType.ATTACH) or item.runs for item in items):
        return
    for array in described_in(call):
        for _, item in with_components(items):
            is_data = item.size > 0 and not item.type & (MapType.LITERAL | MapType.ATTACH)
            if is_data and 0 <= item.begin - array.address <= array.size - item.size:
                item.array = array


def device_of(call: Call) -> int | None:
    """The device that the call works on, the default resolved. None for the host, or if unknown."""
    note = call.note(notes.PLACEMENT)
    return note["device"] if note and note["device"] != note["host"] else None


def is_known(call: Call, items: list[Item]) -> bool:
    """Whether the trace says where a directive ran and what it moved.

    The agent leaves that out for a runtime or a layout that it does not know.
    """
    if call.status:  # it fell back to the host
        return True
    note = call.note(notes.PLACEMENT)
    return bool(note and (note["device"] == note["host"] or not items or call.note(notes.MAPS)))


def is_nowait(call: Call) -> bool:
    directive, flags = _DIRECTIVES.get(call.function), kernel_args_of(call).get("Flags", 0)
    return bool(directive and (directive.nowait or flags & KernelFlag.NOWAIT))


def with_components(items: Sequence[Item]) -> list[tuple[Item, Item]]:
    """Every map, after the item that it comes from."""
    return [(item, part) for item in items for run in ([item], *item.runs) for part in run]
