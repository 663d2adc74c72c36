"""Host stacks: what is captured, and where it is shown."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from offtrace.replay import replay, repro
from offtrace.tracer import Trace, attach, findings_of, record, stats_of
from offtrace.tracer.recorder.own_code import is_library
from support import openmp
from support.capsules import cut
from support.commands import dump, offtrace, offtrace_json, run
from support.editing import edited, flipping_output
from support.once import made_once
from support.opencl import compile_c
from support.running import in_rounds

PROGRAMS = Path(__file__).parents[1] / "programs" / "stacks"
OPTIMISED = ("-O2", "-g", "-fomit-frame-pointer")
# More interpreters to try, with spaces between them.
PYTHONS = [sys.executable, *os.environ.get("OFFTRACE_TEST_PYTHONS", "").split()]


def line(mark, name="native.c"):
    """The number of the line whose comment is this word."""
    lines = (PROGRAMS / name).read_text().splitlines()
    (found,) = (n for n, text in enumerate(lines, 1) if re.search(rf"[*/#] {mark}( \*/)?$", text))
    return found


def places(frames):
    return [(frame.function, frame.line) for frame in frames if frame.is_own and frame.line]


@pytest.fixture(scope="module")
def native_program(tmp_path_factory):
    def build(folder):
        return compile_c(folder / "native", *OPTIMISED, PROGRAMS / "native.c", "-lOpenCL")

    return made_once(tmp_path_factory, "stacks-program", build)


@pytest.fixture(scope="module")
def native(tmp_path_factory, native_program):
    """Its program and its plugins are deleted as soon as they have run."""

    def make(folder):
        for first in (100, 200):
            flags = "-shared", "-fPIC", f"-DLINE={first}", PROGRAMS / "plugin.c"
            compile_c(folder / f"{first}.so", *OPTIMISED, *flags)
        script = f"cp {native_program} .; ./native ./100.so ./200.so && rm native *.so"
        offtrace("record", "-o", "t.offtrace", "--", "sh", "-c", script, cwd=folder)
        return folder / "t.offtrace"

    return made_once(tmp_path_factory, "stacks-trace", make)


@pytest.fixture(scope="module")
def stacks_by_size(native):
    found = {}
    with Trace(native) as trace:
        for call in trace.calls(functions=["clEnqueueWriteBuffer"]):
            found.setdefault(call.args["size"], []).append(trace.stack(call))
    return found


def test_stacks_that_differ_only_in_the_middle_and_inlined_frames(stacks_by_size):
    send, main = ("send", line("send")), ("main", line("loop"))
    left = [send, ("inlined", line("inlined")), ("left", line("left")), main]
    assert [*map(places, stacks_by_size[1])] == [left] * 3
    assert [*map(places, stacks_by_size[2])] == [[send, ("right", line("right")), main]] * 3


@pytest.mark.parametrize(
    ("size", "callers"),
    [
        (3, [("with_array", "array"), ("realigned", "realigned"), ("main", "main")]),
        (5, [("in_thread", "thread")]),
        (9, [("in_fiber", "fiber")]),
    ],
)
def test_other_kinds_of_frame(stacks_by_size, size, callers):
    assert places(stacks_by_size[size][0])[1:] == [(name, line(mark)) for name, mark in callers]


@pytest.mark.parametrize("size", [4, 6, 7, 8])
def test_a_stack_that_cannot_be_followed_to_its_end_keeps_its_start(stacks_by_size, size):
    (stack,) = stacks_by_size[size]
    assert places(stack)[0] == ("send", line("send"))
    assert "main" not in [frame.function for frame in stack]


def test_a_library_at_the_address_of_an_unloaded_one(stacks_by_size):
    relays = [stacks_by_size[size][0][1] for size in (10, 11)]
    assert [(frame.module, frame.line) for frame in relays] == [("100.so", 100), ("200.so", 200)]


def test_a_remembered_walk_gives_what_a_new_one_does(tmp_path):
    program = compile_c(tmp_path / "paths", *OPTIMISED, PROGRAMS / "paths.c", "-lOpenCL")
    offtrace("record", "-o", tmp_path / "t", "--", program)
    with Trace(tmp_path / "t") as trace:
        calls = list(trace.calls(functions=["clEnqueueWriteBuffer"]))
        stacks = [[frame.function for frame in trace.stack(call)] for call in calls]
    bits = {"zero": "0", "one": "1"}
    paths = [int("1" + "".join(bits.get(name, "") for name in stack), 2) for stack in stacks]
    assert paths == [call.args["size"] for call in calls] == [*range(16, 32)] * 2


def test_each_stack_is_stored_once(native):
    with Trace(native) as trace:
        numbers = [call.stack_number for call in trace.calls(functions=["clEnqueueWriteBuffer"])]
        stored = [number for fact in trace.facts("stacks") for number, _ in fact["stacks"]]
    assert numbers[:6] == numbers[:2] * 3
    assert sorted(stored) == [*range(1, len(stored) + 1)]


def test_dump(native):
    calls = {call["function"]: call for call in reversed(dump(native))}
    site = {"function": "main", "file": "native.c", "line": line("allocate")}
    assert calls["clCreateBuffer"]["site"] == site
    frame = {**site, "module": "native", "path": str(PROGRAMS / "native.c")}
    assert calls["clCreateBuffer"]["stack"][0] == frame
    assert calls["clBuildProgram"]["stack"]
    assert calls["clGetPlatformIDs"]["stack"] is None
    shown = offtrace("dump", native, "--launch", 0).stdout
    assert shown.endswith(f"]  at native.c:{line('launch')} in main\n")


def test_check_names_each_failing_line(native):
    found = offtrace_json("check", native, expect=1)["findings"]
    failed = [each["site"]["line"] for each in found if each["rule"] == "failed-call"]
    assert failed == [line("fails"), line("again")]
    assert (
        f"called at native.c:{line('allocate')} in main"
        in offtrace("check", native, expect=1).stdout
    )


def test_stats_adds_up_by_site(native):
    sites = {site["line"]: site for site in offtrace_json("stats", native)["sites"]}
    sent = [1, 2] * 3 + [*range(3, 12), 4096]
    send, read = sites[line("send")], sites[line("read")]
    assert (send["calls"], send["bytes_to_device"]) == (len(sent), sum(sent))
    assert (read["bytes_from_device"], read["most_time_in"]) == (400, "clEnqueueReadBuffer")
    assert sites[line("launch")]["launches"] == sites[line("fails")]["failures"] == 1
    assert f"native.c:{line('send')} in send" in offtrace("stats", native).stdout


def test_a_mismatch_and_the_export(native, tmp_path):
    wrong = edited(native, tmp_path / "wrong.offtrace", flipping_output(0))
    assert replay(wrong).mismatches[0].site["line"] == line("read")
    offtrace("export", native, "-o", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    (launch,) = (event for event in events if event["name"] == "clEnqueueNDRangeKernel")
    assert launch["args"]["site"] == f"native.c:{line('launch')} in main"


def test_a_capsule_does_not_give_the_stacks_away(native, tmp_path):
    cut(native, tmp_path / "capsule")
    with Trace(tmp_path / "capsule") as capsule:
        assert len(capsule) > len(capsule.stacks) == 0


def test_nor_does_a_reproducer(native, tmp_path):
    repro(native, tmp_path / "repro")
    files = [path for path in (tmp_path / "repro").rglob("*") if path.is_file()]
    assert files
    assert not [path for path in files if bytes(PROGRAMS / "native.c") in path.read_bytes()]


def test_no_stacks(native_program, tmp_path):
    offtrace("record", "--no-stacks", "-o", tmp_path / "t", native_program)
    assert {call["stack"] for call in dump(tmp_path / "t")} == {None}


def test_cpp_names_and_system_headers(tmp_path):
    program, trace = tmp_path / "templates", tmp_path / "t.offtrace"
    built = run("clang++-22", "-O1", "-g", PROGRAMS / "templates.cpp", "-lOpenCL", "-o", program)
    assert built.returncode == 0, built.stderr
    assert record([program], trace).exit_status == 0
    with Trace(trace) as opened:
        (launch,) = opened.calls(functions=["clEnqueueTask"])
        assert launch.kernel == "heat::Step<float>"
        assert opened.stack(launch)[0].path.count("/include/c++/")
        site = opened.site(launch)
    assert site.function.startswith("heat::Solver<float>::run(")
    assert site.line == line("run", "templates.cpp")


@pytest.mark.parametrize("name", ["saxpy", "jacobi"])
def test_openmp_in_c_and_fortran(name, tmp_path):
    source = openmp.source_of(name)
    with Trace(openmp.record_program(name, tmp_path)) as trace:
        sites = [trace.site(call) for call in trace.calls() if call.launch is not None]
    lines = source.read_text().splitlines()
    assert sites
    assert all(site.file == source.name and "omp target" in lines[site.line - 1] for site in sites)


def test_pyopencl(tmp_path):
    name = "slow_and_failing.py"
    record([sys.executable, PROGRAMS / name], tmp_path / "t")
    with Trace(tmp_path / "t") as trace:
        (failure,) = (each for each in findings_of(trace) if each.rule == "failed-call")
        sites = {site.line: site for site in stats_of([trace]).sites}
    assert failure.site == {"function": "<module>", "file": name, "line": line("fails", name)}
    assert sites[line("slow", name)].most_time_in == "clBuildProgram"


@pytest.mark.parametrize("python", PYTHONS)
def test_python_frames_lie_among_the_native_ones_after_an_attach(python, tmp_path):
    rounds = [1]
    with in_rounds(python, PROGRAMS / "rounds.py") as job:
        attach(
            job.pid, tmp_path / "t", duration=0, progress=lambda _: rounds and job.do(rounds.pop())
        )
        job.finish()
    with Trace(tmp_path / "t") as trace:
        sorting, threaded = map(trace.stack, trace.calls(functions=["clFinish"]))
        executed = [trace.site(call).line for call in trace.calls(functions=["clFlush"])]
    marks = {"größe": "inner", "compare": "compare", "work": "sort", "<module>": "round"}
    assert places(sorting) == [(name, line(mark, "rounds.py")) for name, mark in marks.items()]
    names = [frame.function if frame.module == "python" else frame.module for frame in sorting]
    assert names.index("compare") < names.index("libc.so.6") < names.index("work")
    assert places(threaded) == [("größe", line("inner", "rounds.py"))]
    assert executed == [1, 2, 3]


def test_whose_code_a_file_is(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    libraries = [
        "/usr/include/c++/12/bits/std_function.h",
        "/lib/x86_64-linux-gnu/libclblast.so.1",
        "/home/me/.venv/lib/python3.12/site-packages/torch/nn/modules/module.py",
        "/home/me/solver/third_party/CL/opencl.hpp",
        "<frozen runpy>",
        f"{tmp_path}/lib/libfftw3.so",
    ]
    own = ["/usr/src/app/main.py", "/home/me/solver/lib/libsolver.so", "../solver.c", "<stdin>"]
    assert [path for path in (*libraries, *own) if is_library(path)] == libraries
