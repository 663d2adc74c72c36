"""Re-issues the routines that programs call themselves."""

from collections.abc import Callable
from typing import Any

import numpy as np

from offtrace.replay.backends.omp import transfers
from offtrace.replay.backends.omp.blocks import Block
from offtrace.replay.backends.omp.map_lists import words
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.kinds import OtherResult
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.analysis.omp.items import device_of
from offtrace.tracer.trace.call import Call

_POISON_BYTES = 1 << 24
_MEMORY_KINDS = ("device", "host", "shared")


def _issue(s: State, call: Call, **live: Any) -> Any:
    """Also checks that it fails or succeeds as it did."""
    if "DeviceNum" in call.args:
        live["DeviceNum"] = s.device(call)
    result = s.runtime.call(call.function, call.args | live)
    if call.duration_ns is not None and bool(result) != bool(call.result):
        replayed, recorded = hex(result or 0), hex(call.result)
        other = OtherResult(function=call.function, replayed=replayed, recorded=recorded)
        s.run.findings.mismatch(call.id, other, taints=True)
    return result


def _allocate(s: State, call: Call) -> None:
    """On the host's number it is malloc, and the memory is the program's like any other."""
    device, size = device_of(call), call.args["Size"]
    if device is None or not call.result or not (live := _issue(s, call)):
        return
    name = f"the allocation of call {call.id}"
    s.memory.allocate(Block(call.result, size, name, device, is_mapped=False), live)
    poison = np.full(min(size, _POISON_BYTES), s.run.poison, np.uint8)
    for start in range(0, size, _POISON_BYTES):
        length, devices = min(size - start, len(poison)), (s.device(call), s.runtime.device_count)
        s.runtime["omp_target_memcpy"](live, poison.ctypes.data, length, start, 0, *devices)
    s.exposure = s.exposure or f"the program has had device addresses since call {call.id}"


def _free(s: State, call: Call) -> None:
    if device_of(call) is not None:
        _issue(s, call, DevicePtr=s.memory.on_device(call.args["DevicePtr"]))
        if block := s.memory.allocations.find(call.args["DevicePtr"]):
            s.memory.drop(block)


def _copy(s: State, call: Call) -> None:
    args, host = call.args, (call.note("placement") or {}).get("host")
    live = {key: words(value) for key, value in args.items() if isinstance(value, list)}
    sides = {}
    for side in ("Dst", "Src"):
        on_host = args[f"{side}Device"] == host
        sides[side] = (s.memory.on_host if on_host else s.memory.on_device)(args[side])
        sides[f"{side}Device"] = s.device(call, args[f"{side}Device"])
    if not call.note("output") and args["DstDevice"] == host and args["Dst"]:
        if call.duration_ns is None:
            raise UnreplayableError("it never returned, so what it would write is not known")
        return  # it failed, or is empty
    for note in call.notes("output"):
        s.run.host.locate(Region.of(note))
    _issue(s, call, **live, **sides)
    source, target = (s.memory.block_on_device(args[side]) for side in ("Src", "Dst"))
    if source and target:
        target.writer, target.uses = source.writer or target.writer, target.uses or {**source.uses}
        target.provenance.launches |= source.provenance.launches
    for note in call.notes("output"):
        transfers.check(s, call, note, source.name if source else "host memory", source)


def _fill(s: State, call: Call) -> None:
    if device_of(call) is not None:
        _issue(s, call, Ptr=s.memory.on_device(call.args["Ptr"]))


def _associate(s: State, call: Call) -> None:
    start, size = call.args["HostPtr"], call.args["Size"]
    on_device = s.memory.on_device(call.args["DevicePtr"])
    if not _issue(s, call, HostPtr=s.memory.on_host(start), DevicePtr=on_device):
        name = f"the memory that call {call.id} associated"
        s.memory.map(Block(start, size, name, device_of(call) or 0))


def _disassociate(s: State, call: Call) -> None:
    start = call.args["HostPtr"]
    failed = _issue(s, call, HostPtr=s.memory.on_host(start))
    if not failed and (block := s.memory.block_at(device_of(call) or 0, start)):
        s.memory.drop(block)


def _lock(s: State, call: Call) -> None:
    start, size = call.args["Ptr"], call.args["Size"]
    s.memory.locked[start] = Region(s.memory.on_host(start, size), size)
    _issue(s, call, Ptr=s.memory.locked[start].address)


def _unlock(s: State, call: Call) -> None:
    _issue(s, call, Ptr=s.memory.on_host(call.args["Ptr"]))
    s.memory.locked.pop(call.args["Ptr"], None)


def _look_up(s: State, call: Call) -> None:
    note, start = call.note("exposed"), call.args["Ptr"]
    if not note or not (live := _issue(s, call, Ptr=s.memory.on_host(start))):
        return
    if block := s.memory.block_at(device_of(call) or 0, start):
        s.memory.expose(block, Span(note["address"], note["size"], live - (start - note["host"])))
        if not call.synthetic:
            s.exposure = f"call {call.id} gave the program the device address of {block.name}"


Routine = Callable[[State, Call], None]

LIFE_CYCLE = ("__tgt_rtl_init", "__tgt_rtl_deinit", "__tgt_init_all_rtls")
# Another thread may be given the same address before one of these has returned.
FREES: dict[str, Routine] = dict.fromkeys(
    ["omp_target_free", *(f"llvm_omp_target_free_{kind}" for kind in _MEMORY_KINDS)], _free
)
ROUTINES: dict[str, Routine] = {
    "omp_target_alloc": _allocate,
    **{f"llvm_omp_target_alloc_{kind}": _allocate for kind in _MEMORY_KINDS},
    "omp_target_memcpy": _copy,
    "omp_target_memcpy_rect": _copy,
    "omp_target_memset": _fill,
    "omp_target_associate_ptr": _associate,
    "omp_target_disassociate_ptr": _disassociate,
    "llvm_omp_target_lock_mem": _lock,
    "llvm_omp_target_unlock_mem": _unlock,
    "omp_get_mapped_ptr": _look_up,
}
