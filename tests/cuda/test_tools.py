"""Capsules, edits, diff and --find-nan, on the test driver."""

import numpy as np
import pytest

from offtrace.replay import diff, extract, replay, tune, unpack
from offtrace.replay.backends.cuda.variants import defines
from offtrace.replay.backends.shared.changes import SourceFile
from offtrace.replay.tools.find_nan.tensors import non_finite_in_pool
from offtrace.tracer import OfftraceError
from offtrace.tracer.trace.reader import Trace
from support import cuda
from support.commands import record
from support.opencl import compile_c

FAULTY = {"TEST_DRIVER_WRONG": "1", "TEST_DRIVER_NAME": "Faulty GPU"}


@pytest.mark.parametrize("name", ["plain", "stored_pointer", "managed", "global", "graph", "pool"])
def test_launches_match_without_their_session(scene, name, tmp_path):
    capsule = extract(scene(name), tmp_path / "c", launch=(0, None))
    assert (capsule.warnings, capsule.check.status) == ([], "match"), capsule.check


def test_a_capsule_holds_only_its_part_of_a_pool(scene, tmp_path, monkeypatch):
    capsule = extract(scene("pool"), tmp_path / "c", launch=1)
    assert capsule.check.status == "match"
    assert capsule.path.stat().st_size < scene("pool").stat().st_size / 10
    files = unpack(capsule.path, tmp_path, dtype="int32").files
    assert tmp_path / "scale.cubin" in files
    before, after = (
        np.load(tmp_path / f"block_1_0x42000.{when}.npy") for when in ("before", "after")
    )
    assert after.tolist() == list(range(2, 4098, 2))
    assert not (before == after).any()
    for name, value in FAULTY.items():
        monkeypatch.setenv(name, value)
    assert replay(capsule.path).status == "mismatch"


def test_integers_that_look_like_an_address_do_not_stretch_a_huge_pool(scene, tmp_path):
    def megabytes(launch):
        capsule = extract(scene("huge_pool"), tmp_path / str(launch), launch=launch)
        assert capsule.check.status == "match"
        with Trace(capsule.path) as trace:
            allocations = trace.calls(functions=["cuMemAlloc_v2"])
            return sum(each.args["bytesize"] for each in allocations) >> 20

    # The launch with that argument, one after it, and one that writes 100 MB beyond its pointer.
    assert [*map(megabytes, range(3))] == [5, 4, 105]


def test_a_launch_that_faults_extracts_without_outputs(scene, tmp_path):
    assert not extract(scene("fault"), tmp_path / "c", launch=1).has_all_outputs
    assert "ILLEGAL_ADDRESS" in str(replay(tmp_path / "c"))


def test_diff_names_the_launch(scene, built, tmp_path):
    def run(name, env):
        return record(tmp_path / name, built / "scenes", built / "image.so", "pool", env=env)

    same = diff(scene("pool"), run("same", {}))
    assert (same.status, same.launches) == ("same", 3)
    first = diff(scene("pool"), run("wrong", FAULTY)).first_difference
    assert (first.element, [each.launch for each in first.suspects]) == (20, [0, 1, 2])


def test_finds_a_bfloat16_nan_in_a_pool(scene):
    first = replay(scene("pool"), find_nan=True).first_nan
    assert (first.launch, first.element, first.value) == (2, 7, "nan")
    assert first.argument.endswith("[argument 0]")
    assert first.site["file"] == "scenes.c"
    assert replay(scene("plain"), find_nan=True).status == "match"


def test_changes_and_timing(scene):
    trace = scene("global")
    report = replay(trace, local_size=(32,), repeat=2)
    assert (report.status, report.timings[0].times.runs) == ("match", 2)
    assert replay(trace, args={2: 3}).status == "mismatch"
    with pytest.raises(OfftraceError, match="values are at the positions 2"):
        replay(trace, args={0: 3})


def test_tune_tries_the_block_sizes_that_divide_the_threads(scene):
    tuning = tune(scene("global"), budget=60)
    assert (tuning.tried, tuning.rejections) == (5, {})


@pytest.mark.parametrize(("extra", "status"), [(0, "match"), (1, "mismatch")])
def test_other_code_gets_the_recorded_globals(scene, tmp_path, extra, status):
    flags = "-shared", "-fPIC", f"-I{cuda.DRIVER}", f"-DEXTRA={extra}"
    image = compile_c(tmp_path / "new.cubin", *flags, cuda.PROGRAMS / "image.c")
    assert replay(scene("global"), source=image).status == status


def test_a_source_defines_a_kernel_by_its_plain_name(tmp_path):
    source = SourceFile(tmp_path / "k.cu", b"template <int N> __global__ void blur (float *x) {}")
    assert defines(source, "void pictures::blur<3>(float*)")
    assert not defines(source, "lur(float*)")


def tensor(dtype, scale=1):
    values = np.random.default_rng(1).normal(size=100_000) * scale
    if dtype == "bfloat16":
        return (values.astype("f4").view("u4") >> 16).astype("u2")
    return values.astype(dtype).view(f"u{np.dtype(dtype).itemsize}")


def in_pool(array):
    old = np.random.default_rng(2).integers(0, 256, 1 << 20, "u1")
    new = old.copy()
    new[: array.nbytes] = array.view("u1")
    return non_finite_in_pool(new, None, old)


@pytest.mark.parametrize("scale", [1e-4, 1, 100])
@pytest.mark.parametrize(
    ("dtype", "bits"),
    [
        ("float16", 0x7FFF), ("float16", 0xFC00), ("bfloat16", 0x7FFF), ("bfloat16", 0x7FC0),
        ("float32", 0x7FFFFFFF), ("float32", 0x7F800000), ("float64", 0xFFF8 << 48),
    ],
)  # fmt: skip
def test_tensors_are_searched_without_their_type(dtype, bits, scale):
    array = tensor(dtype, scale)
    assert in_pool(array) is None
    array[[6, 90_001]] = bits
    found = in_pool(array)
    assert (found.basis, found.places.tolist()) == ("guessed", [6, 90_001])
    array[:] = bits
    assert len(in_pool(array).places) >= len(array) - 10


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8", "float32"])
def test_whole_numbers_hold_no_nan(dtype):
    assert in_pool(np.arange(-50_000, 50_000).astype(dtype)) is None


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_low_bits_of_nearly_round_numbers_are_no_nan(dtype):
    for exponent in range(50):
        assert in_pool((np.arange(256) * (2 - 0.5**exponent)).astype(dtype)) is None, exponent


def test_floats_after_a_constant_stretch_are_not_read_as_halves():
    array = tensor("float32")
    array[:4096] = np.float32(0.1).view("u4")
    assert in_pool(array) is None
    array[5000] = 0x7FC00000
    assert in_pool(array).places.tolist() == [5000]
