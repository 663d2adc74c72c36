"""The calls that take a list of maps."""

from collections.abc import Iterable, Mapping
from typing import Any

from offtrace.replay.backends.omp import map_lists
from offtrace.replay.backends.omp.repro.places import Places
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.analysis.omp.constructs import construct_of
from offtrace.tracer.api.omp.constants import MEMBER_SHIFT, Effect, KernelFlag, MapType
from offtrace.tracer.model.omp.items import KINDS, Item, items_of, kernel_args_of
from offtrace.tracer.model.omp.names import variable_names
from offtrace.tracer.trace.call import Call

_WORD = 8
_UNSET = 0xFFFFFFFF
_BITS = {name: bit for name, bit in vars(MapType).items() if name.isupper()}


def write_construct(places: Places, call: Call, first_words: Mapping[int, int]) -> None:
    """`first_words` are those of its inputs, by their address."""
    program, items, kind = places.program, items_of(call), KINDS[call.function]
    maps = [item for _, item in map_lists.with_components(items)]
    for item in maps:
        is_read = map_lists.names_pointer(item) and not item.type & MapType.LITERAL
        if is_read and (recorded := first_words.get(item.base)):
            live = c.plus(program.pointer(item.begin), recorded - item.begin)
            program.add(f"set_pointer({program.pointer(item.base, _WORD)}, {live}, {recorded:#x})")
    runs = map_lists.entering_runs(items) * (kind != "end")
    runs += map_lists.leaving_runs(items) * (kind in ("end", "launch"))
    if any(item.has_mapper for item in items) and not runs:
        raise UnreplayableError("it never returned, so the maps of its mapper are not known")
    for run in runs:
        program.add(f"mapper_will_push({_maps(places, run, [''] * len(run))})")
    device, listed = places.device(call), _maps(places, items, variable_names(items))
    if kind == "launch":
        program.add(_launch(places, call, device, listed))
    else:
        program.add(f"map_data(__tgt_target_data_{kind}_mapper, {device}, {listed})")
    for note in call.notes("exposed"):
        item, name = items[note["item"]], f"device_pointer{call.id}_{int(note['item'])}"
        base = first_words[item.base] if item.type & MapType.PTR_AND_OBJ else item.base
        before = note["host"] - base  # the base may lie before its block
        program.add(f"{program.declare('char *', name)} = lists.bases[{int(note['item'])}]")
        places.learn(note["address"], note["size"], c.plus(name, before), note["host"])
        if not 0 <= -before <= note["size"]:
            places.learn(note["address"] - before, 0, name, note["host"])
    sizes = {item.begin: item.size for item in maps if item.effects & Effect.ALLOCATED}
    for note in call.notes("block"):
        places.place(note, sizes.get(note["host"], 0), device)
    for note in call.notes("output"):
        places.compare(call, note)
    for item in maps:
        if item.effects & Effect.FREED:
            places.forget(item.begin, item.size)


def title_of(call: Call) -> str:
    construct = construct_of(call)
    assert construct
    launch = f"Launch {call.launch}, call" if call.launch is not None else "Call"
    return f"{launch} {call.id}: {construct.name} {construct.place or call.kernel or ''}".strip()


def _maps(places: Places, items: list[Item], names: Iterable[str]) -> str:
    rows = [
        f"\n{{{_row(places, item)}}}" + (f" {c.comment(name)}" if name[:1] not in "<" else "")
        for item, name in zip(items, names, strict=True)
    ]
    return f"MAPS({','.join(rows)})" if rows else "NO_MAPS"


def _row(places: Places, item: Item) -> str:
    pointer = places.program.pointer
    if item.is_value:
        base, begin = places.value(item.base), places.value(item.begin)
    elif item.begin in places.functions:
        base = begin = f"(void *){item.begin:#x}"
    elif item.type & MapType.NON_CONTIG:
        base, begin = pointer(item.base), pointer(item.begin, item.size * map_lists.DIMENSION_BYTES)
    else:
        begin = pointer(
            item.begin, 0 if item.type & (MapType.ATTACH | MapType.LITERAL) else max(item.size, 0)
        )
        is_slot = map_lists.names_pointer(item) or not item.begin
        base = pointer(item.base, _WORD) if is_slot else c.plus(begin, item.base - item.begin)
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


def _launch(places: Places, call: Call, device: str, maps: str) -> str:
    args, program = call.args, places.program
    kernel = places.kernel(args.get("HostPtr") or args["func"])
    if call.function == "llvmLaunchKernel":
        size, data, _ = args["args"] or (0, None, None)
        values = program.copy_of_bytes(data) if data else "0"
        packed = c.array("void *", [f"(void *){c.number(size)}", values, "NULL"])
        sizes = f"(Dim3){_dim3(args['gridDim'])}, (Dim3){_dim3(args['blockDim'])}"
        shared = c.number(args["sharedMem"])
        return f"REQUIRE(!llvmLaunchKernel({kernel}, {sizes}, {packed}, {shared}, NULL))"
    teams = f"{int(args.get('NumTeams', -1))}, {int(args.get('ThreadLimit', -1))}"
    if call.function == "__tgt_target_kernel_replay":
        given = (
            program.inputs.pointer_to(args["DeviceMemory"] or b""),
            c.number(args["DeviceMemorySize"]),
            c.array("void *", map(places.value, args["TgtArgs"] or ())),
            c.array("int64_t", map(c.number, args["TgtOffsets"] or ())),
            f"{int(args['NumArgs'])}, {teams}, {c.number(args['LoopTripCount'])}",
        )
        return f"REQUIRE(!__tgt_target_kernel_replay(NULL, {device}, {kernel}, {', '.join(given)}))"
    fields = _fields(kernel_args_of(call) or {"Version": 1})  # which the older calls come down to
    return f"launch({device}, {teams}, {kernel}, (KernelArgs){{{fields}}}, {maps})"


def _fields(recorded: dict[str, Any]) -> str:
    if recorded.get("Flags", 0) & KernelFlag.IS_CUDA:
        raise UnreplayableError(
            "its parameters are CUDA's, and only llvmLaunchKernel records those"
        )
    if recorded["Version"] == 1:
        return f".version = 1, .trip_count = {c.number(recorded.get('Tripcount', 0))}"
    fields = {
        "version": c.number(recorded["Version"]),
        "trip_count": c.number(recorded["Tripcount"]),
        "flags": c.number(recorded["Flags"] & ~KernelFlag.NOWAIT),
        "teams": _dim3(recorded["NumTeams"]),
        "threads": _dim3(recorded["ThreadLimit"]),
        "shared_memory": c.number(recorded["DynCGroupMem"]),
    }
    return ", ".join(f".{name} = {text}" for name, text in fields.items() if text.strip("{0, }"))
