"""Memory that kernels are given by address: SVM, and Intel's unified shared memory (USM)."""

import contextlib
from collections.abc import Iterator

from offtrace.replay.backends.opencl import commands, padding
from offtrace.replay.backends.opencl.contents import touch
from offtrace.replay.backends.opencl.driver import NO_EVENTS, RefusedError, check, words
from offtrace.replay.backends.opencl.objects import Context, Memory, Store
from offtrace.replay.backends.opencl.recorded import ENQUEUES, is_host_visible, is_usm, rewritten
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.region import Region
from offtrace.tracer.api.effects import Allocate, Free
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.declared import as_list
from offtrace.tracer.trace.call import Call

_FINE_FLAGS = CL["CL_MEM_SVM_FINE_GRAIN_BUFFER"] | CL["CL_MEM_SVM_ATOMICS"]


def allocate(effect: Allocate, s: State, call: Call) -> None:
    """Its address differs from the recorded one, so pointers to it are translated."""
    if not (address := call.result):
        return
    size, context = call.args[effect.size], s.objects[call.args[effect.context]]
    needs_map = not is_usm(call) and is_host_visible(call) and not _has_fine_grain(s, context)
    here = rewritten(call, flags=call.args["flags"] & ~_FINE_FLAGS) if needs_map else call
    padded = padding.allocate(s, here, effect.size) if s.run.options.guard_bytes else None
    live, margins = padded or (s.issue(here), None)
    if not live:
        raise RefusedError(CL["CL_MEM_OBJECT_ALLOCATION_FAILURE"])
    s.svm[address] = memory = Memory(
        live,
        f"{'USM' if is_usm(call) else 'SVM'} at {address:#x}",
        context,
        Store(fresh=True),
        size,
        is_svm=True,
        is_usm=is_usm(call),
        key=address,
        maker=call,
        padding=margins,
    )
    s.host.pointers.add(Span(address, size, live))
    s.svm_changes += 1
    if needs_map:
        s.needing_maps.add(Span(live, size, address))
    touch(s, memory)  # at once: the host and stored pointers can reach it with no call


def _has_fine_grain(s: State, context: Context) -> bool:
    query, wanted = "CL_DEVICE_SVM_CAPABILITIES", CL["CL_DEVICE_SVM_FINE_GRAIN_BUFFER"]
    return all(s.cl.number("clGetDeviceInfo", d.handle, of=query) & wanted for d in context.devices)


def free(effect: Free, s: State, call: Call) -> None:
    addresses = as_list(call.args[effect.addresses])
    starts = [padding.start_of(s, address) for address in addresses]
    is_padded = starts and s.run.options.guard_bytes
    if call.function in ENQUEUES:
        commands.submit(s, call, {effect.addresses: words(starts)} if is_padded else {})
    else:
        s.issue(call, **({effect.addresses: starts[0]} if is_padded else {}))
    for address in addresses:
        if memory := s.svm.pop(address, None):
            s.host.pointers.remove(span := Span(address, memory.size, memory.handle))
            s.host.pointed_to.discard(span)
            s.svm_changes += 1
            if mapped := s.needing_maps.find(memory.handle):
                s.needing_maps.remove(mapped)


@contextlib.contextmanager
def host_access(s: State, live: Region, flag: str) -> Iterator[None]:
    """Maps memory that the program used with no call, if this device has only coarse SVM."""
    if not (span := s.needing_maps and s.needing_maps.find(live.address)):
        yield
        return
    cl, queue = s.cl, s.svm[span.live].context.own_queue
    commands.finish_all(s)
    check(cl.clEnqueueSVMMap(queue, True, CL[flag], live.address, live.extent, *NO_EVENTS))
    yield
    check(cl.clEnqueueSVMUnmap(queue, live.address, *NO_EVENTS))
    check(cl.clFinish(queue))
