"""What MPI or a library writes to device memory is captured, or else named as the likely cause."""

from offtrace.replay import replay
from offtrace.tracer import Trace
from offtrace.tracer.model.snapshots import has_snapshot
from support import editing, openmp
from support.capsules import cut
from support.commands import OFFTRACE, offtrace, run

PROGRAM = "verdicts/halo"


def test_a_halo_exchange_between_two_ranks(tmp_path):
    program = openmp.build("verdicts/mpi_halo", tmp_path)
    mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", 2)
    recorder = (OFFTRACE, "record", "-o", "{rank}", "--")
    done = run(*mpirun, *recorder, program, cwd=tmp_path, env=openmp.ENVIRONMENT)
    assert done.returncode == 0, done.stderr
    reports = [replay(tmp_path / rank) for rank in "01"]
    assert [(each.status, each.launches) for each in reports] == [("match", 6)] * 2


def test_a_result_that_is_overwritten_is_still_compared(omp_trace, tmp_path):
    def spoil(call):
        for note in call.notes("output"):
            note["data"] = bytes(byte ^ 1 for byte in bytes(note["data"]))

    assert replay(omp_trace(PROGRAM)).status == "match"
    with Trace(omp_trace(PROGRAM)) as whole:
        assert not has_snapshot(whole)
    trace = editing.edited(omp_trace(PROGRAM), tmp_path / "spoiled", spoil)
    assert replay(trace, device=1).status == "mismatch"


def test_a_window_that_opens_between_the_address_and_the_write(tmp_path):
    trace = openmp.record_program(PROGRAM, tmp_path, "-DONCE", flags=["--launches=1:3"])
    assert replay(trace).status == "match"


def test_a_capsule_has_the_programs_inputs(omp_trace, tmp_path):
    assert cut(omp_trace(PROGRAM), tmp_path / "c", 2).warnings == []
    assert first_input(tmp_path / "c") == first_input(omp_trace(PROGRAM)) + 2


def test_an_address_that_was_long_out_of_use_is_named(tmp_path):
    report = replay(openmp.record_program(PROGRAM, tmp_path, "-DONCE", "-DPAUSE=70"))
    assert report.status == "incomplete"
    assert "Likely cause: omp_get_mapped_ptr gave the program" in report.skipped[0].reason


def test_extract_names_the_cause_for_a_raw_allocation(tmp_path):
    trace = openmp.record_program(PROGRAM, tmp_path, "-DRAW")
    said = offtrace("extract", trace, "--launch=2", "-o", tmp_path / "c", expect=3).stderr
    assert "GPU-aware MPI" in said
    assert "--keep-outputs" in said


def first_input(path):
    with Trace(path) as trace:
        return memoryview(bytes(next(trace.notes("input"))["data"])).cast("i")[0]
