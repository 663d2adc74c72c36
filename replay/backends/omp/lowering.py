"""Rebuilds a call's arguments, as numbers for a replay or as C for a reproducer."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol, TypeVar

from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import notes
from offtrace.tracer.api.effects import Associate, Copy, Fill, Free, Pointer, Volume
from offtrace.tracer.api.omp import routines
from offtrace.tracer.api.omp.constants import MEMBER_SHIFT, Effect, KernelFlag, MapType
from offtrace.tracer.api.omp.notes import BLOCK, EXPOSED, PLACEMENT, UNIFIED, Exposed
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.model.omp.items import KINDS, Item, items_of, kernel_args_of, with_components
from offtrace.tracer.model.omp.names import variable_names, variable_of
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data

_WORD, _DIMENSION_BYTES = 8, 24
_NAMES_POINTER = MapType.ATTACH | MapType.PTR_AND_OBJ  # the item's base is a pointer's address
_MEMORY_NOTES = frozenset((notes.INPUT, notes.OUTPUT, BLOCK, UNIFIED))

P = TypeVar("P")


class Addresses(Protocol[P]):
    """Gives the pointers that stand for the recording's."""

    def on_host(self, address: int, size: int = 0, *, is_touched: bool = True) -> P:
        """With `size` bytes behind it, which need only exist if the call touches them."""

    def on_device(self, address: int) -> P:
        """Raises UnreplayableError if no recorded call gave out the address."""

    def known(self, address: int) -> P | None:
        """As `on_device`, with None for an unknown address."""

    def value(self, value: int) -> P:
        """Nothing marks a device address that is passed by value, so this goes by the number."""

    def plus(self, pointer: P, offset: int) -> P: ...


class MapCall:
    """A call that takes a list of maps."""

    def __init__(self, call: Call) -> None:
        self.call, self.kind, self.items = call, KINDS[call.function], items_of(call)
        self.maps = with_components(self.items)
        self._has_members = any(item.type >> MEMBER_SHIFT for item in self.items)
        kinds = [note.get("note") for note in (*call.entry_notes, *call.return_notes)]
        self.has_memory_notes = not _MEMORY_NOTES.isdisjoint(kinds)
        self.inputs: dict[int, Data] = {}  # their data, by address

    @cached_property
    def _names(self) -> dict[int, str]:
        return dict(zip(map(id, self.items), variable_names(self.items), strict=True))

    def name_of(self, item: Item) -> str:
        """Only a struct or a descriptor needs the other items to be looked at."""
        return (not self._has_members and variable_of(item)) or self._names[id(item)]

    def _pointer_at(self, slot: int) -> int | None:
        """None if the call does not read it."""
        data = self.inputs.get(slot)
        return int.from_bytes(data[:_WORD], "little") if isinstance(data, bytes) else None

    def attachments(self) -> Iterator[tuple[Item, int]]:
        """The maps whose base is a pointer that the runtime reads, with that pointer's value."""
        for _, item in self.maps:
            is_read = item.type & _NAMES_POINTER and not item.type & MapType.LITERAL
            if is_read and (pointer := self._pointer_at(item.base)) is not None:
                yield item, pointer
            elif self._is_private_capture(item):
                yield item, item.begin

    def _is_private_capture(self, item: Item) -> bool:
        """Intel's runtime reads a lambda's pointers from the closure, and not from their items."""
        is_capture = item.type & MapType.LITERAL and not item.is_value
        holders = self.items[item.parent :][:1] if is_capture and item.parent is not None else ()
        return any(holder.type & MapType.PRIVATE for holder in holders)

    def exposures(self) -> Iterator[tuple[Exposed, int]]:
        """What use_device_ptr gave, with how far that lies before its block."""
        for note in self.call.notes(EXPOSED):
            item = self.items[note["item"]]
            base = self._pointer_at(item.base) if item.type & MapType.PTR_AND_OBJ else item.base
            yield note, note["host"] - (base or 0)


def mapper_runs(items: Sequence[Item], *, enters: bool, leaves: bool) -> list[list[Item]]:
    """What the items' mappers pushed, in the order in which the runtime runs them."""
    mapped = [item for item in items if item.has_mapper]
    if mapped and not any(item.runs for item in mapped):
        raise UnreplayableError("it never returned, so the maps of its mapper are not known")
    runs = [run for item in mapped for run in item.runs[:1]] * enters
    return runs + [run for item in reversed(mapped) for run in item.runs[-1:]] * leaves


def pointers_of(item: Item, to: Addresses[P], *, is_touched: bool = True) -> tuple[P, P]:
    """A map's base and begin."""
    if item.is_value:
        return to.value(item.base), to.value(item.begin)
    if item.type & MapType.NON_CONTIG:
        return to.on_host(item.base), to.on_host(item.begin, item.size * _DIMENSION_BYTES)
    size = 0 if item.type & (MapType.ATTACH | MapType.LITERAL) else max(item.size, 0)
    # A pointer that finds no mapping reaches the kernel as it is, and may be a device's.
    begin = None if item.size or item.effects else to.known(item.begin)
    begin = begin or to.on_host(item.begin, size, is_touched=is_touched)
    if item.type & _NAMES_POINTER:
        return to.on_host(item.base, _WORD), begin
    return (to.plus(begin, item.base - item.begin) if item.begin else to.value(item.base)), begin


def region_of(note: notes.Region) -> Region:
    return Region(note["address"], *note["shape"])


def is_left_undefined(item: Item) -> bool:
    return item.effects & (Effect.ALLOCATED | Effect.SENT) == Effect.ALLOCATED


def blocking_kernel_args(call: Call) -> dict[str, Any]:
    fields = kernel_args_of(call)
    if fields.get("Flags", 0) & KernelFlag.IS_CUDA:
        raise UnreplayableError(
            "its parameters are CUDA's, and only llvmLaunchKernel records those"
        )
    return fields and fields | {"Flags": fields["Flags"] & ~KernelFlag.NOWAIT}


def routine_arguments(
    call: Call, to: Addresses[P], device: Callable[[Call, int], P]
) -> dict[str, P]:
    """Those of a routine's arguments that are pointers or devices. Numbers stay as they are."""
    args, lowered = call.args, {}
    for name in routines.DEVICE_PARAMETERS & args.keys():
        lowered[name] = device(call, args[name])
    for effect in effects_of(call.function):
        match effect:
            case Free(name) | Fill(Pointer(name)) | Associate(name):
                lowered[name] = to.on_device(args[name])
            case Copy(Pointer() | Volume() as source, Pointer() | Volume() as target):
                lowered[source.address] = _side(call, source, notes.INPUT, to)
                lowered[target.address] = _side(call, target, notes.OUTPUT, to)
    for name in routines.HOST_PARAMETERS & args.keys() - lowered.keys():
        lowered[name] = to.on_host(args[name], args.get("Size", 0))
    return lowered


def _side(
    call: Call, side: Pointer | Volume, kind: notes.Kind[notes.HostBytes], to: Addresses[P]
) -> P:
    address, placement = call.args[side.address], call.note(PLACEMENT)
    if not placement or call.args[side.device] != placement["host"]:
        return to.on_device(address)
    ends = (note["address"] + region_of(note).extent for note in call.notes(kind))
    return to.on_host(address, max(ends, default=address) - address, is_touched=False)
