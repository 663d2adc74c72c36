"""The calls that take a list of maps."""

from collections.abc import Iterable
from typing import Any

from offtrace.replay.backends.omp.lowering import (
    MapCall,
    blocking_kernel_args,
    mapper_runs,
    pointers_of,
)
from offtrace.replay.backends.omp.memory import WORD
from offtrace.replay.backends.omp.repro.addresses import CAddresses
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.analysis.omp.constructs import construct_of
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.constants import MEMBER_SHIFT, MapType
from offtrace.tracer.api.omp.notes import BLOCK
from offtrace.tracer.api.omp.versions import REPLAY_23
from offtrace.tracer.model.omp.items import Item, device_of
from offtrace.tracer.model.omp.table import Space
from offtrace.tracer.trace.call import Call

_UNSET = 0xFFFFFFFF
_BITS = {name: bit for name, bit in vars(MapType).items() if name.isupper()}


def write_directive(to: CAddresses, maps: MapCall) -> None:
    program, call, items, kind = to.program, maps.call, maps.items, maps.kind
    space = Space(call.process, device_of(call) or 0)
    device = to.device(call, space.number)
    to.table.enter(call, space, items)
    for item, pointer in maps.attachments():
        live = c.plus(to.on_host(item.begin), pointer - item.begin) if pointer else "NULL"
        program.add(f"set_pointer({to.on_host(item.base, WORD)}, {live}, {pointer:#x})")
    for run in mapper_runs(items, enters=kind != "end", leaves=kind in ("end", "launch")):
        program.add(f"mapper_will_push({_maps(to, run, [''] * len(run))})")
    listed = _maps(to, items, map(maps.name_of, items))
    if kind == "launch":
        program.add(_launch(to, call, device, listed))
    else:
        program.add(f"map_data(__tgt_target_data_{kind}_mapper, {device}, {listed})")
    for note, before in maps.exposures():
        name = program.declare("char *", f"device_pointer{call.id}_{int(note['item'])}")
        program.add(f"{name} = lists.bases[{int(note['item'])}]")
        owner = to.table.find(space, note["host"]) or note["address"]
        to.learn(owner, note["address"], note["size"], c.plus(name, before))
        if not 0 <= -before <= note["size"]:
            to.learn(owner, note["address"] - before, 0, name)
    for placed in call.notes(BLOCK):
        if mapping := to.table.find(space, placed["host"]):
            to.place(mapping, placed["address"], device)
    for output in call.notes(notes.OUTPUT):
        to.compare(call, output)
    to.table.leave(call, space, items)


def title_of(call: Call) -> str:
    construct = construct_of(call)
    assert construct
    launch = f"Launch {call.launch}, call" if call.launch is not None else "Call"
    return f"{launch} {call.id}: {construct.name} {construct.place or call.kernel or ''}".strip()


def _maps(to: CAddresses, items: list[Item], names: Iterable[str]) -> str:
    rows = [
        f"\n{{{_row(to, item)}}}" + (f" {c.comment(name)}" if name[:1] not in "<" else "")
        for item, name in zip(items, names, strict=True)
    ]
    return f"MAPS({','.join(rows)})" if rows else "NO_MAPS"


def _row(to: CAddresses, item: Item) -> str:
    base, begin = pointers_of(item, to)
    bits = [name for name, bit in _BITS.items() if item.type & bit]
    if unknown := item.type % (1 << MEMBER_SHIFT) & ~sum(_BITS.values()):
        bits.append(hex(unknown))
    if item.parent is not None:
        bits.append(f"MEMBER_OF({item.parent})")
    return (
        f"{base}, {begin}, {c.number(item.size)}, {' | '.join(bits) or 0}"
        + ", mapper" * item.has_mapper
    )


def _dim3(sizes: Iterable[int]) -> str:
    return f"{{{', '.join('-1' if n == _UNSET else c.number(n) for n in sizes)}}}"


def _launch(to: CAddresses, call: Call, device: str, maps: str) -> str:
    args, program = call.args, to.program
    kernel = to.kernel(args.get("HostPtr") or args["func"])
    if "gridDim" in args:
        size, data, _ = args["args"] or (0, None, None)
        values = program.copy_of_bytes(data) if data else "0"
        packed = c.array("void *", [f"(void *){c.number(size)}", values, "NULL"])
        sizes = f"(Dim3){_dim3(args['gridDim'])}, (Dim3){_dim3(args['blockDim'])}"
        shared = c.number(args["sharedMem"])
        return f"REQUIRE(!llvmLaunchKernel({kernel}, {sizes}, {packed}, {shared}, NULL))"
    teams = f"{int(args.get('NumTeams', -1))}, {int(args.get('ThreadLimit', -1))}"
    if call.function == REPLAY_23:
        raise UnreplayableError("a reproducer has only the form of LLVM 22 and before")
    if "TgtArgs" in args:
        given = (
            program.inputs.pointer_to(args["DeviceMemory"] or b""),
            c.number(args["DeviceMemorySize"]),
            c.array("void *", map(to.value, args["TgtArgs"] or ())),
            c.array("int64_t", map(c.number, args["TgtOffsets"] or ())),
            f"{int(args['NumArgs'])}, {teams}, {c.number(args['LoopTripCount'])}",
        )
        return f"REQUIRE(!__tgt_target_kernel_replay(NULL, {device}, {kernel}, {', '.join(given)}))"
    fields = _fields(
        blocking_kernel_args(call) or {"Version": 1}
    )  # which the older calls come down to
    return f"launch({device}, {teams}, {kernel}, (KernelArgs){{{fields}}}, {maps})"


def _fields(recorded: dict[str, Any]) -> str:
    if recorded["Version"] == 1:
        return f".version = 1, .trip_count = {c.number(recorded.get('Tripcount', 0))}"
    fields = {
        "version": c.number(recorded["Version"]),
        "trip_count": c.number(recorded["Tripcount"]),
        "flags": c.number(recorded["Flags"]),
        "teams": _dim3(recorded["NumTeams"]),
        "threads": _dim3(recorded["ThreadLimit"]),
        "shared_memory": c.number(recorded["DynCGroupMem"]),
    }
    return ", ".join(f".{name} = {text}" for name, text in fields.items() if text.strip("{0, }"))
