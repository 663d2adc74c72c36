"""Which functions C may issue, and how, by their table rows."""

import ctypes
from collections.abc import Iterator
from typing import Any

from offtrace.replay.backends.opencl import queries
from offtrace.replay.backends.opencl.driver import EXTENSIONS, FUNCTIONS
from offtrace.replay.backends.opencl.lowering.device_addresses import CREATOR
from offtrace.replay.backends.opencl.recorded import MARKER
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.ffi import address_in
from offtrace.replay.engine.native.layout import MOST_OUTPUT_ITEMS, Effect, Kind, Plan
from offtrace.tracer.api import effects, notes
from offtrace.tracer.api.opencl.notes import KERNEL, NOTIFIED
from offtrace.tracer.api.vocabulary import Function, Type
from offtrace.tracer.model.declared import effects_of, functions_with

# Python's handlers do nothing for these but issue them and follow their effects.
_PLAIN = (
    "clCreateBuffer", "clCreateKernel", "clSetKernelArg", "clEnqueueNDRangeKernel", "clEnqueueTask",
    "clEnqueueReadBuffer", "clEnqueueWriteBuffer", "clEnqueueFillBuffer", MARKER,
    "clEnqueueBarrierWithWaitList", "clFinish", "clFlush", "clWaitForEvents", "clSetEventCallback",
    "clEnqueueMapBuffer", "clEnqueueUnmapMemObject",
)  # fmt: skip
_NEED_PYTHON = {
    *functions_with(effects.Allocate),
    *functions_with(effects.UserEvent),
    *functions_with(effects.Signal),
    CREATOR,
    "clEnqueueNativeKernel",
}
_KINDS = {"handle": Kind.HANDLE, "string": Kind.TEXT, "bytes": Kind.BYTES}
_KINDS |= {"argument": Kind.ARGUMENT, "callback": Kind.SUBSTITUTE}
_POSITIONS = ("subject", "queue", "detail", "size", "length")

_unread_outputs = ctypes.create_string_buffer(16 * MOST_OUTPUT_ITEMS)


def can_run_natively(s: State) -> bool:
    """Not if anything must see each launch, translate pointers, or look out for a deadlock."""
    run = s.run
    called = {run.trace.table.functions[number].name for number in run.trace.index.functions}
    is_watched = run.probes or run.options.sync or run.options.guard_bytes
    return not is_watched and s.cl.float_mode is None and called.isdisjoint(_NEED_PYTHON)


def plans_of_calls(s: State) -> dict[str, Plan]:
    stored = {function.name: function for function in s.run.trace.table.functions}
    return {
        name: _plan(FUNCTIONS[name], address)
        for name in _plain_functions(s)
        if name in stored
        and name in FUNCTIONS
        and [*stored[name].params] == [*FUNCTIONS[name].params]
        if name not in EXTENSIONS and (address := s.cl.address_of(name))
    }


def plan_of_annotations() -> Plan:
    plan = Plan(effect=Effect.NOTIFIED, note=NOTIFIED.encode(), field=b"event", fields=2, count=1)
    plan.kinds[0], plan.queue = Kind.HANDLE, -1
    return plan


def _plain_functions(s: State) -> Iterator[str]:
    yield from _PLAIN
    counts = functions_with(effects.Retain) | functions_with(effects.Release)
    yield from (name for name, effect in counts.items() if effect.kind != "device")
    if s.devices.same_driver:  # whether a poll needs a wait depends on its answer
        yield from set(queries.asked_as_recorded()) - set(functions_with(effects.Poll))


def _plan(function: Function, address: int) -> Plan:
    names, plan = [*function.params], Plan(address, count=len(function.params), made=-1)
    kinds = {name: _kind(function, name, type_) for name, type_ in function.params.items()}
    roles: dict[str, Any] = {}
    plan.substitute = ctypes.addressof(_unread_outputs)
    for effect in effects_of(function.name):
        match effect:
            case effects.Create("event", event):
                plan.made = 1 + function.outputs.index(event)
            case effects.Create("buffer"):
                plan.effect, plan.made = Effect.ALLOCATE, 0
                roles["size"], kinds["host_ptr"] = "size", Kind.ZERO
            case effects.Create("kernel"):
                plan.effect, plan.made = Effect.INSTANTIATE, 0
                plan.note, plan.fields = KERNEL.encode(), 3
                roles |= {"subject": "program", "detail": "kernel_name"}
            case effects.Retain(handle=handle) | effects.Release(handle=handle):
                plan.effect = Effect.RETAIN if type(effect) is effects.Retain else Effect.RELEASE
                roles["subject"] = handle
            case effects.Bind(kernel, position, _, size):
                plan.effect = Effect.BIND
                roles |= {"subject": kernel, "detail": position, "length": size}
            case effects.Enqueue(queue=queue, blocking=blocking):
                roles["queue"] = queue
                kinds |= {blocking: Kind.NONZERO} if blocking else {}
            case effects.Launch(kernel):
                plan.effect, roles["subject"] = Effect.LAUNCH, kernel
            case effects.Fill(effects.Span(memory, offset, size)):
                plan.effect = Effect.WRITE
                roles |= {"subject": memory, "detail": offset, "size": size}
                roles["length"] = "pattern_size"
            case effects.Copy(effects.Span() as span, effects.Host(data)) | effects.Copy(
                effects.Host(data), effects.Span() as span
            ):
                is_read = span is effect.source
                plan.effect, kinds[data] = Effect.READ if is_read else Effect.WRITE, Kind.DATA
                plan.note = (notes.OUTPUT if is_read else notes.INPUT).encode()
                plan.field, plan.fields = b"data", 4
                roles |= {"subject": span.memory, "detail": span.offset}
                roles["size"] = roles["length"] = span.size
            case effects.Map(effects.Span(memory, offset, size), flags):
                plan.effect, kinds[flags] = Effect.MAP_MEMORY, Kind.ONE  # CL_MAP_READ
                plan.skipped_note, plan.note = notes.MAPPED.encode(), notes.OUTPUT.encode()
                plan.field, plan.fields = b"data", 4
                roles |= {"subject": memory, "detail": offset, "size": size, "length": size}
            case effects.Unmap(pointer, memory):
                plan.effect = Effect.UNMAP_MEMORY
                roles |= {"subject": memory, "detail": pointer}
            case effects.Wait(event) if function.role == "query":
                plan.effect, roles["subject"] = Effect.AWAIT, event
    if function.name == "clSetEventCallback":  # CL_COMPLETE is zero
        plan.effect, roles["subject"] = Effect.WATCH, "event"
        kinds["command_exec_callback_type"] = Kind.ZERO
        plan.substitute = address_in(ctypes.CDLL(None), "getpid")  # it does nothing
    plan.kinds[: len(names)] = [*kinds.values()]
    for role in _POSITIONS:
        setattr(plan, role, names.index(roles[role]) if role in roles else -1)
    return plan


def _kind(function: Function, name: str, type_: Type) -> Kind:
    if name == function.status:
        return Kind.STATUS
    if type_.out:
        return Kind.NEW_HANDLE if type_.element.effect == "new" else Kind.SUBSTITUTE
    if type_.kind == "array":
        return Kind.HANDLES if type_.element.kind == "handle" else Kind.NUMBERS
    if type_.kind == "number" and function.role == "query":
        return Kind.CAPACITY
    return _KINDS.get(type_.kind, Kind.NUMBER)
