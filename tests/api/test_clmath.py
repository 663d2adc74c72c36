from dataclasses import replace
from pathlib import Path

import pytest

from offtrace.tracer import Trace
from offtrace.tracer.api.clmath import CLMATH
from support import headers
from support.commands import dump, offtrace_json, record
from support.once import made_once
from support.opencl import PROGRAMS, compile_c

SOURCES = PROGRAMS.parent / "clmath"
OLD_NAMES = (Path(__file__).parent / "symbols" / "clamd.txt").read_text().split()
NAMES = {function.name for function in CLMATH.functions}


@pytest.fixture(scope="session")
def traces(tmp_path_factory):
    def make(folder):
        shared = ("-shared", "-fPIC", SOURCES / "library.c", "-lclFFT", "-lOpenCL")
        library = compile_c(folder / "libclAmd.so", *shared)
        products = compile_c(folder / "products", SOURCES / "products.c", library, "-lOpenCL")
        transform = compile_c(folder / "transform", SOURCES / "transform.c", "-lOpenCL", "-ldl")
        record(folder / "products.offtrace", products)
        record(folder / "transform.offtrace", transform, library)
        return folder

    return {
        trace.stem: trace
        for trace in made_once(tmp_path_factory, "clmath", make).glob("*.offtrace")
    }


def test_the_fft_table_agrees_with_the_headers():
    fft = replace(
        CLMATH,
        functions=[function for function in CLMATH.functions if "fft" in function.name.lower()],
        constants={group: names for group, names in CLMATH.constants.items() if "fft" in group},
    )
    type_names = {
        "context": "cl_context",
        "queue": "cl_command_queue",
        "buffer": "cl_mem",
        "event": "cl_event",
        "clfftSetupData": "clfftSetupData",
    }
    inputs = (
        "plHandle",
        "clStrides",
        "commQueueFFT",
        "commQueues",
        "inputBuffers",
        "outputBuffers",
    )
    includes = "#include <CL/opencl.h>\n#include <CL/cl_egl.h>\n#include <clAmdFft.h>"
    assert headers.faults(fft, includes, type_names, spare_const=inputs) == []


def test_every_old_name_and_its_successor_is_recorded(traces):
    called = {call["function"] for trace in traces.values() for call in dump(trace)}
    assert len(NAMES) == 2 * len(OLD_NAMES) == 44
    assert set(OLD_NAMES) <= NAMES <= called


def test_a_transform_is_decoded_and_its_launch_nests_beneath_it(traces):
    calls = {call["function"]: call for call in dump(traces["transform"])}
    assert calls["clAmdFftSetLayout"]["args"]["iLayout"] == "CLFFT_COMPLEX_PLANAR"
    assert calls["clfftSetPlanScale"]["args"] == {
        "plHandle": 1,
        "dir": "CLFFT_FORWARD",
        "scale": 0.5,
    }
    assert calls["clfftCreateDefaultPlan"]["args"]["clLengths"] == [16]
    transform = calls["clfftEnqueueTransform"]
    assert transform["args"]["inputBuffers"] == ["buffer#1", "buffer#2"]
    assert transform["args"]["outputBuffers"] == ["buffer#3"]
    assert transform["result"] == "CLFFT_SUCCESS"
    nested = ("clAmdFftEnqueueTransform", "clfftEnqueueTransform", "clEnqueueNDRangeKernel")
    assert [calls[name]["depth"] for name in nested] == [0, 1, 2]
    assert calls["clEnqueueNDRangeKernel"]["launch"] == 0
    with Trace(traces["transform"]) as trace:
        assert not any(call.inner for call in trace.calls(functions=nested))


def test_products_are_decoded(traces):
    *products, failed = dump(traces["products"], "--function", "*gemm*")
    scalars = {call["function"]: (call["args"]["alpha"], call["args"]["beta"]) for call in products}
    assert scalars["clAmdBlasSgemmEx"] == scalars["clblasDgemm"] == (1.5, 2.5)
    complex_ones = ({"x": 1.5, "y": 2.5}, {"x": 3.5, "y": 4.5})
    assert scalars["clblasCgemm"] == scalars["clAmdBlasZgemmEx"] == complex_ones
    wanted = {"order": "clblasColumnMajor", "transB": "clblasTrans", "K": 4, "C": "buffer#2"}
    wanted |= {"ldc": 9, "commandQueues": ["queue#1"], "events": ["event#8"]}
    assert products[-1]["args"].items() >= wanted.items()
    assert failed["result"] == "clblasInvalidDim"


@pytest.mark.parametrize("name", ["products", "transform"])
def test_the_calls_inside_are_what_replays(traces, name):
    report = offtrace_json("replay", traces[name])
    assert report["status"] == "match"
    assert report["checks"] == {"products": 8, "transform": 1}[name]
