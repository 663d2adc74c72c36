"""Launches kernels, and shows them to the run's probes."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from offtrace.replay.backends.omp import element_types, kernel_replay, stray_pointers
from offtrace.replay.backends.omp.blocks import DeviceBlock
from offtrace.replay.backends.omp.lowering import MapCall, blocking_kernel_args, mapper_runs
from offtrace.replay.backends.omp.map_lists import Lists, issue_data_call, location_of, words
from offtrace.replay.backends.omp.operands import Operand
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine import ffi
from offtrace.replay.engine.heartbeat import LAUNCHES
from offtrace.replay.engine.kinds import Finding
from offtrace.replay.engine.launch import Value
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.api.omp.directives import DEPENDENCES, DIM3, KERNEL_ARGS
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.model.omp.names import variable_of
from offtrace.tracer.trace.call import Call

_Dim3, _KernelArgs = ffi.c_type(DIM3), ffi.c_type(KERNEL_ARGS)
_NO_DEPENDENCES = dict.fromkeys(DEPENDENCES, 0)  # the recorded order has met them
_MOTION = MapType.TO | MapType.FROM | MapType.ALWAYS


class Declined(Finding):
    template = "kernel {kernel} ran in the recording, and was declined here"
    kernel: str | None


@dataclass
class Launch:
    """A probe may change `items`, `args` and `kernel_args` before it is issued."""

    s: State
    call: Call
    items: list[Item]
    named: list[DeviceBlock]  # the mappings that its items name
    device: int
    live_device: int
    args: dict[str, Any]
    kernel_args: dict[str, Any]
    is_bare: bool

    @property
    def key(self) -> int:
        """Of its kernel's entry."""
        return int(self.args.get("HostPtr") or self.args["func"])

    def wait(self) -> None:
        """Every call is replayed in its blocking form."""

    def host_image(self) -> bytes | None:
        """That of its kernel, if it runs on the host plugin."""
        library = self.s.images.kernel(self.key)[1]
        return library.images[0] if library.is_for_host_plugin else None

    def operands(self) -> list[Operand]:
        memory = self.s.memory
        is_many = memory.has_many_ambient(self.device)
        blocks = self._pointed_to if is_many else memory.reachable(self.device, self.named)
        return [Operand(self.s, block, self.live_device) for block in blocks]

    @cached_property
    def _pointed_to(self) -> list[DeviceBlock]:
        """Reading every allocation at every launch would take quadratic time."""
        memory, pointers = self.s.memory, self.s.run.host.pointers
        words = [*(item.base for item in self.items), *(self.args.get("TgtArgs") or ())]
        _, packed, _ = self.args.get("args") or (0, None, None)
        given = [np.array(words, np.uint64).tobytes(), bytes(packed or b"")]
        given += [value.data for value in self.values()]
        live = (pointers.translated(np.frombuffer(data, np.uint8)) for data in given)
        roots = [each for data in live for each in memory.blocks_in(data)]
        return memory.pointed_to(
            self.device,
            [*self.named, *(each for each in roots if each.device == self.device)],
            lambda block: Operand(self.s, block, self.live_device).read(),
        )

    def values(self) -> list[Value]:
        """Scalars, and firstprivate copies."""
        values = []
        parameters = (item for item in self.items if item.type & MapType.TARGET_PARAM)
        for position, item in enumerate(parameters):
            if item.is_hidden:
                continue
            if item.is_value:
                data = item.base.to_bytes(8, "little")[: item.size or 8]
            elif item.type & MapType.PRIVATE and item.type & MapType.TO:
                address = self.s.memory.on_host(item.begin, item.size)
                data = Region(address, item.size).read().tobytes()
            else:
                continue
            values.append(
                Value(position, variable_of(item) or "", item.array and item.array.dtype, data)
            )
        return values

    def lists_in_place(self) -> Lists:
        """For when its maps exist already: they move no data."""

        def unmoving(type_: int) -> int:
            return type_ if type_ & MapType.PRIVATE else type_ & ~_MOTION

        runs = mapper_runs(self.items, enters=True, leaves=True)
        return Lists(self.s, self.items, runs, unmoving)


def launch(s: State, maps: MapCall, live_device: int, device: int, *, is_in_place: bool) -> None:
    """`is_in_place`: it only looks up its maps."""
    call, items = maps.call, maps.items
    args = {**call.args, **_NO_DEPENDENCES, "Loc": location_of(call), "DeviceId": live_device}
    found = [
        s.memory.block_at(device, each.begin, 0 if each.type & MapType.ATTACH else each.size)
        for _, each in maps.maps
        if not each.is_value
    ]
    named, is_bare = [*filter(None, found)], is_in_place and not maps.has_memory_notes
    kernel_args = blocking_kernel_args(call)
    this = Launch(s, call, items, named, device, live_device, args, kernel_args, is_bare)
    s.threads.restore(call)
    element_types.note_uses(s, this.key, items, device)
    stray_pointers.report(s, call, items, device)
    if s.run.probes:
        _watched(s, this, is_in_place)
    else:
        _issue(s, this, Lists(s, items, mapper_runs(items, enters=True, leaves=True)))
    s.memory.note_launch(call, device, named)


def _watched(s: State, this: Launch, is_in_place: bool) -> None:
    """A data region is put around it, so that all its maps exist while the probes look."""

    def data_call(kind: str) -> None:
        if is_in_place:
            return
        runs = mapper_runs(this.items, enters=kind == "begin", leaves=kind == "end")
        issue_data_call(s, kind, this.live_device, Lists(s, this.items, runs))

    data_call("begin")
    for probe in s.run.probes:
        probe.before(s.run, this)
    _issue(s, this, this.lists_in_place())
    for probe in s.run.probes:
        probe.after(s.run, this)
    data_call("end")


def _issue(s: State, this: Launch, lists: Lists) -> None:
    if s.is_capsule and kernel_replay.is_usable(s, s.images.kernel(this.key)[1], this.kernel_args):
        status = kernel_replay.issue(s, this.args, this.kernel_args, this.items)
    else:
        status = prepared(s, this, lists)()
    if status:
        s.run.findings.mismatch(this.call.id, Declined(kernel=this.call.kernel))
    else:
        s.run.heartbeat[LAUNCHES] += 1


def prepared(s: State, this: Launch, lists: Lists) -> Callable[[], int]:
    """Gives the ordinary call, ready to be made once."""
    args = this.args | lists.as_args()
    if this.kernel_args:
        args["KernelArgs"] = ctypes.byref(_kernel_args(this.kernel_args, lists))
    elif args.get("NumGlobals"):
        raise UnreplayableError("the values that it gives to globals are not in the trace")
    elif "TgtArgs" in args:
        args["DeviceMemory"] = bytes(args["DeviceMemory"] or b"")
        args["TgtArgs"] = words([*map(s.memory.value, args["TgtArgs"] or ())])
        args["TgtOffsets"] = words(args["TgtOffsets"] or ())
        args |= kernel_replay.UNUSED
    elif "gridDim" in args:
        size, data, _ = args["args"] or (0, None, None)
        values = s.run.host.pointers.translated(np.frombuffer(bytes(data or b""), np.uint8))
        args["args"], args["kept"] = words([size, values.ctypes.data if data else 0, 0]), values
        args |= {key: _Dim3(*args[key]) for key in ("gridDim", "blockDim")} | {"stream": None}
    return partial(s.threads.run, partial(s.runtime.call, this.call.function, args))


def _kernel_args(recorded: dict[str, Any], lists: Lists) -> Any:
    arrays = (lists.bases, lists.begins, lists.sizes, lists.types, None, lists.mappers)
    return _KernelArgs(
        recorded["Version"],
        len(lists.bases),
        *[None if array is None else ctypes.addressof(array) for array in arrays],
        recorded["Tripcount"],
        recorded["Flags"],
        _Dim3(*recorded["NumTeams"]),
        _Dim3(*recorded["ThreadLimit"]),
        recorded["DynCGroupMem"],
    )
