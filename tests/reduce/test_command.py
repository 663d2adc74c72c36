"""`reduce` refuses what it cannot do, and loses nothing when it is stopped."""

import pytest

from offtrace.replay import reduce, replay
from offtrace.replay.tools.reduce.kernels import without_kernels
from offtrace.tracer import OfftraceError


def test_an_interrupt_leaves_the_best_trace_so_far(faulty, tmp_path):
    small, written = tmp_path / "small.offtrace", []

    def interrupt_the_blanking(share):
        if share >= 0.6 and not written:
            written.append(None)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reduce(
            faulty("root"),
            small,
            fault="nan",
            on_progress=interrupt_the_blanking,
            on_written=written.append,
        )
    assert (written[1].launches, written[1].input_bytes, written[1].is_finished) == (1, None, False)
    assert replay(small).first_nan.kernel == "root"
    resumed = reduce(small, tmp_path / "smaller.offtrace", budget=1e-3)
    assert resumed.fault.origin.startswith("launch 10 of bug.offtrace")


def test_a_trace_without_the_fault_is_not_reduced(faulty, tmp_path):
    with pytest.raises(OfftraceError, match="shows no crash here in 1 run"):
        reduce(faulty("root"), tmp_path / "small.offtrace", fault="crash", runs=1)
    assert list(tmp_path.iterdir()) == []


def test_bad_requests_are_refused_before_any_work(faulty, tmp_path):
    trace, notes = faulty("root"), tmp_path / "notes.txt"
    notes.write_text("mine")
    for output, flags, cause in (
        (notes, {}, "is not a trace"),
        (trace, {}, "is also used by this command"),
        (tmp_path / "missing" / "small", {}, "there is no folder"),
        (tmp_path / "small", {"fault": "typo"}, "no kind of fault"),
    ):
        with pytest.raises(OfftraceError, match=cause):
            reduce(trace, output, **flags)
    assert notes.read_text() == "mine"


def test_only_kernels_that_nothing_needs_leave_a_source():
    kept = (
        "kernel void used(global int *a) { called(a); }\n"
        "kernel void called(global int *a) {}\n"
        "kernel void defines(global int *a) {\n#define LATER 1\n}\n"
        "// kernel void commented(global int *a) {\n"
    )
    unused = '__kernel __attribute__((hint(int))) void\nf(int a) { if (a) { printf("}"); } }'
    source = f"{unused}\n{kept}"
    assert without_kernels(source, {"used"}, source) == f"\n\n{kept}"
