"""Launches. A graph's launch is recorded as the launches, copies and fills of its nodes."""

from offtrace.tracer.api.cuda.memory import COPY_3D
from offtrace.tracer.api.cuda.types import (
    CONTEXT,
    GRAPH,
    KERNEL,
    STREAM,
    command,
    function,
    tracked,
    with_per_thread_form,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    SIZE,
    U32,
    U64,
    Function,
    Type,
    data,
    new,
    out,
    pointer,
    released,
    struct,
)

ATTRIBUTE_BYTES = 72
SHAPE = dict.fromkeys(
    (*(f"{what}Dim{axis}" for what in ("grid", "block") for axis in "XYZ"), "sharedMemBytes"), U32
)
CONFIG = struct(
    "CUlaunchConfig",
    **SHAPE,
    hStream=STREAM,
    attrs=data(f"(size_t)config->numAttrs * {ATTRIBUTE_BYTES}"),
    numAttrs=U32,
)
_ARGUMENTS = {"kernelParams": ADDRESS, "extra": ADDRESS}
_NEW_GRAPH = {"phGraphExec": out(new(GRAPH)), "hGraph": ADDRESS}
_WITH_LOG = {"phErrorNode": ADDRESS, "logBuffer": ADDRESS, "bufferSize": SIZE}
_INSTANTIATED = "cuda_instantiated(*phGraphExec, hGraph);"
_UPDATED = "cuda_graph_updated(hGraphExec, hGraph);"
_KEEP_OUTPUTS = "cuda_keep_outputs(t, command.stream, result);"
_UPDATE = {"hGraphExec": GRAPH, "hGraph": ADDRESS}


def _launch(name: str, params: dict[str, Type], stream: str) -> tuple[Function, ...]:
    extra = "extra" if "extra" in params else "NULL"
    given = f"f, kernelParams, {extra}"
    return with_per_thread_form(
        command(
            name,
            params,
            stream,
            f"CudaLaunch launch = cuda_begin_launch(&command, {given});",
            f"cuda_end_launch(&launch, result); {_KEEP_OUTPUTS}",
            role="launch",
            label="launch.label",
            count=f"cuda_count_launch(f, STREAM({stream}))",
            prepare=f"cuda_prepare_launch(t, STREAM({stream}), {given});",
            conclude=f"cuda_conclude(t, STREAM({stream}));",
        )
    )


def _node_update(name: str, rule: str, **params: Type) -> Function:
    node = "cuda_graph_node(hGraphExec, hNode)"
    params = {"hGraphExec": GRAPH, "hNode": ADDRESS, **params}
    return tracked(name, params, f"CudaNode *node = {node}; if (node) {rule}")


FUNCTIONS = (
    *_launch("cuLaunchKernel", {"f": KERNEL, **SHAPE, "hStream": STREAM, **_ARGUMENTS}, "hStream"),
    *_launch(
        "cuLaunchKernelEx",
        {"config": pointer(CONFIG), "f": KERNEL, **_ARGUMENTS},
        "config ? config->hStream : NULL",
    ),
    *_launch(
        "cuLaunchCooperativeKernel",
        {"f": KERNEL, **SHAPE, "hStream": STREAM, "kernelParams": ADDRESS},
        "hStream",
    ),
    tracked("cuGraphInstantiate", _NEW_GRAPH | _WITH_LOG, _INSTANTIATED),
    tracked("cuGraphInstantiate_v2", _NEW_GRAPH | _WITH_LOG, _INSTANTIATED),
    tracked("cuGraphInstantiateWithFlags", _NEW_GRAPH | {"flags": U64}, _INSTANTIATED),
    *with_per_thread_form(
        tracked(
            "cuGraphInstantiateWithParams",
            _NEW_GRAPH | {"instantiateParams": ADDRESS},
            _INSTANTIATED,
        )
    ),
    function("cuGraphExecDestroy", {"hGraphExec": released(GRAPH)}),
    *with_per_thread_form(
        command(
            "cuGraphLaunch",
            {"hGraphExec": GRAPH, "hStream": STREAM},
            "hStream",
            "",
            f"cuda_end_expansion(t, result); {_KEEP_OUTPUTS}",
            expand="cuda_expand_graph(t, hGraphExec, STREAM(hStream));",
            count="cuda_count_graph(hGraphExec, STREAM(hStream))",
            conclude="cuda_conclude(t, STREAM(hStream));",
        )
    ),
    tracked(
        "cuGraphExecUpdate",
        _UPDATE | {"hErrorNode_out": ADDRESS, "updateResult_out": ADDRESS},
        _UPDATED,
    ),
    tracked("cuGraphExecUpdate_v2", _UPDATE | {"resultInfo": ADDRESS}, _UPDATED),
    _node_update(
        "cuGraphExecKernelNodeSetParams",
        "cuda_set_kernel_node(node, nodeParams);",
        nodeParams=ADDRESS,
    ),
    _node_update(
        "cuGraphExecKernelNodeSetParams_v2",
        "cuda_set_kernel_node(node, nodeParams);",
        nodeParams=ADDRESS,
    ),
    _node_update(
        "cuGraphExecMemcpyNodeSetParams",
        "cuda_set_copy_node(node, copyParams);",
        copyParams=pointer(COPY_3D),
        ctx=CONTEXT,
    ),
    _node_update(
        "cuGraphExecMemsetNodeSetParams",
        "cuda_set_fill_node(node, memsetParams);",
        memsetParams=ADDRESS,
        ctx=CONTEXT,
    ),
    _node_update(
        "cuGraphExecChildGraphNodeSetParams",
        "cuda_set_child_node(node, childGraph);",
        childGraph=ADDRESS,
    ),
    _node_update(
        "cuGraphExecNodeSetParams", "cuda_set_node(node, nodeParams);", nodeParams=ADDRESS
    ),
    _node_update("cuGraphNodeSetEnabled", "cuda_enable_node(node, isEnabled);", isEnabled=U32),
)
