"""Re-issues the calls that take a list of maps, and follows what they map."""

from offtrace.replay.backends.omp import launches, padding, transfers, unified
from offtrace.replay.backends.omp.lowering import MapCall, is_left_undefined, mapper_runs
from offtrace.replay.backends.omp.map_lists import Lists, issue_data_call, location_of
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.addresses import Span
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.api.omp.notes import BLOCK
from offtrace.tracer.model.omp.items import Item, device_of

_PLAIN = MapType.TO | MapType.FROM | MapType.TARGET_PARAM | MapType.LITERAL | MapType.IMPLICIT


def issue(s: State, maps: MapCall) -> None:
    call, items, memory = maps.call, maps.items, s.memory
    device = device_of(call) or 0
    live_device, space = s.device(call, device), memory.space(device)
    if maps.kind in ("begin", "launch"):
        _check_found_blocks(s, maps, device, live_device)
    is_in_place = maps.kind == "launch" and s.overlapped is None
    is_in_place = is_in_place and all(_only_looks_up(s, item, device) for item in items)
    if is_in_place and not maps.has_memory_notes:  # as in most loops, the mappings stay as they are
        _note_arrays(s, maps, device)
        launches.launch(s, maps, live_device, device, is_in_place=True)
        return
    memory.table.enter(call, space, items)
    for _, item in maps.maps:
        if item.effects & Effect.ALLOCATED and (block := memory.block_at(device, item.begin)):
            block.began_undefined = is_left_undefined(item)
            block.made_by = None if call.synthetic else call.id
    _note_arrays(s, maps, device)
    if s.run.options.guard_bytes:
        padding.pad_new_blocks(s, maps, device, live_device)
    for item, pointer in maps.attachments():
        memory.set_pointer(item.base, pointer, pointer + memory.on_host(item.begin) - item.begin)
        if holder := memory.block_at(device, item.base):
            memory.attach(holder, item.base, item.begin)
    if maps.kind == "launch":
        unified.prepare_launch(s, maps, device, live_device)
        launches.launch(s, maps, live_device, device, is_in_place=is_in_place)
    else:
        leaves = maps.kind == "end"
        lists = Lists(s, items, mapper_runs(items, enters=not leaves, leaves=leaves))
        issue_data_call(s, maps.kind, live_device, lists, location_of(call))
        _follow_exposures(s, maps, device, lists)
    for note in call.notes(BLOCK):
        if (block := memory.block_at(device, note["host"])) and not block.placed:
            live = s.runtime["omp_get_mapped_ptr"](memory.on_host(note["host"]), live_device)
            if live:
                memory.place(block, note["address"], live)
    _check_outputs(s, maps, device)
    memory.table.leave(call, space, items)


def _only_looks_up(s: State, item: Item, device: int) -> bool:
    if item.type == MapType.ATTACH:  # Clang asks that even of a pointer that is not mapped
        return not s.memory.block_at(device, item.base)
    is_plain = not (item.has_mapper or item.type & ~_PLAIN)
    return is_plain and (item.effects == Effect.FOUND or item.is_value)


def _note_arrays(s: State, maps: MapCall, device: int) -> None:
    for owner, item in maps.maps:
        if item.array and not item.is_value and (block := s.memory.block_at(device, item.begin)):
            # A dummy argument may give the same bytes another name and other bounds.
            is_own = item.effects & Effect.ALLOCATED or maps.name_of(owner) == block.name
            block.array = item.array if is_own and not block.array else block.array


def _check_found_blocks(s: State, maps: MapCall, device: int, live_device: int) -> None:
    """Calls that overlapped are issued in turn, so a block that one found may not be there."""
    for owner, item in maps.maps:
        if not item.effects & Effect.FOUND or item.size <= 0:
            continue
        if s.memory.block_at(device, item.begin, item.size):
            if s.overlapped is None:
                continue
        else:  # this call comes first here, and maps it
            s.memory.table.add(s.memory.space(device), item.begin, item.size, maps.name_of(owner))
        is_present = s.runtime["omp_target_is_present"]
        if item.effects & Effect.SENT or is_present(s.memory.on_host(item.begin), live_device):
            continue
        s.overlapped = s.overlapped or maps.call.id
        if item.type & MapType.TO and item.begin not in maps.inputs:
            s.lost = s.lost or (
                f"another thread unmapped {maps.name_of(owner)} during call {maps.call.id}, "
                "which then sent bytes that the trace lacks"
            )


def _follow_exposures(s: State, maps: MapCall, device: int, lists: Lists) -> None:
    for note, before in maps.exposures():
        live_base = lists.bases[note["item"]]
        if block := s.memory.block_at(device, note["host"]):
            s.memory.expose(block, Span(note["address"], note["size"], live_base + before))
            s.memory.expose(block, Span(note["address"] - before, 0, live_base))
            s.note_exposure(maps.call, "use_device_ptr", block, note)


def _check_outputs(s: State, maps: MapCall, device: int) -> None:
    memory = s.memory
    outputs = [
        (note, memory.block_at(device, note["address"]) or memory.block_on_device(note["address"]))
        for note in maps.call.notes(notes.OUTPUT)
    ]
    for holder in {block for _, block in outputs if block}:
        memory.restore_pointers(holder.attached)
    owners = {item.begin: owner for owner, item in maps.maps} if outputs else {}
    for note, block in outputs:
        owner = owners.get(note["address"])
        name = maps.name_of(owner) if owner else block.name if block else "host memory"
        transfers.check(s, maps.call, note, name, block, maps.inputs.get(note["address"]))
