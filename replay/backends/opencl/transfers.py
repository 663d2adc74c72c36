"""Reads, writes, copies and fills."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from offtrace.replay.backends.opencl import commands, contents
from offtrace.replay.backends.opencl.completions import expect
from offtrace.replay.backends.opencl.contents import Span
from offtrace.replay.backends.opencl.memory import private_copy
from offtrace.replay.backends.opencl.objects import Memory
from offtrace.replay.backends.opencl.recorded import captured, input_of, own_output
from offtrace.replay.backends.opencl.state import Handler, OwnEvent, Pending, State
from offtrace.replay.engine.region import Region
from offtrace.tracer.trace.call import Call, Note

_MOST_STAGED, _MOST_STAGED_BYTES = 256, 128 << 20


def linear_span(memory: Memory, args: Mapping[str, Any], side: str = "") -> Span | None:
    """The bytes that a command covers, if they are one range. `side` is "src_" or "dst_"."""
    if memory.pixels:
        return (0, memory.size) if tuple(args["region"]) == memory.pixels.extent else None
    if "size" in args:
        return args[f"{side}offset"], args[f"{side}offset"] + args["size"]
    return None


def place_in(memory: Memory, args: Mapping[str, Any]) -> Callable[[int], str]:
    """Names a position among the bytes that a command reads."""
    if memory.pixels:
        return partial(_pixel, memory.pixels.size, args)
    if "region" not in args:
        return lambda position: f"offset {args['offset'] + position}"
    (x, y, z), (width, rows, slices) = args["buffer_origin"], args["region"]
    row_pitch = args["buffer_row_pitch"] or width
    slice_pitch = args["buffer_slice_pitch"] or rows * row_pitch
    box = Region(x + y * row_pitch + z * slice_pitch, width, rows, row_pitch, slices, slice_pitch)
    return lambda position: f"offset {box.address + box.offset_of(position)}"


def _pixel(pixel_size: int, args: Mapping[str, Any], position: int) -> str:
    (x, y, z), (width, rows, _) = args["origin"], args["region"]
    row, column = divmod(position // pixel_size, width)
    return f"offset {position}, pixel ({x + column}, {y + row % rows}, {z + row // rows})"


def stage_input(s: State, note: Note) -> tuple[Region, object]:
    """Puts a write's source in memory. Gives the live region, and what owns it."""
    recorded = Region.of(note)
    _free_sources(s)
    if s.pending or s.svm:
        live = s.host.locate(recorded)
        # An earlier read may still be filling the source, which was then captured too soon.
        filling = s.filling.overlapping(live)
        if filling or s.host.pointers.find(recorded.address):
            s.host.write(live, note["data"], filling)
            return live, None
    return private_copy(s, recorded, note["data"])


def keep_source(s: State, call: Call, event: OwnEvent, live: Region, owner: object) -> None:
    write = Pending(event, call.id, live, keeps=owner)
    if held := call.note("held"):
        s.held[held["command"]] = write
    s.staged.append(write)
    s.staged_bytes += live.size


def _free_sources(s: State) -> None:
    """Call it before taking host memory, so that a large buffer is not there twice."""
    for _ in range(len(s.staged)):
        if len(s.staged) <= _MOST_STAGED and s.staged_bytes <= _MOST_STAGED_BYTES:
            break
        oldest = s.staged.popleft()
        if s.is_gated(oldest.event.gates):
            s.staged.append(oldest)
        else:
            commands.wait(s, [oldest.event])
            s.staged_bytes -= oldest.region.size if oldest.region else 0


def _subject(s: State, call: Call) -> Memory:
    memory: Memory = s.objects[call.args.get("buffer") or call.args["image"]]
    return memory


def _write(s: State, call: Call) -> Sequence[OwnEvent]:
    args, memory, note = call.args, _subject(s, call), input_of(s.run.trace, call)
    if call.synthetic:  # what ordered it behind earlier commands need not be in the trace
        commands.finish_all(s)
    contents.written(s, memory, linear_span(memory, args), queue=s.queue_of(call))
    live, owner = stage_input(s, note)
    memory.store.poisoned |= owner is None  # it passes on what another command left
    pointer = live.address + args["ptr"] - note["address"]
    _, event = commands.followed(s, call, blocking_write=False, ptr=pointer)
    keep_source(s, call, event, live, owner)
    return [event] if args["blocking_write"] else []


def _read(s: State, call: Call) -> Sequence[OwnEvent]:
    args, memory, note = call.args, _subject(s, call), captured(own_output(call))
    span, place = linear_span(memory, args), place_in(memory, args)
    source = contents.source_of(s, memory, span, place, s.queue_of(call))
    _free_sources(s)
    live = s.host.locate(Region.of(note))
    pointer = live.address + args["ptr"] - note["address"]
    _, event = commands.followed(s, call, blocking_read=False, ptr=pointer)
    expect(s, call, call.note("pending"), event, live, source)
    return [event] if args["blocking_read"] else []


def _copy(s: State, call: Call) -> None:
    args = call.args
    source = s.objects[args.get("src_buffer") or args["src_image"]]
    target = s.objects[args.get("dst_buffer") or args["dst_image"]]
    read, span = linear_span(source, args, "src_"), linear_span(target, args, "dst_")
    contents.copied(s, source, read, target, span)
    commands.enqueue(s, call)


def _fill(s: State, call: Call) -> None:
    memory = _subject(s, call)
    contents.written(s, memory, linear_span(memory, call.args))
    commands.enqueue(s, call)


def _migrate(s: State, call: Call) -> None:
    for memory_id in call.args["mem_objects"]:
        contents.touch(s, s.objects[memory_id])
    commands.enqueue(s, call)


HANDLERS: dict[str, Handler] = {
    **{f"clEnqueueWrite{what}": _write for what in ("Buffer", "BufferRect", "Image")},
    **{f"clEnqueueRead{what}": _read for what in ("Buffer", "BufferRect", "Image")},
    **{
        f"clEnqueueCopy{what}": _copy
        for what in ("Buffer", "BufferRect", "Image", "ImageToBuffer", "BufferToImage")
    },
    "clEnqueueFillBuffer": _fill,
    "clEnqueueFillImage": _fill,
    "clEnqueueMigrateMemObjects": _migrate,
}
