from offtrace.tracer import Trace
from support.commands import record
from support.opencl import PROGRAMS, compile_c

SOURCE = PROGRAMS.parent / "loaders" / "short_functions.c"


def test_functions_too_short_for_a_long_jump_are_hooked_and_still_work(tmp_path):
    loader = compile_c(tmp_path / "libshort.so", "-DLOADER", "-shared", SOURCE)
    program = compile_c(tmp_path / "program", SOURCE, loader)
    with Trace(record(tmp_path / "run.offtrace", program)) as trace:
        calls = [(call.function, call.result) for call in trace.calls()]
    assert calls == [("clFlush", -36), ("clFlush", -5), ("clRetainEvent", -36), ("clFlush", -36)]


def test_two_names_for_one_function_are_reported_whatever_the_path(tmp_path):
    loader = compile_c(tmp_path / "lib\udce9.so", "-DLOADER", "-DSECOND_NAME", "-shared", SOURCE)
    program = compile_c(tmp_path / "program", SOURCE, loader)
    with Trace(record(tmp_path / "run.offtrace", program)) as trace:
        assert len(trace) == 4
        (gap,) = trace.facts("gap")
    assert "functions that could not be hooked: clF" in gap["text"]


def test_a_patch_never_covers_the_next_function_or_a_loop(tmp_path):
    loader = compile_c(tmp_path / "libcramped.so", "-DLOADER", "-DCRAMPED", "-shared", SOURCE)
    program = compile_c(tmp_path / "program", "-DCRAMPED", SOURCE, loader)
    with Trace(record(tmp_path / "run.offtrace", program)) as trace:
        assert [(call.function, call.result) for call in trace.calls()] == [("clRetainKernel", -48)]
        (gap,) = trace.facts("gap")
    refused = set(gap["text"].rpartition(": ")[2].split())
    assert refused == {"clUnloadCompiler", "clRetainProgram", "clRetainSampler"}


def test_a_library_with_no_free_memory_near_it_is_hooked(tmp_path):
    source = SOURCE.with_name("crowded.c")
    loader = compile_c(tmp_path / "libcrowded.so", "-DLOADER", "-shared", source)
    program = compile_c(tmp_path / "program", source)
    with Trace(record(tmp_path / "run.offtrace", program, loader)) as trace:
        assert [(call.function, call.result) for call in trace.calls()] == [("clFlush", -36)]
        assert not trace.facts("gap")
