"""cl_khr_command_buffer, as of version 0.9.5. See agent/opencl/command_buffers.h.

Its functions are layers: what replays is the core calls that the agent records inside them.
"""

from dataclasses import replace

from offtrace.tracer.api.opencl import commands
from offtrace.tracer.api.opencl.types import (
    BOOL,
    EVENT,
    QUEUE,
    Extension,
    answer,
    counted,
    creator,
    function,
    query,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    U32,
    Function,
    Type,
    array,
    enum,
    handle,
    out,
    properties,
)

COMMAND_BUFFER = handle("command-buffer")
QUEUES = array(QUEUE, "num_queues")

_BASE = Extension("cl_khr_command_buffer")
_MUTABLE = Extension("cl_khr_command_buffer_mutable_dispatch")
_MULTI_DEVICE = Extension("cl_khr_command_buffer_multi_device")
_CORE = {each.name: each for each in commands.FUNCTIONS}
_ANSWERS = {
    "CL_COMMAND_BUFFER_QUEUES_KHR": answer(QUEUE),
    "CL_COMMAND_BUFFER_STATE_KHR": answer(enum("cl_command_buffer_state_khr")),
}
_QUEUE_LIST = "num_queues, queues"


def _layer(row: Function, rule: str = "", *, first: str = "") -> Function:
    """`first` runs before the driver's function, and `rule` after it if that succeeds."""
    call = f"IN_DRIVER(real({', '.join(row.params)}))"
    accepted = "!given" if row.status == "result" else "given"
    steps = f"{first} __auto_type given = {call}; if ({accepted}) {{ {rule} }} given;"
    return replace(row, role="layer", label="", perform=f"({{ {steps} }})")


def _operand(name: str, type_: Type) -> str:
    size = {"array": f"({type_.count}) * sizeof *{name}", "bytes": type_.count}.get(type_.kind, "0")
    if name == "fill_color":  # the core row's rule needs a recording thread
        size = "color_size(image)"
    kind = f"KIND_{type_.names.upper()}" if type_.kind == "handle" else "-1"
    return f"{{(void *)(uintptr_t){name}, {size}, {kind}}}"


def _command(name: str, core: str) -> Function:
    """Adds a command to a buffer. It has the core function's own parameters."""
    own = dict(list(_CORE[core].params.items())[1:-3])
    operands = [_operand(*each) for each in own.items()]
    if own.pop("blocking_copy", None):
        operands[0] = "{NULL, 0, -1}"
    params = {
        "command_buffer": COMMAND_BUFFER,
        "command_queue": QUEUE,
        "properties": properties("cl_command_properties_khr"),
        **own,
        "num_sync_points_in_wait_list": U32,
        "sync_point_wait_list": array(U32, "num_sync_points_in_wait_list"),
        "sync_point": out(U32),
        "mutable_handle": out(ADDRESS),
    }
    rule = (
        f"add_command(&(NewCommand){{command_buffer, command_queue, FUNCTION_{core},"
        " num_sync_points_in_wait_list, sync_point_wait_list, sync_point, mutable_handle,"
        f" {len(operands)}, {{{', '.join(operands) or '{0}'}}}}});"
    )
    return _BASE(_layer(replace(function(name), params=params), rule))


_RETAIN, _RELEASE = counted("CommandBufferKHR", "command_buffer", COMMAND_BUFFER)

# fmt: off
FUNCTIONS = [
    _BASE(_layer(creator("clCreateCommandBufferKHR", COMMAND_BUFFER, num_queues=U32, queues=QUEUES,
                         properties=properties("cl_command_buffer_properties_khr")),
                 f"add_command_buffer(given, {_QUEUE_LIST});")),
    _BASE(_layer(function("clFinalizeCommandBufferKHR", command_buffer=COMMAND_BUFFER),
                 "finalize_command_buffer(command_buffer);")),
    _BASE(_layer(_RETAIN, "retain_command_buffer(command_buffer);")),
    _BASE(_layer(_RELEASE, first="release_command_buffer(command_buffer);")),
    _BASE(replace(
        function("clEnqueueCommandBufferKHR", role="layer", num_queues=U32, queues=QUEUES,
                 command_buffer=COMMAND_BUFFER, num_events_in_wait_list=U32,
                 event_wait_list=array(EVENT, "num_events_in_wait_list"), event=out(EVENT)),
        perform=f"enqueue_command_buffer(t, real, {_QUEUE_LIST}, command_buffer,"
                " num_events_in_wait_list, event_wait_list, event)")),
    _BASE(replace(
        _layer(query("clGetCommandBufferInfoKHR", {"command_buffer": COMMAND_BUFFER},
                     "cl_command_buffer_info_khr", _ANSWERS),
               "if (param_value && param_name == CL_COMMAND_BUFFER_STATE_KHR)"
               " amend_buffer_state(command_buffer, param_value);"),
        role="query")),

    _command("clCommandBarrierWithWaitListKHR", "clEnqueueMarkerWithWaitList"),
    *(
        _command(f"clCommand{name}KHR", f"clEnqueue{name}")
        for name in ("CopyBuffer", "CopyBufferRect", "CopyBufferToImage", "CopyImage",
                     "CopyImageToBuffer", "FillBuffer", "FillImage", "NDRangeKernel", "SVMMemcpy",
                     "SVMMemFill")
    ),

    _MUTABLE(_layer(
        function("clUpdateMutableCommandsKHR", command_buffer=COMMAND_BUFFER, num_configs=U32,
                 config_types=array(U32, "num_configs"), configs=array(ADDRESS, "num_configs")),
        "update_commands(command_buffer, num_configs, config_types, configs);")),
    _MUTABLE(query("clGetMutableCommandInfoKHR", {"command": ADDRESS},
                   "cl_mutable_command_info_khr")),
    _MULTI_DEVICE(_layer(
        creator("clRemapCommandBufferKHR", COMMAND_BUFFER, command_buffer=COMMAND_BUFFER,
                automatic=BOOL, num_queues=U32, queues=QUEUES, num_handles=U32,
                handles=array(ADDRESS, "num_handles"),
                handles_ret=out(array(ADDRESS, "num_handles"))),
        f"remap_command_buffer(given, command_buffer, {_QUEUE_LIST}, num_handles, handles,"
        " handles_ret);")),
]
# fmt: on
