import numpy as np
import pytest

from offtrace.replay import replay
from offtrace.replay.tools.find_nan.scan import non_finite_in
from support.commands import offtrace, offtrace_json


def search(trace, **options):
    return replay(trace, find_nan=True, **options)


def test_finds_the_first_nan(pipeline, stages):
    first = offtrace_json("replay", "--find-nan", pipeline("-DINVALID"), expect=1)["first_nan"]
    assert (first["launch"], first["element"], first["value"]) == (6, 37, "nan")
    for trace in (stages("invalid"), stages("invalid", defines=("-g0",))):
        first = search(trace).first_nan
        assert (first.launch, first.element, first.value, first.origin) == (5, 37, "nan", "kernel")


def test_passes_over_kernels_that_make_nans_on_purpose(pipeline, stages):
    for trace in (pipeline("-DINVALID"), stages("invalid")):
        report = search(trace, allow_nan=["other*"])
        kernel = report.first_nan.kernel
        assert f"add --allow-nan {kernel}" in report.notes[-1]
        report = offtrace_json("replay", "--find-nan", "--allow-nan", f"?{kernel[1:]}", trace)
        assert (report["first_nan"], "outside --allow-nan" in report["notes"][-1]) == (None, True)
    assert "--find-nan" in offtrace("replay", "--allow-nan", "blend", trace, expect=2).stderr
    assert [each.kind for each in search(trace, allow_nan=["*"]).skipped] == ["nothing-searched"]


def test_finds_no_nan_among_negative_integers(pipeline, stages):
    for trace in (pipeline(), stages(defines=("-g0",))):
        assert search(trace).status == "match"


def test_a_nan_that_the_host_uploads_is_no_launchs_fault(pipeline):
    report = search(pipeline("", "nan"))
    assert (report.status, "only passes on" in report.notes[0]) == ("match", True)


def test_finds_a_new_nan_among_those_from_the_host(pipeline, stages):
    for trace, launch in ((pipeline("-DINVALID", "nan"), 6), (stages("invalid", "nan"), 5)):
        first = search(trace).first_nan
        assert (first.launch, first.element) == (launch, 37)


@pytest.mark.parametrize(
    ("name", "out", "element"),
    [("nan", "uchar", 7), ("nan in a struct", "void", 15), ("nan through const", "float", 7)],
)
def test_finds_a_nan_whatever_the_pointers_type(one_kernel, name, out, element):
    assert search(one_kernel(name, out=out)).first_nan.element == element


def test_halves_behind_another_type_need_dtype(one_kernel):
    trace = one_kernel("nan as a half", out="uchar")
    assert [each.kind for each in search(trace).skipped] == ["possible-nan"]
    assert search(trace, dtype="float16").first_nan.element == 7


def test_a_nan_from_before_a_window_is_reported(omp_cases):
    assert search(omp_cases("overflow")).first_nan.launch == 1
    report = search(omp_cases("overflow", flags=("--launches=4:6",)))
    assert (report.status, report.first_nan) == ("incomplete", None)
    assert "already NaN when the trace begins" in report.skipped[0].reason


def test_a_nan_that_is_passed_by_value_is_named(omp_cases, one_kernel):
    for trace in (omp_cases("scalar"), one_kernel("scale", "nan")):
        first = search(trace).first_nan
        assert (first.origin, first.value) == ("argument", "nan")
        assert first.argument.endswith("(alpha)")
    first = search(one_kernel("nan beside alpha", "nan")).first_nan
    assert (first.origin, first.element) == ("kernel", 7)


def as_bytes(array):
    return np.ascontiguousarray(array).ravel().view(np.uint8)


@pytest.mark.parametrize(("side", "heat"), [(64, 100), (128, 1)])
def test_doubles_without_a_type_are_not_read_as_floats(side, heat):
    """The steps of samples/heat.c, whose optimised GPU image has no types."""
    plate, infinities = np.zeros((side, side)), 0
    plate[0] = heat
    for _ in range(50):
        plate[1:-1, 1:-1] = (
            plate[1:-1, :-2] + plate[1:-1, 2:] + plate[:-2, 1:-1] + plate[2:, 1:-1]
        ) / 4
        infinities += np.isinf(plate.view(np.float32)).sum()
        assert non_finite_in(as_bytes(plate), None) is None
    assert infinities or side != 64
    plate[3, 3] = np.nan
    found = non_finite_in(as_bytes(plate), None)
    assert (found.dtype, found.places.tolist()) == ("float64", [3 * side + 3])


@pytest.mark.parametrize("place", [6, 7])
@pytest.mark.parametrize("bits", [0x7FC00000, 0xFF800000, 0x7FFFFFFF])
def test_floats_without_a_type_are_recognised(place, bits):
    records = np.zeros(100, [("x", "f4"), ("id", "i4"), ("y", "f4")])
    records["x"] = records["y"] = np.sqrt(records["id"] + np.arange(100))
    records["id"] = np.arange(100)
    for words, at in ((records["x"].copy().view("u4"), place), (records.view("u4"), 3 * place)):
        words[at] = bits
        found = non_finite_in(as_bytes(words), "uint32")
        assert (found.basis, found.places.tolist()) == ("guessed", [at])


@pytest.mark.parametrize(
    "integers",
    [
        np.arange(-70000, 70000, dtype="i4"),
        np.arange(1 << 16, dtype="u2"),
        np.array([1, 2, (1 << 31) - 1] * 9, "i4"),
        np.array([-1, *range(2000, 20000)], "i4"),
        np.random.default_rng(1).integers(0, 256, 1 << 16, "u1"),
    ],
)
def test_integers_hold_no_nan(integers):
    for declared in (integers.dtype.name, None):
        assert non_finite_in(as_bytes(integers), declared) is None


def test_the_largest_integer_beside_a_float_is_not_blamed():
    records = np.array([(1.5 + i, (1 << 31) - 1) for i in range(32)], "f4, i4")
    assert non_finite_in(as_bytes(records), None).basis == "unknown"
    assert non_finite_in(as_bytes(records["f1"]), "int32") is None
