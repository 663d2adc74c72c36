import numpy as np
import pytest

from offtrace.tracer import OfftraceError, Trace
from offtrace.tracer.analysis.contents import Values, likely_dtype
from offtrace.tracer.analysis.filters import term
from offtrace.tracer.analysis.selection import Selection
from offtrace.tracer.model.pausing import finished
from support.scenes import scene, small_filter


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    with Trace(small_filter(tmp_path_factory.mktemp("filters") / "t")) as opened:
        yield opened


def picked(trace, text):
    selection = Selection(trace, text)
    finished(selection.scan())
    return [selection.call_id(row) for row in range(len(selection))]


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("function:clFinish", [27]),
        ("READ finish", [16, 21, 26, 27]),
        ("launch blur", [13, 18, 23]),
        ('kernel:"scale" -launch -error', [11, 14, 19, 24, 32]),
        ("error", [28]),
        ("> 0.15 ms <200us", [21, 26]),
        ("buffer#1", [6, 8, 12, 13, 17, 18, 22, 23, 29]),
        ("thread:4021 finish", [27]),
        ("thread:7", []),
    ],
)
def test_picks(trace, text, calls):
    assert picked(trace, text) == calls


@pytest.mark.parametrize("text", ["kernel:clFinish", "thread:main", ">5", "nonesuch"])
def test_a_wrong_filter_says_how_to_write_it(trace, text):
    with pytest.raises(OfftraceError, match=r"write|try"):
        Selection(trace, text)


def test_a_term_picks_exactly_its_name(tmp_path):
    names = ["run<vector<int> >:12", "<lambda>", 'operator"" _k', "a 3 ms", "[*]", "Blur", "blur"]
    with scene(tmp_path / "t") as s:
        launches = [s.launch(s.kernel(s.program(), name)) for name in names]
    with Trace(tmp_path / "t") as trace:
        found = [picked(trace, f"launch {term('kernel', name)}") for name in names]
    assert found == [[launch] for launch in launches]


def test_picks_by_source_line_and_by_variable(omp_faults):
    with Trace(omp_faults) as trace:
        by_line = picked(trace, "line:omp_faults.c:9")
        assert [trace.call(call).launch for call in by_line] == [0, 1, 2, 3]
        assert picked(trace, "object:table") == by_line


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
@pytest.mark.parametrize("divisor", [1, 7])
def test_guesses_the_type_of_bytes(dtype, divisor):
    values = np.random.default_rng(1).integers(1, 250, 512) / divisor
    assert likely_dtype(values.astype(dtype).tobytes()) == dtype


def test_sums_up_values_at_the_ends_of_their_range():
    largest = np.finfo(float).max
    values = Values(np.array([largest, np.inf, np.nan, 0, -largest]).tobytes() + b"odd", "float64")
    summary = finished(values.summary(2))
    assert (summary.count, summary.nans, summary.infinities, summary.first_nan) == (5, 1, 1, 2)
    assert (summary.mean, summary.histogram) == (0, (1, 2))
