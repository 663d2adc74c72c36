"""Readers on traces of the programs in tests/programs/cuda, recorded on an NVIDIA H200."""

from array import array

import pytest

from offtrace.replay.backends.registry import apis_called
from offtrace.replay.engine.picking import is_named
from offtrace.tracer import Trace
from offtrace.tracer.trace.call import WHOLE
from offtrace.tracer.trace.composer import composing, made_up
from offtrace.tracer.trace.stacks import Stacks
from offtrace.tracer.trace.symbols import short_name
from support.commands import offtrace_json
from support.cuda import TRACES
from support.traces import TABLE, finish


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("globals", ["apply(int* const*, int const*)"]),
        ("virtual_memory", ["scale(int*, int const*, int)"] * 2),
    ],
)
def test_a_trace_opens_whole(name, kernels):
    path = TRACES / f"{name}.offtrace"
    (device,) = offtrace_json("info", "--verify", path)["devices"]
    assert (device["api"], device["name"]) == ("cuda", "NVIDIA H200")
    assert offtrace_json("check", path)["findings"] == []
    with Trace(path) as trace:
        assert [call.kernel for call in trace.calls() if call.launch is not None] == kernels


@pytest.mark.parametrize(("inner", "apis"), [(True, ["opencl"]), (False, ["cuda", "opencl"])])
def test_a_runtimes_own_cuda_calls_need_no_cuda_replay(inner, apis, tmp_path):
    with composing(tmp_path / "t", TABLE) as new:
        new.add(WHOLE, finish())
        new.add(WHOLE, made_up("cuCtxSynchronize", {}, inner=inner))
    with Trace(tmp_path / "t") as trace:
        assert apis_called(trace) == apis


def test_a_launch_in_the_backward_pass_is_placed_at_its_operator():
    node = "torch::autograd::generated::SqrtBackward0::apply(std::vector<at::Tensor>&&)"
    frames = [(1, node, None, None, "libtorch_cpu.so", False)]
    stacks = Stacks([{"frames": frames, "stacks": [(1, array("I", [1]).tobytes())]}])
    assert str(stacks.site(1)) == "the backward pass in SqrtBackward0"


def test_a_long_name_keeps_its_operation_and_answers_to_its_bare_name():
    name = (
        "void at::native::elementwise_kernel<128, 2, void at::native::gpu_kernel_impl<"
        "at::native::CUDAFunctor_add<c10::Half>>(at::TensorIteratorBase&)::'lambda'(int)>(int)"
    )
    assert short_name(name) == "elementwise_kernel<CUDAFunctor_add, Half, …>"
    assert all(is_named(name, each) for each in ("elementwise_kernel", "elem*", short_name(name)))
    assert not is_named(name, "gpu_kernel_impl")


def test_a_launch_is_placed_at_its_chevrons_and_not_in_nvccs_stub():
    frames = [
        (1, "__device_stub__Z5scalePi(int*)", "tmpxft_1_a.cudafe1.stub.c", 1, "a", True),
        (2, "scale(int*)", "a.cu", 11, "a", True),
        (3, "main", "a.cu", 31, "a", True),
    ]
    stacks = Stacks([{"frames": frames, "stacks": [(1, array("I", [1, 2, 3]).tobytes())]}])
    assert str(stacks.site(1)) == "a.cu:31 in main"
