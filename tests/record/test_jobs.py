"""Children, launchers and ranks."""

import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace, record
from offtrace.tracer.recorder.output import Output
from support import opencl
from support.commands import OFFTRACE, offtrace, run

LOADER = Path("/usr/lib/x86_64-linux-gnu/libOpenCL.so.1")
WORKERS = """
import multiprocessing

def work():
    import pyopencl as cl
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=b"abcd")
    cl.enqueue_copy(cl.CommandQueue(context), bytearray(4), buffer)

if __name__ == "__main__":
    for method in ("fork", "spawn"):
        worker = multiprocessing.get_context(method).Process(target=work)
        worker.start()
        worker.join()
        assert worker.exitcode == 0
"""


def processes_in(trace):
    with Trace(trace) as opened:
        return {call.process for call in opened.calls()}


def test_fork_and_exec_under_a_script(opencl_program, trace):
    recording = record(["sh", "-c", f"true && {opencl_program('jobs/forking')}; exit $?"], trace)
    assert (recording.exit_status, recording.warnings) == (0, [])
    assert len(processes_in(trace)) == 3
    report = replay(trace)
    assert (report.status, report.checks) == ("match", 3)


def test_multiprocessing_with_a_bundled_loader(trace, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    assert record([sys.executable, tmp_path / "workers.py"], trace).exit_status == 0
    assert len(processes_in(trace)) == 2
    report = replay(trace)
    assert (report.status, report.checks) == ("match", 2)


def test_children_that_need_no_traced_library_are_not_hooked(trace):
    unhooked = "import zlib, sys; sys.exit('offtrace-agent' in open('/proc/self/maps').read())"
    script = '! grep -q offtrace-agent /proc/self/maps && "$0" -S -c "$1"; exit $?'
    assert record(["sh", "-c", script, sys.executable, unhooked], trace).exit_status == 0


@pytest.mark.parametrize("arguments", ["", "from-the-main-thread"])
def test_a_child_that_loads_the_library_late(arguments, opencl_program, trace):
    script = f"{opencl_program('jobs/late_thread')} {arguments}; exit $?"
    recording = record(["sh", "-c", script], trace)
    assert (recording.exit_status, recording.calls, recording.failures) == (0, 9, [])


def test_a_loader_is_known_by_its_exports_and_found_behind_a_plugin(trace, tmp_path):
    shutil.copy(LOADER, tmp_path / "libbundled-1f3a.so")
    (tmp_path / "empty.c").write_text("int nothing;")
    flags = ("-shared", "-Wl,--no-as-needed")
    opencl.compile_c(tmp_path / "plugin.so", *flags, tmp_path / "empty.c", "-lOpenCL")
    (tmp_path / "host.c").write_text(
        "#include <dlfcn.h>\n"
        "int main(int count, char **words) { unsigned found; return ((int (*)())"
        ' dlsym(dlopen(words[count - 1], RTLD_NOW), "clGetPlatformIDs"))(0, 0L, &found); }'
    )
    host = opencl.compile_c(tmp_path / "host", tmp_path / "host.c", "-ldl")
    script = f"{host} {tmp_path}/libbundled-1f3a.so && {host} {tmp_path}/plugin.so; exit $?"
    assert record(["sh", "-c", script], trace).exit_status == 0
    with Trace(trace) as opened:
        assert [call.function for call in opened.calls()] == ["clGetPlatformIDs"] * 2


def test_a_loader_that_is_unloaded_and_loaded_again(opencl_trace):
    with Trace(opencl_trace("dlopen_again")) as opened:
        assert len([*opened.calls(functions=["clCreateContext"])]) == 3


def test_open_mpi_ranks_that_share_a_name(opencl_program, tmp_path):
    mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", 4)
    recorder = (OFFTRACE, "record", "-o", "run.offtrace", "--ranks", "0,3-9", "--")
    done = run(*mpirun, *recorder, opencl_program("jobs/forking"), "alone", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert sorted(os.listdir(tmp_path)) == ["run.0.offtrace", "run.3.offtrace"]
    with Trace(tmp_path / "run.0.offtrace") as first, Trace(tmp_path / "run.3.offtrace") as last:
        assert (first.meta["rank"], last.meta["rank"]) == (0, 3)
        assert last.meta["host"] == socket.gethostname()
        assert abs(first.meta["wall_origin_ns"] - last.meta["wall_origin_ns"]) < 240e9
    assert replay(tmp_path / "run.3.offtrace").status == "match"


@pytest.mark.parametrize(
    ("template", "environment", "name"),
    [
        ("r.{rank}.t", {"PMI_RANK": "2", "PMI_SIZE": "4"}, "r.2.t"),
        ("r.t", {"PMI_RANK": "0", "PMI_SIZE": "4"}, "r.0.t"),
        ("r.t", {"SLURM_PROCID": "7"}, "r.7.t"),
        ("r.t", {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, "r.t"),  # the batch script itself
        ("r.t", {"SLURM_PROCID": "0", "OMPI_COMM_WORLD_RANK": "5"}, "r.5.t"),
        ("r.t", {"PALS_RANKID": "0"}, "r.0.t"),
        ("r.t", {"SLURM_PROCID": "0", "PALS_RANKID": "3"}, "r.3.t"),
        ("r.t", {"FLUX_TASK_RANK": "0", "FLUX_JOB_SIZE": "2", "SLURM_PROCID": "4"}, "r.0.t"),
        ("r.t", {"FLUX_TASK_RANK": "0", "FLUX_JOB_SIZE": "1"}, "r.t"),
        ("r.t", {"TORCHELASTIC_RUN_ID": "a", "RANK": "1", "SLURM_PROCID": "0"}, "r.1.t"),
        ("r.t", {"RANK": "1"}, "r.t"),
        ("r.{rank}.{pid}.t", {}, "r.0.42.t"),
    ],
)
def test_names_of_ranks(template, environment, name, tmp_path):
    output = Output(tmp_path / template, ["true"], environment)
    output.publish(42)
    output.close()
    assert os.listdir(tmp_path) == [name]


def test_a_rank_that_is_left_out_runs_as_it_is(trace):
    words = ("-o", trace, "--ranks", "1", "--", "sh", "-c", "echo $LD_PRELOAD; exit 9")
    done = offtrace("record", *words, env={"PMI_RANK": "2", "LD_PRELOAD": ""}, expect=9)
    assert (done.stdout, done.stderr, os.listdir(trace.parent)) == ("\n", "", [])
