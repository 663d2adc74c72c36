import os
import shutil

import numpy as np
import pytest

from offtrace.replay.engine.job import Options
from offtrace.replay.tools.repro.folder import write_repro
from offtrace.tracer import Trace
from support import opencl, openmp
from support.commands import offtrace, offtrace_json, run
from support.editing import edited, replacing_source

OPENMP = (
    "address_from_kernel", "attach_rows", "device_alloc", "globals", "lambda",
    "legacy_launch", "mapper_nested", "memcpy_rect", "nowait", "several_devices",
    "stored_device_address", "strided_update", "use_device_ptr", "with_opencl",
)  # fmt: skip


def make(folder, *words, env=None):
    """Warnings are errors, and offtrace is not on the path."""
    env = {"PATH": os.defpath, "CFLAGS": "-Wall -Werror", **(env or {})}
    return run("make", "-s", "-C", folder, *words, env=env)


def change(path):
    path.write_bytes(bytes(byte ^ 0x40 for byte in path.read_bytes()))


def assert_passes_until_changed(trace, folder, env=None):
    with Trace(trace) as opened:
        written = write_repro(opened, folder, Options(), lambda call: None)
    assert (written.replay.mismatches, written.left_out) == ([], [])
    assert written.checks == written.replay.checks
    done = make(folder, "run", env=env)
    verdict = "PASS" if written.replay.status == "match" and written.checks else "INCOMPLETE"
    assert f"\n{verdict}" in f"\n{done.stdout}", done.stdout + done.stderr
    assert (done.returncode == 0) == (verdict == "PASS")
    if written.replay.checks:
        change(folder / "expected.bin")
        done = run(folder / "repro", cwd=folder, env=env)
        assert (done.returncode, "results differ" in done.stdout) == (1, True), done.stdout


@pytest.mark.parametrize("name", [*opencl.names_in("."), "verdicts/never_written"])
def test_opencl_program(name, opencl_trace, tmp_path):
    assert_passes_until_changed(opencl_trace(name), tmp_path)


@pytest.mark.parametrize("name", opencl.names_in("extended"))
def test_program_for_the_test_driver(name, opencl_trace, mock_driver, tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", mock_driver["OCL_ICD_VENDORS"])
    assert_passes_until_changed(opencl_trace(name), tmp_path)


@pytest.mark.parametrize("name", OPENMP)
def test_openmp_program(name, tmp_path_factory, tmp_path):
    assert_passes_until_changed(openmp.shared_trace(tmp_path_factory, name), tmp_path)


def test_bytes_that_nobody_wrote_count_as_no_result(opencl_trace, tmp_path):
    def leave_garbage(call):
        for note in call.notes("output"):
            note["data"] = bytes(range(256)) * 16  # some of it equals the replay's filling

    trace = edited(opencl_trace("verdicts/never_written"), tmp_path / "t", leave_garbage)
    assert offtrace_json("replay", trace)["checks"] == 0
    offtrace("repro", trace, "-o", tmp_path / "out")
    assert (
        "INCOMPLETE: no result differs, but there is no result"
        in make(tmp_path / "out", "run").stdout
    )


@pytest.mark.parametrize("index", ["get_global_id(0)", "2 * get_global_id(0)"])
def test_bytes_that_a_kernel_left_unwritten_are_not_compared(index, opencl_trace, tmp_path):
    def spread(call):
        replacing_source("out[get_global_id(0)]", f"out[{index}]")(call)
        for note in call.notes("output") if "2" in index else ():
            words = np.frombuffer(bytes(note["data"]), np.uint32)
            note["data"] = words.reshape(2, -1).T.tobytes()

    trace = edited(opencl_trace("verdicts/half_written"), tmp_path / "t", spread)
    assert_passes_until_changed(trace, tmp_path / "out")


def test_only_the_owner_can_read_the_data(opencl_trace, tmp_path):
    offtrace("repro", opencl_trace("saxpy"), "-o", tmp_path)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_older_openmp_runtime(tmp_path_factory, tmp_path):
    assert_passes_until_changed(openmp.shared_trace(tmp_path_factory, "saxpy", 19), tmp_path)


def test_ffmpeg(ffmpeg_trace, tmp_path):
    assert_passes_until_changed(ffmpeg_trace, tmp_path)


def test_openmp_capsule_fails_with_other_inputs(stages, tmp_path):
    capsule, folder = tmp_path / "capsule.offtrace", tmp_path / "a bug, déjà vu"
    offtrace("extract", stages(), "--launch", 5, "-o", capsule)
    offtrace("repro", capsule, "-o", folder)
    assert "PASS" in make(folder, "run").stdout
    change(folder / "inputs.bin")
    assert "results differ" in make(folder, "run").stdout


def test_reads_like_a_program_and_moves(pipeline, tmp_path):
    offtrace("repro", pipeline(), "-o", tmp_path / "first")
    folder = shutil.move(tmp_path / "first", tmp_path / "second")
    text = (folder / "repro.c").read_text()
    assert "CHECK(clSetKernelArg(kernel1, 2, 4, (float[]){2.0f})); /* by */" in text
    assert "/* Launch 6, call 28: blend */" in text
    assert "kernel void blend" in (folder / "program1.cl").read_text()
    assert (
        "running on Oclgrind"
        in make(folder, "run", env={"OCL_ICD_VENDORS": opencl.OCLGRIND}).stdout
    )
    assert "no such OpenCL device" in make(folder, "run", "DEVICE=abacus").stdout

    nudged = {"POCL_EXTRA_BUILD_FLAGS": "-DNUDGE"}
    assert "element 37 is 308.0000916, and should be 308" in make(folder, "run", env=nudged).stdout
    assert make(folder, "run", "RTOL=1e-6", env=nudged).returncode == 0
    assert make(folder, "run", "RTOL=1e-8", env=nudged).returncode != 0
    (folder / "inputs.bin").write_bytes(b"short")
    assert "inputs.bin has 5 bytes" in make(folder, "run").stdout


def test_crash_comes_again(pipeline, tmp_path):
    assert "it should fail here" in offtrace("repro", pipeline("-DCRASH"), "-o", tmp_path).stdout
    assert make(tmp_path).returncode == 0
    assert run(tmp_path / "repro", cwd=tmp_path).returncode == -11


def test_needs_no_device(pipeline, tmp_path):
    (nowhere := tmp_path / "no drivers").mkdir()
    done = offtrace("repro", pipeline(), "-o", tmp_path / "out", env={"OCL_ICD_VENDORS": nowhere})
    assert "cannot be replayed here" in done.stdout
    assert "PASS: 1 of 1" in make(tmp_path / "out", "run").stdout


def test_text_from_a_trace_stays_text(stages, tmp_path):
    odd = '*/ #error "\\\n??/\n$(error odd) `false` \udcff %s /*'

    def rename_kernels(call):
        call.kernel = call.kernel and odd

    def rename_devices(fact):
        if fact["fact"] == "hooked":
            fact["library"] = f"/{odd}/{os.path.basename(fact['library'])}"
        return fact | {"name": odd} if fact["fact"] == "device" else fact

    trace = edited(stages(), tmp_path / "odd.offtrace", rename_kernels, rename_devices)
    offtrace("repro", trace, "-o", tmp_path / "out")
    done = make(tmp_path / "out", "run", f"LLVM_LIB=/usr/lib/llvm-{openmp.NEWEST}/lib")
    assert "PASS: 1 of 1" in done.stdout, done.stderr


def test_says_what_it_leaves_out(tmp_path_factory, tmp_path):
    trace = openmp.shared_trace(tmp_path_factory, "verdicts/unified_memory")
    assert "uses host memory in place" in offtrace("repro", trace, "-o", tmp_path, expect=3).stdout
    done = make(tmp_path, "run")
    assert ("PASS" in done.stdout, "INCOMPLETE" in done.stdout) == (False, True)


def test_keeps_a_folder_that_is_in_use(pipeline, tmp_path):
    (tmp_path / "Makefile").write_text("mine")
    assert "is not empty" in offtrace("repro", pipeline(), "-o", tmp_path, expect=2).stderr
    assert (tmp_path / "Makefile").read_text() == "mine"
