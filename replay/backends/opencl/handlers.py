"""Picks the live handler of each function, by what its table row says that it does."""

from collections.abc import Callable
from functools import partial

from offtrace.replay.backends.opencl import (
    commands,
    contexts,
    kernels,
    launches,
    memory,
    programs,
    queries,
    queues,
    rebuilding,
    shared_memory,
)
from offtrace.replay.backends.opencl.driver import FUNCTIONS, check
from offtrace.replay.backends.opencl.objects import Object
from offtrace.replay.backends.opencl.recorded import ENQUEUES, is_hint
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import effects
from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.trace.call import Call

LiveHandler = Callable[[State, Call], object]

_ODD: dict[str, LiveHandler] = {
    "clCreateSubBuffer": memory.create_sub_buffer,
    "clCreateSamplerWithProperties": memory.create_sampler,
    "clFlush": queues.flush,
    "clSetEventCallback": queues.set_event_callback,
}


def handler_of(function: Function) -> LiveHandler:
    if function.name in _ODD:
        return _ODD[function.name]
    if function.role == "query":
        return queries.handler_of(function)
    for effect in reversed(effects_of(function.name)):  # what a row declares comes last
        if handler := _handler_for(effect):
            return handler
    if function.name in ENQUEUES:
        return commands.enqueue
    return _hint if is_hint(function) else _plain


def _handler_for(effect: effects.Effect) -> LiveHandler | None:
    match effect:
        case effects.Launch():
            return launches.launch
        case effects.Bind() | effects.Configure():
            return partial(kernels.set_argument, effect)
        case effects.Clone():
            return kernels.clone
        case effects.Create("kernel"):
            return kernels.create
        case effects.Build("result"):
            return programs.link
        case effects.Build():
            return rebuilding.build_or_rescue
        case effects.Code(form):
            return programs.CREATORS[form]
        case effects.Allocate():
            return partial(shared_memory.allocate, effect)
        case effects.Free():
            return partial(shared_memory.free, effect)
        case effects.Create("context"):
            return contexts.create_context
        case effects.Create("device", parts):
            return partial(contexts.create_sub_devices, parts)
        case effects.Retain("device") | effects.Release("device"):
            return lambda s, call: None  # devices stay, since one may stand for several
        case effects.QueueMode(enable=enable):
            return partial(queues.set_mode if enable else queues.create, effect)
        case effects.UserEvent():
            return queues.create_user_event
        case effects.Signal():
            return queues.set_user_event
        case effects.Retain("queue"):
            return queues.retain
        case effects.Release("queue"):
            return queues.release
        case effects.Retain() | effects.Release():
            return partial(_count, effect)
    return None


def _plain(s: State, call: Call) -> None:
    result = s.issue(call)
    if FUNCTIONS[call.function].result.effect == "new":
        s.objects.add(call, Object(result))


def _hint(s: State, call: Call) -> None:
    if s.devices.same_driver:  # another may not have it
        s.issue(call)


def _count(effect: effects.Retain | effects.Release, s: State, call: Call) -> None:
    object_id = call.args[effect.handle]
    try:
        handle = s.objects[object_id].handle
    except UnreplayableError:
        if s.findings.first_gap is None:
            raise
        return  # the call that would have made it has been reported
    check(getattr(s.cl, call.function)(handle))
    (s.objects.retain if type(effect) is effects.Retain else s.objects.release)(object_id)
    if effect.kind == "kernel":
        s.kernel_arguments.apply(call)
