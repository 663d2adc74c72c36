"""`unpack`, and `replay` with changes."""

import numpy as np
import pytest

from offtrace.replay import replay
from offtrace.replay.backends.opencl.rebuilding import with_users_places
from offtrace.replay.backends.shared.changes import SourceFile
from offtrace.replay.backends.shared.values import value_bytes
from offtrace.replay.engine.timings import Times
from offtrace.tracer import OfftraceError
from support import openmp
from support.capsules import OMP_CROWD, cut
from support.commands import offtrace, offtrace_json

SCALE = """kernel void scale(global const uint *in, global uint *out, uint factor) {{
    size_t i = get_global_id(0);
    {}
}}
"""
RIGHT, WRONG, EMPTY = "out[i] = factor * in[i];", "out[i] = factor + in[i];", ""
HALF = f"if (i < 128) {RIGHT}"


def source(folder, body):
    (folder / "scale.cl").write_text(SCALE.format(body))
    return folder / "scale.cl"


def test_a_faster_right_kernel_matches_with_its_speed_up(capsule, tmp_path):
    report = offtrace_json(
        "replay", capsule("opencl", 1), "--source", source(tmp_path, RIGHT), "--repeat", 5
    )
    assert (report["status"], report["launches"], report["checks"]) == ("match", 1, 2)
    (timing,) = report["timings"]
    assert timing["times"]["runs"] == timing["unchanged"]["runs"] == 5
    ratio = timing["unchanged"]["median_ns"] / timing["times"]["median_ns"]
    assert timing["speedup"] == pytest.approx(ratio, abs=1e-3)


@pytest.mark.parametrize(
    ("where", "body"),
    [(1, WRONG), (1, EMPTY), (2, EMPTY), ("session", EMPTY), ("session", HALF)],
    ids=["wrong", "empty", "empty-with-its-results-there", "empty-session", "half-session"],
)
def test_a_wrong_kernel_is_a_mismatch(crowd, capsule, tmp_path, where, body):
    trace = crowd("opencl") if where == "session" else capsule("opencl", where)
    assert replay(trace, source=source(tmp_path, body)).status == "mismatch"


def test_a_right_kernel_matches_in_a_session_and_with_its_results_there(crowd, capsule, tmp_path):
    for trace in (crowd("opencl"), capsule("opencl", 2)):
        assert replay(trace, source=source(tmp_path, RIGHT)).status == "match"


def test_repeats_begin_from_the_same_inputs(capsule):
    report = replay(capsule("opencl", 0), repeat=3)
    assert report.status == "match"
    assert report.timings[0].unchanged is None


def test_a_compile_error_names_the_users_file_and_line(capsule, tmp_path):
    file = tmp_path / "my é.cl"
    file.write_bytes(SCALE.format("oops;").replace("\n", "\r\n").encode("utf-8-sig"))
    done = offtrace("replay", capsule("opencl", 1), "--source", file, expect=2)
    assert f"{file}:3:5" in done.stderr
    assert "oops" in done.stderr


def test_a_log_that_ignores_line_directives_is_corrected(tmp_path):
    log = "<kernel>:5:17: error\n/tmp/offtrace-x/y/1.h:3:1: note\ncl_kernel.h:1369:27: note"
    assert with_users_places(log, SourceFile(tmp_path / "a.cl", b""), ["b.h", "c.h"]) == (
        f"{tmp_path}/a.cl:4:17: error\nc.h:2:1: note\ncl_kernel.h:1369:27: note"
    )


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"args": {"factor": 3}, "local_size": [16], "build_options": "-DMODE=1"}, "match"),
        ({"args": {2: 4}}, "mismatch"),
        ({"global_size": [128]}, "mismatch"),
        ({"build_options": "-D MODE=2"}, "mismatch"),
    ],
)
def test_changes_reach_the_kernel(capsule, changes, status):
    assert replay(capsule("opencl", 1), **changes).status == status


@pytest.mark.parametrize(
    ("api", "changes", "said"),
    [
        ("opencl", {"local_size": [7]}, "does not divide"),
        ("opencl", {"args": {"out": 1}}, "only values"),
        ("opencl", {"args": {9: 1}}, "it has 0 in, 1 out, 2 factor"),
        ("opencl", {"source": "absent.cl"}, "cannot read the source"),
        ("omp", {"local_size": [4]}, "--teams and --threads instead"),
        ("omp", {"source": OMP_CROWD}, "compiled ahead of time"),
    ],
)
def test_a_change_that_does_not_fit_is_refused(capsule, api, changes, said):
    with pytest.raises(OfftraceError, match=said):
        replay(capsule(api, 1), **changes)


def test_several_kernels_need_a_choice(crowd):
    with pytest.raises(OfftraceError, match="pick one with --kernel"):
        replay(crowd("opencl"), local_size=[8])


def test_unpacked_headers_are_used_and_the_traces_stand_in(opencl_trace, tmp_path):
    trace = opencl_trace("include_option")
    offtrace("unpack", trace, "-o", tmp_path / "my work")
    (kernel,), headers = tmp_path.rglob("*.cl"), sorted(tmp_path.rglob("*.h"))
    headers[0].write_text("#error edited\n")
    with pytest.raises(OfftraceError, match=f"{headers[0].name}:1:.*edited"):
        replay(trace, source=kernel)
    assert "may be your edits" in offtrace("unpack", trace, "-o", kernel.parent, expect=2).stderr
    headers[0].unlink()
    assert replay(trace, source=kernel).status == "match"


def test_the_part_of_a_linked_program_with_the_kernel_is_replaced(opencl_trace, tmp_path):
    offtrace("unpack", opencl_trace("link_library"), "--launch", 0, "-o", tmp_path)
    (part,) = (file for file in tmp_path.glob("*.cl") if "kernel" in file.read_text())
    assert replay(opencl_trace("link_library"), source=part).status == "match"
    assert list(tmp_path.glob("*.after.npy"))


def test_images_unpack_as_rows_of_pixels(opencl_trace, tmp_path):
    cut(opencl_trace("images"), tmp_path / "c")
    offtrace("unpack", tmp_path / "c", "-o", tmp_path)
    assert [np.load(file).ndim for file in tmp_path.glob("*.after.npy")] == [3]


@pytest.mark.parametrize(
    ("launch", "changes", "status"),
    [
        (1, {"teams": 2, "threads": 1, "repeat": 2}, "match"),
        (1, {"args": {"factor": 3}}, "match"),
        (1, {"args": {"factor": 4}}, "mismatch"),
        (2, {"teams": 2}, "mismatch"),
    ],
)
def test_changes_reach_an_openmp_kernel(capsule, launch, changes, status):
    assert replay(capsule("omp", launch), **changes).status == status


@pytest.mark.parametrize(
    ("body", "status"),
    [("out[i] = in[i] * factor + offset + i % 2 * 1000", "match"), ("(void)0", "mismatch")],
)
def test_an_openmp_kernel_comes_from_a_rebuilt_program(crowd, capsule, tmp_path, body, status):
    (tmp_path / "edited.c").write_text(f"#define EDIT {body}\n{OMP_CROWD.read_text()}")
    program = openmp.build(tmp_path / "edited.c", tmp_path)
    for trace in (capsule("omp", 1), crowd("omp")):
        assert replay(trace, source=program).status == status


@pytest.mark.parametrize(
    ("text", "size", "dtype", "value"),
    [
        ("3", 4, "float32", np.float32(3)),
        ("0.5f", 8, None, np.float64(0.5)),
        ("-0x10", 4, None, np.int32(-16)),
        ("1, 2, 3", 16, "int32", np.array([1, 2, 3, 0], np.int32)),
        ("float32:3", 4, None, np.float32(3)),
    ],
)
def test_values_are_read_as_their_type(text, size, dtype, value):
    assert value_bytes("0", text, bytes(size), dtype) == value.tobytes()


@pytest.mark.parametrize(
    ("text", "dtype"),
    [("1.5", "int32"), ("-1", "uint32"), ("1e99", "float32"), ("1,2", "int32"), ("3", None)],
)
def test_values_that_do_not_fit_are_refused(text, dtype):
    with pytest.raises(OfftraceError):
        value_bytes("0", text, np.float32(2).tobytes(), dtype)


def test_a_gain_within_the_spread_is_noise():
    steady, shaky = Times.of([100, 101, 102, 103, 104]), Times.of([50, 60, 90, 140, 150])
    assert (steady.min_ns, steady.median_ns) == (100, 102)
    assert shaky.is_level_with(steady)
    assert not Times.of([50, 51, 52, 53, 54]).is_level_with(steady)
    assert Times.of([50]).is_level_with(steady)
