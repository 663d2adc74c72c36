"""Every test program passes while it is recorded, and replays once it has been deleted."""

import re

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace
from offtrace.tracer.api.omp.constants import Effect
from support import openmp
from support.commands import offtrace_json

ON_LLVM_19 = ["globals", "mapper", "nowait", "struct_pointer"]
ODD = [
    "shared_memory_write",
    "kernel_replay_shared",
    "many_maps",
    "strided_blocks",
    "vanishing_block",
]


def assert_all_is_replayed(path):
    report = replay(path)
    assert (report.mismatches, report.skipped) == ([], []), f"see: offtrace dump {path}"
    with Trace(path) as trace:
        asked = (call for call in trace.calls() if not call.synthetic)
        outputs = [len(note["data"]) for call in asked for note in call.notes("output")]
        assert (report.calls, report.launches) == (len(trace), trace.index.launches)
    assert (report.checks, report.bytes_checked) == (len(outputs), sum(outputs))
    assert report.checks > 0


@pytest.mark.parametrize("name", [*openmp.names_in("."), *(f"verdicts/{n}" for n in ODD)])
def test_program(omp_trace, name):
    assert_all_is_replayed(omp_trace(name))


@pytest.mark.parametrize("name", ON_LLVM_19)
def test_program_on_a_runtime_with_the_old_entry_layout(omp_trace, name):
    with Trace(omp_trace(name, 19)) as trace:
        assert [note["layout"] for note in trace.notes("images")] == [32]
    assert_all_is_replayed(trace.path)


@pytest.mark.parametrize("name", ["heat.c", "wave.f90"])
def test_sample(name, tmp_path):
    assert_all_is_replayed(openmp.record_program(openmp.SAMPLES / name, tmp_path))


@pytest.mark.parametrize(
    ("name", "effects"),
    [
        ("overtaking_launch", Effect.FOUND),
        ("verdicts/unmap_during_launch", Effect.FOUND | Effect.RECEIVED | Effect.FREED),
    ],
)
def test_a_map_shows_what_another_thread_did_to_its_block(omp_trace, name, effects):
    with Trace(omp_trace(name)) as trace:
        *_, last = (call for call in trace.calls() if call.launch is not None)
    assert effects in last.note("maps")["effects"]


def test_both_apis_stand_in_one_order(omp_trace):
    with Trace(omp_trace("with_opencl")) as trace:
        launches = [(c.launch, c.kernel) for c in trace.calls() if c.launch is not None]
    assert [(n, re.sub(r":\d+", "", kernel)) for n, kernel in launches] == [
        (0, "triple"),
        (1, "add_index"),
        (2, "triple"),
    ]
    assert [d["api"] for d in offtrace_json("info", trace.path)["devices"]] == ["opencl", "omp"]
