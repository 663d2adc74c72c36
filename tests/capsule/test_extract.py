"""Capsules hold what their launches need, and nothing else.

With OFFTRACE_EVERY_LAUNCH=1, each launch of each program is also cut out alone.
"""

import os

import numpy as np
import pytest

from offtrace.replay import extract, replay
from offtrace.tracer import OfftraceError, Trace
from support import opencl, openmp
from support.capsules import CROWD, OMP_CROWD, calls_of, cut
from support.commands import OFFTRACE, dump, offtrace, record
from support.editing import edited, flipping_output, replacing_source
from support.scenes import scene

OPENCL_PROGRAMS = (
    "link_library",
    "out_of_order",
    "program_binary",
    "sub_buffer_aliasing",
    "svm_linked_list",
)


def assert_launches_match(trace, folder, alone=()):
    launches = [call.launch for call in calls_of(trace) if call.launch is not None]
    alone = launches if os.environ.get("OFFTRACE_EVERY_LAUNCH") and launches[1:] else alone
    for first, end in [(0, len(launches))] * bool(launches) + [(n, n + 1) for n in alone]:
        assert cut(trace, folder / "c", first, end).warnings == []
        report = replay(folder / "c")
        assert (report.status, report.launches) == ("match", end - first), report
        assert report.checks


@pytest.mark.parametrize("name", OPENCL_PROGRAMS)
def test_opencl_launches_match_without_their_session(opencl_trace, tmp_path, name):
    assert_launches_match(opencl_trace(name), tmp_path)


@pytest.mark.parametrize("name", openmp.names_in("."))
def test_openmp_launches_match_without_their_session(tmp_path_factory, tmp_path, name):
    assert_launches_match(openmp.shared_trace(tmp_path_factory, name), tmp_path)


def test_ffmpegs_launches_match_without_their_session(ffmpeg_trace, tmp_path):
    last = {call.kernel: call.launch for call in calls_of(ffmpeg_trace) if call.launch is not None}
    assert len(last) > 3
    assert_launches_match(ffmpeg_trace, tmp_path, alone=list(last.values())[-2:])


@pytest.mark.parametrize(
    ("api", "names"), [("opencl", {"in", "out"}), ("omp", {"in", "out", "offset"})]
)
def test_a_capsule_has_only_what_is_reached_as_it_was_just_before(capsule, tmp_path, api, names):
    offtrace("unpack", capsule(api, 1), "-o", tmp_path, "--dtype", "uint32")
    assert {file.name.split(".")[0] for file in tmp_path.glob("*.npy")} == names
    assert np.load(tmp_path / "in.before.npy").tolist() == list(range(256))
    assert set(np.load(tmp_path / "out.before.npy").view(np.uint8)) == {0xCB}
    assert np.load(tmp_path / "out.after.npy")[2] == (6 if api == "opencl" else 13)
    makers = "clCreateBuffer", "omp_target_alloc", "__tgt_target_data_begin_mapper"
    assert sum(not call.note("exposed") for call in calls_of(capsule(api, 1), *makers)) == 2
    assert replay(capsule(api, 1)).status == "match"


@pytest.mark.parametrize("api", ["opencl", "omp"])
def test_a_capsules_outputs_are_checked(capsule, tmp_path, api):
    changed = edited(capsule(api, 1), tmp_path / "changed", flipping_output(2))
    assert replay(changed).status == "mismatch"


def test_the_command_counts_a_kernels_launches_and_names_the_outputs_origin(crowd, tmp_path):
    target = tmp_path / "é c.offtrace"
    done = offtrace("extract", crowd("opencl"), "--kernel", "scale", "--launch", "1", "-o", target)
    assert "launch 2 (scale)" in done.stderr
    assert "outputs from a replay on " in done.stderr
    assert all(call["synthetic"] for call in dump(target))


def test_a_range_passes_results_from_launch_to_launch(crowd, tmp_path):
    cut(crowd("opencl"), tmp_path / "c", 0, 4)
    assert len(calls_of(tmp_path / "c", "clEnqueueWriteBuffer")) == 2


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ((4,), "it has 4 launches"),
        ((2, 2), "is empty"),
        ((0, 1, "blur"), "it has prepare, scale, reverse"),
        ((1, 3, "scale"), "no launch 2 of scale"),
    ],
)
def test_a_launch_that_is_not_there_is_refused(crowd, tmp_path, choice, said):
    with pytest.raises(OfftraceError, match=said):
        cut(crowd("opencl"), tmp_path / "c", *choice)


def test_the_trace_is_not_overwritten(crowd):
    with pytest.raises(OfftraceError, match="also used by this command"):
        extract(crowd("opencl"), crowd("opencl"), launch=0)


def test_a_launch_that_crashed_the_program_extracts_without_outputs(tmp_path):
    trace = opencl.record_program(CROWD, tmp_path, "crash", flags=["--keep-outputs"], expect=None)
    capsule = cut(trace, tmp_path / "c", 4)
    assert "no outputs of launch 4, which crashed" in capsule.warnings[0]
    assert "crashed" in replay(tmp_path / "c").mismatches[0].message
    (tmp_path / "mended.cl").write_text("kernel void crash(global uint *data) { data[0] = 1; }")
    assert replay(tmp_path / "c", source=tmp_path / "mended.cl").status == "incomplete"


def test_an_openmp_launch_that_crashed_the_program_extracts_without_outputs(tmp_path):
    crashing = "-DEDIT=((volatile int *)out)[(1l << 44) + factor] = 0"
    trace = openmp.record_program(OMP_CROWD, tmp_path, crashing, expect=None)
    assert "no outputs of launch 1, which crashed" in cut(trace, tmp_path / "c", 1).warnings[0]
    assert "crashed" in replay(tmp_path / "c").mismatches[0].message


@pytest.mark.parametrize(("api", "kernel"), [("opencl", "scale"), ("omp", "scale*")])
def test_a_launch_of_a_partial_recording_extracts(crowd, tmp_path, api, kernel):
    assert_launches_match(crowd(api, "--keep-outputs", f"--kernel={kernel}"), tmp_path)


def test_a_launch_that_hangs_extracts_and_those_after_it_do_not(crowd, tmp_path, monkeypatch):
    monkeypatch.setattr("offtrace.replay.tools.extract.draft.LAUNCH_SECONDS", 1)
    hanging = edited(crowd("opencl"), tmp_path / "t", replacing_source("wait++", ""))
    capsule = cut(hanging, tmp_path / "c", 1, 3)
    assert "which stalled" in capsule.warnings[0]
    assert capsule.launches == [1]


def test_a_capsule_that_does_not_match_alone_says_so(crowd, tmp_path):
    address = replacing_source("^= 0x5a5a5a5a", "= (ulong)data >> 12")
    trace = edited(crowd("opencl"), tmp_path / "t", address)
    done = offtrace("extract", trace, "--launch", "0", "-o", tmp_path / "c", expect=3)
    assert "replayed alone, the capsule does not match" in done.stderr


def test_a_replay_that_departs_from_the_recording_is_noted_in_the_capsule(crowd, tmp_path):
    cut(edited(crowd("opencl"), tmp_path / "t", flipping_output(0)), tmp_path / "c", 3)
    with Trace(tmp_path / "c") as capsule:
        assert "may not be the program's" in capsule.facts("warning")[0]["text"]


def test_on_llvm_22_the_runtimes_own_replay_is_called(capsule, tmp_path):
    seen = record(tmp_path / "seen", OFFTRACE, "replay", capsule("omp", 1))
    launches = [call.function for call in calls_of(seen) if call.launch is not None]
    assert launches == ["__tgt_target_kernel_replay"]
    assert "runs through __tgt_target_kernel_replay" in str(replay(capsule("omp", 1)).notes)


@pytest.mark.parametrize(
    ("name", "llvm", "way"),
    [("legacy_launch", 22, "ordinary calls"), ("struct_pointer", 19, "__tgt_target_kernel_replay")],
)
def test_the_report_says_which_way_a_capsule_takes(tmp_path_factory, tmp_path, name, llvm, way):
    cut(openmp.shared_trace(tmp_path_factory, name, llvm), tmp_path / "c")
    report = replay(tmp_path / "c")
    assert (report.status, bool(report.checks)) == ("match", True)
    assert f"runs through {way}" in str(report.notes)


def test_a_trace_cannot_unpack_a_header_outside_the_folder_or_into_a_hidden_one(tmp_path):
    names = ["sub/good.h", "../above.h", str(tmp_path / "rooted.h"), ".git/config"]
    files = [{"path": name, "text": name, "includes": {}} for name in names]
    includes = {name: {name: number} for number, name in enumerate(names)}
    with scene(tmp_path / "t") as s:
        notes = [{"note": "includes", "includes": includes, "files": files}]
        s.call("clBuildProgram", program=s.program(), notes=notes)
    offtrace("unpack", tmp_path / "t", "-o", tmp_path / "work")
    written = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.h"))
    moved = [f"work/outside/{stem}.h" for stem in ("above", "config", "rooted")]
    assert written == [*moved, "work/sub/good.h"]
