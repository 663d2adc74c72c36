import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offtrace.tracer import Trace, findings_of
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.effects import Access
from offtrace.tracer.model.loops import LAUNCH, RELEASE, thinned
from offtrace.tracer.model.opencl.signatures import signature_in
from support import openmp
from support.commands import offtrace, offtrace_json
from support.scenes import CONTEXT, DEVICE, QUEUE, scene, small_filter


def found_in(path):
    with Trace(path) as trace:
        return findings_of(trace)


def test_finds_each_planted_opencl_fault_and_nothing_else(faults):
    findings = offtrace_json("check", faults, expect=1)["findings"]
    with Trace(faults) as trace:
        seen = [
            (f["rule"], trace.call(f["call"]).function, f["count"], f["bytes"]) for f in findings
        ]
    assert seen == [
        ("failed-call", "clSetKernelArg", 3, 0),
        ("use-after-release", "clGetProgramInfo", 1, 0),
        ("leak", "clCreateBuffer", 1, 900),
        ("duplicate-transfer", "clEnqueueWriteBuffer", 3, 300),
        ("round-trip", "clEnqueueWriteBuffer", 1, 300),
        ("unused-transfer", "clEnqueueWriteBuffer", 1, 600),
        ("unused-transfer", "clEnqueueWriteBuffer", 1, 500),
        ("repeated-allocation", "clCreateBuffer", 4, 3200),
        ("repeated-build", "clBuildProgram", 1, 0),
    ]
    assert "CL_INVALID_ARG_INDEX" in findings[0]["message"]
    assert findings[-1]["time_ns"] > 0
    assert all(finding["advice"] for finding in findings)


def test_finds_each_planted_openmp_fault_and_nothing_else(omp_faults):
    seen = sorted((f.rule, f.count, f.message.split(" the ")[0]) for f in found_in(omp_faults))
    assert [(rule, count, " ".join(text.split()[:7])) for rule, count, text in seen] == [
        ("duplicate-transfer", 3, "omp_faults.c:9 in main sends table"),
        ("leak", 1, "omp_faults.c:25 in main allocates kept on"),
        ("repeated-allocation", 3, "omp_faults.c:9 in main allocates 1.0 kB for"),
        ("round-trip", 1, "omp_faults.c:14 in main sends state"),
        ("round-trip", 1, "omp_faults.c:18 in main fetches from input"),
        ("unused-transfer", 1, "omp_faults.c:21 in main sends idle 1.0 kB"),
    ]


def test_a_clean_program_gets_no_finding(opencl_trace):
    assert "Nothing found" in offtrace("check", opencl_trace("saxpy")).stdout


@pytest.mark.parametrize(
    "name",
    [
        *("nonblocking", "sub_buffers", "map_write", "svm_indirect", "event_callbacks", "images"),
        "context_fallback",
    ],
)
def test_sound_opencl_programs_get_none(opencl_trace, name):
    assert found_in(opencl_trace(name)) == []


@pytest.mark.parametrize("name", ["saxpy", "jacobi", "global_pointer", "mapper", "device_alloc"])
def test_sound_openmp_programs_get_none(tmp_path_factory, name):
    assert found_in(openmp.shared_trace(tmp_path_factory, name)) == []


def test_asking_for_something_optional_is_no_fault_but_asking_wrongly_is(tmp_path):
    with scene(tmp_path / "t") as s:

        def ask(name, status="CL_INVALID_VALUE", answer=True):
            args = {"device": DEVICE, "param_name": CL.get(name, name), "param_value": answer}
            return s.call("clGetDeviceInfo", CL[status], **args)

        s.call("clGetDeviceIDs", CL["CL_DEVICE_NOT_FOUND"])
        ask(0x4000)  # NVIDIA's compute capability, which OpenCV asks of every device
        ask("CL_DEVICE_SVM_CAPABILITIES")
        ask("CL_DEVICE_BUILT_IN_KERNELS", answer=None)
        too_little_room, no_device = ask("CL_DEVICE_EXTENSIONS"), ask(0x4000, "CL_INVALID_DEVICE")
    found = [(f.rule, f.calls) for f in found_in(tmp_path / "t")]
    assert found == [("failed-call", [too_little_room]), ("failed-call", [no_device])]


def test_a_build_may_fail_with_a_blank_log(tmp_path):
    with scene(tmp_path / "t") as s:
        blank = [{"note": "log", "text": "\n\n"}]
        s.call("clBuildProgram", CL["CL_INVALID_BUILD_OPTIONS"], notes=blank)
    (finding,) = found_in(tmp_path / "t")
    assert finding.message.endswith("failed with CL_INVALID_BUILD_OPTIONS")


def test_the_report_names_the_call_its_cost_and_the_remedy(tmp_path):
    lines = offtrace("check", small_filter(tmp_path / "t"), expect=1).stdout.splitlines()
    assert lines[4:] == [
        "duplicate-transfer at call 22 (4.1 kB, 12.0 µs)",
        "  clEnqueueWriteBuffer sends buffer#1 the 4.1 kB that call 17 sent already",
        "  → send the data once, and keep it on the device",
        "",
        "2 findings in 36 calls.",
    ]


def test_a_launch_with_a_released_argument_and_a_second_release(tmp_path):
    with scene(tmp_path / "t") as s:
        program = s.program()
        kernel, buffer = s.kernel(program, "scale"), s.buffer(64)
        s.set(kernel, 0, buffer)
        s.release(buffer)
        launch = s.launch(kernel)
        s.release(buffer, kernel, program)
    assert [(f.rule, f.call) for f in found_in(tmp_path / "t")] == [
        ("use-after-release", launch),
        ("use-after-release", launch + 1),
    ]


def test_counts_references_across_blocks(tmp_path):
    with scene(tmp_path / "t") as s:
        events = [s.make("clCreateUserEvent", context=CONTEXT, takes=0) for _ in range(9000)]
        s.release(*events[2:])
        late = s.call("clWaitForEvents", num_events=2, event_list=events[1:3])
    with Trace(tmp_path / "t") as trace:
        assert len(trace.index.blocks) > 1
    use, leak = found_in(tmp_path / "t")
    assert (use.call, use.count, leak.call, leak.count) == (late, 1, 2, 2)
    assert "event#3, which call 9002 released" in use.message


def test_a_run_that_died_has_its_last_call_named_and_no_leaks(tmp_path):
    with scene(tmp_path / "t") as s:
        s.buffer(64)
        last = s.call("clFinish", command_queue=QUEUE, takes=None)
        s.composer.end_as("signal", 139, 11)
    done = offtrace("check", tmp_path / "t", expect=1)
    assert done.stdout.startswith(f"unfinished-call at call {last}\n")
    assert "1 finding" in done.stdout
    assert "leaks cannot be found" in done.stderr


def test_what_offtrace_made_up_is_not_the_programs_waste(tmp_path):
    with scene(tmp_path / "t") as s:
        buffer = s.make("clCreateBuffer", context=CONTEXT, size=64, fields={"synthetic": True})
        s.transfer(
            "clEnqueueReadBuffer",
            "output",
            buffer,
            b"x" * 64,
            blocking_read=1,
            fields={"synthetic": True},
        )
        s.read(buffer, b"x" * 64)
    assert found_in(tmp_path / "t") == []


@pytest.mark.parametrize(
    ("declared", "body", "access"),
    [
        ("global const float *p", "((global float *)p)[0] = 1;", Access.MAY_WRITE),
        ("global const float *p", "q[0] = vload4(i, p + 4) + p[1].x;", Access.READS),
        ("constant float *p", "use(p);", Access.READS),
        ("global int *p", "\n#define AT(i) p[i]\nAT(0) = 1;", Access.MAY_WRITE),
        ("global int *p", "\n#define TWICE(x) (2 * x)\nq[TWICE(i)] = p[0];", Access.READS),
        ("global int *p", '\n#include "store.h"\nSTORE(0);', Access.MAY_WRITE),
        ("global float *const p", "p[0] = 1;", Access.WRITES),
        ("__read_only image2d_t p", "", Access.READS),
        ("write_only image2d_t p", "", Access.WRITES),
        ("global int *p", "q[p[i]] = p[i] == 2; // p[0] = 1", Access.READS),
        ("global int4 *p", "p[q[i]].x <<= 1;", Access.WRITES),
        ("global int *p", "atomic_inc(& p[0]);", Access.MAY_WRITE),
        ("global int *p", "++ p[0];", Access.MAY_WRITE),
        ("global int *p", "*p = 1;", Access.MAY_WRITE),
        ("global int *p", "\n#define SET(x) x = 1\nSET(q, p[0]);", Access.MAY_WRITE),
    ],
)
def test_reads_from_the_source_whether_a_kernel_writes(declared, body, access):
    source = f"/* kernel void k(int no) {{ */\r\n__kernel void k(\r\n{declared}) {{ {body} }}"
    line, (parameter,) = signature_in(source, "k")
    assert (line, parameter.name, parameter.access) == (2, "p", access)


def _uses_and_bindings(rows, barriers):
    bound, seen = {}, []
    for start, stop in zip([-1, *barriers], [*barriers, 1000], strict=True):
        used = set()
        for call, kernel, index, handle in rows.tolist():
            if start < call < stop and index == RELEASE:
                bound = {slot: handle for slot, handle in bound.items() if slot[0] != kernel}
            elif start < call < stop and index != LAUNCH:
                bound[kernel, index] = handle
            elif start < call < stop:
                used |= {(slot, handle) for slot, handle in bound.items() if slot[0] == kernel}
        seen.append((used, dict(bound)))
    return seen


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.lists(
        st.tuples(st.integers(1, 2), st.sampled_from([LAUNCH, RELEASE, 0, 1]), st.integers(0, 2)),
        min_size=1,
    ),
    st.sets(st.integers(0, 30), max_size=3),
)
def test_thinning_a_loop_keeps_what_it_uses_and_leaves_bound(steps, cuts):
    rows = np.array([(2 * number, *step) for number, step in enumerate(steps)])
    barriers = [2 * cut + 1 for cut in sorted(cuts)]
    kept = thinned(rows, np.array(barriers))
    assert _uses_and_bindings(kept, barriers) == _uses_and_bindings(rows, barriers)


def test_thinning_leaves_little_of_a_loop():
    steps = [step for turn in range(500) for step in ((1, 0, turn % 2), (1, LAUNCH, 0))]
    rows = np.array([(number, *step) for number, step in enumerate(steps)])
    assert len(thinned(rows, np.array([]))) == 5
