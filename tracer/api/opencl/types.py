"""OpenCL's types, and the shapes that its functions come in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from offtrace.tracer.api.effects import Effect, Enqueue
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.vocabulary import (
    I32,
    SIZE,
    U32,
    Function,
    Role,
    Type,
    array,
    choice,
    data,
    enum,
    flags,
    found,
    handle,
    new,
    out,
    released,
    retained,
    struct,
    text,
)

PLATFORM, DEVICE, CONTEXT = handle("platform"), handle("device"), handle("context")
QUEUE, EVENT, SAMPLER = handle("queue"), handle("event"), handle("sampler")
BUFFER, IMAGE, PIPE = handle("buffer"), handle("image"), handle("pipe")
MEM = BUFFER  # any cl_mem: an object keeps the kind that it was made with
PROGRAM, KERNEL = handle("program"), handle("kernel")

STATUS = enum("cl_status", I32)
BOOL = enum("cl_bool")
MEM_FLAGS = flags("cl_mem_flags")
TRIPLE = array(SIZE, "3")
IMAGE_FORMAT = struct(
    "image_format",
    image_channel_order=enum("cl_channel_order"),
    image_channel_data_type=enum("cl_channel_type"),
)

PLACE = "&(Place){command_queue, num_events_in_wait_list, event_wait_list}"  # of a command, in C
ANSWER_SIZE = "LESSER(param_value_size, *param_value_size_ret)"
TEXT_ANSWER = text(f"{ANSWER_SIZE} ?: 1")


@dataclass(frozen=True)
class ExtensionFunction(Function):
    """One that programs get by its address. A device that lacks it replays its `core` function."""

    extension: str = ""
    core: str = ""
    # Where the core function's parameters have other names: ours, or a value.
    core_args: Mapping[str, str | int] = field(default_factory=dict)


@dataclass(frozen=True)
class Extension:
    name: str  # as CL_DEVICE_EXTENSIONS lists it

    def __call__(self, row: Function, core: str = "", /, **core_args: str | int) -> Function:
        return ExtensionFunction(**vars(row), extension=self.name, core=core, core_args=core_args)


def answer(item: Type) -> Type:
    return array(found(item) if item == DEVICE else item, f"{ANSWER_SIZE} / {item.size}")


def function(
    name: str,
    /,
    *,
    role: Role = "",
    before: str = "",
    after: str = "",
    does: Sequence[Effect] = (),
    **params: Type,
) -> Function:
    """One that returns a status."""
    label = "label_of(object_of_kernel)" if "kernel" in params else ""
    return Function(name, STATUS, params, "result", role, label, before, after, does=does)


def creator(
    name: str,
    result: Type,
    /,
    *,
    before: str = "",
    after: str = "",
    does: Sequence[Effect] = (),
    **params: Type,
) -> Function:
    """One that returns an object or a pointer, and its status through a last parameter."""
    params["errcode_ret"] = out(STATUS, spare="true")
    made = new(result) if result.kind == "handle" else result
    return Function(name, made, params, "errcode_ret", before=before, after=after, does=does)


def counted(name: str, param: str, type_: Type) -> list[Function]:
    """The pair of functions that keep an object's reference count."""
    return [
        Function(f"clRetain{name}", STATUS, {param: retained(type_)}, "result"),
        Function(f"clRelease{name}", STATUS, {param: released(type_)}, "result"),
    ]


def query(
    name: str,
    leading: Mapping[str, Type],
    group: str,
    answers: Mapping[str, Type] | None = None,
    *,
    extra: Mapping[str, Type] | None = None,
    after: str = "",
    does: Sequence[Effect] = (),
) -> Function:
    """A clGet*Info. `answers` types those that are not numbers; a key may hold several names."""
    cases = {CL[name]: type_ for names, type_ in (answers or {}).items() for name in names.split()}
    params = {
        **leading,
        "param_name": enum(group),
        **(extra or {}),
        "param_value_size": SIZE,
        "param_value": out(
            choice("param_name", cases, replace(data(ANSWER_SIZE), names="numbers"))
        ),
        "param_value_size_ret": out(SIZE, spare="param_value"),
    }
    return replace(function(name, role="query", after=after, does=does), params=params)


def listing(item: Type, limit: str, total: str) -> Type:
    """An output array with room for `limit` items, of which there are `total`."""
    return out(array(item, f"LESSER({limit}, *{total})"))


def total(listed: str) -> Type:
    return out(U32, spare=listed)


def enqueue(
    name: str,
    /,
    *,
    blocks_if: str = "false",
    follow: str = "",
    before: str = "",
    capture: str = "",
    does: Sequence[Effect] = (),
    order: Literal["work", "marker", "barrier"] = "work",
    **params: Type,
) -> Function:
    """A command. `capture` runs if it is accepted; `follow` says when that needs its event."""
    if capture:
        before = (
            "Command command = {.queue = command_queue, .follows = ticket,"
            f" .blocking = {blocks_if}}}; {before}"
            f" event = event_for(&command, event, {follow or 'false'});"
        )
        capture = f"if (!status) {{ accepted(t, &command); {capture}; end_command(&command); }}"
    params = {
        "command_queue": QUEUE,
        **params,
        "num_events_in_wait_list": U32,
        "event_wait_list": array(EVENT, "num_events_in_wait_list"),
        "event": out(new(EVENT)),
    }
    label = "label_of(object_of_kernel)" if "kernel" in params else ""
    blocks = blocks_if if blocks_if in params else ""
    does = [Enqueue("command_queue", "event_wait_list", "event", blocks, order), *does]
    return Function(
        name, STATUS, params, "result", "launch" if label else "", label, before, capture, does=does
    )


def is_command(function: Function) -> bool:
    return "command_queue" in function.params and "event" in function.outputs


def mapping(command: Function, result: Type) -> Function:
    """The command, returning a pointer as a creator does."""
    made = creator(command.name, result, does=command.does)
    return replace(
        made, params={**command.params, **made.params}, before=command.before, after=command.after
    )


def notifying(parameter: str = "pfn_notify", trampoline: str = "on_object") -> str:
    """Routes a callback through the agent, so that its calls count as the program's."""
    return f"reroute(&{parameter}, &user_data, {trampoline});"


# Those of OpenCL C, as NumPy names them.
ELEMENT_DTYPES = {
    "char": "int8", "short": "int16", "int": "int32", "long": "int64",
    "uchar": "uint8", "ushort": "uint16", "uint": "uint32", "ulong": "uint64",
    "half": "float16", "float": "float32", "double": "float64",
}  # fmt: skip
