"""`--source` passes each variable to the parameter of its name, wherever an edit has moved it."""

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError
from support import openmp
from support.capsules import cut

PROGRAM = "verdicts/reordered"
REORDERED = "double t = shift + pair.second[i] + in[i] * scale; out[i] = t"


def rebuilt(folder, body, *flags):
    return openmp.build(PROGRAM, folder, f"-DEDIT={body}", *flags)


@pytest.mark.parametrize(
    ("body", "status"),
    [(REORDERED, "match"), ("out[i] = pair.second[i] + in[i] * scale + 2", "mismatch")],
)
def test_parameters_are_paired_by_name(omp_trace, tmp_path, body, status):
    cut(omp_trace(PROGRAM), tmp_path / "c")
    program = rebuilt(tmp_path, body)
    for trace in (omp_trace(PROGRAM), tmp_path / "c"):
        report = replay(trace, source=program)
        assert (report.status, report.launches) == (status, 1), report


def test_a_variable_that_was_not_recorded_is_refused(omp_trace, tmp_path):
    program = rebuilt(tmp_path, "out[i] = scale * in[i] + extra + pair.second[i]")
    with pytest.raises(OfftraceError, match="uses extra, which the recording did not pass"):
        replay(omp_trace(PROGRAM), source=program)


def test_without_names_a_difference_is_no_mismatch(omp_trace, tmp_path):
    report = replay(omp_trace(PROGRAM), source=rebuilt(tmp_path, REORDERED, "-g0"))
    assert report.status == "incomplete"
    assert "build both programs with -g" in str(report.notes)
