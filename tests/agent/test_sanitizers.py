"""The agent and the gate, built with AddressSanitizer and UBSan, record the test programs."""

import shutil
import sys

import pytest

from offtrace.tracer import Trace, agent
from offtrace.tracer.agent.build import build
from support import opencl, openmp
from support.commands import run
from support.once import made_once
from support.running import in_rounds

SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}
COMMAND = """
import pathlib, sys
from offtrace.tracer import agent
agent.BUILT = pathlib.Path(sys.argv.pop(1))
from offtrace.ui.cli.main import main
main()
"""
# One for each subject of OpenCL's capture rules.
PROGRAMS = (
    *("images", "guarded_rectangles", "map_write", "gated_write", "event_callbacks", "threads"),
    *("svm_indirect", "native_kernel", "include_option", "program_binary", "wild_pointers"),
    *("failing_calls", "extended/gl_images"),
)
OPENMP_PROGRAMS = {
    "mapper_nested": (),
    "memcpy_rect_4d": (),
    "verdicts/many_maps": (),
    "verdicts/kernel_replay_shared": ("--keep-outputs",),
    "pointer_before_section": ("--keep-outputs",),
    "attach_rows": ("--launches=0:1",),  # a window begins with a snapshot
}


@pytest.fixture(scope="session")
def sanitized_offtrace(tmp_path_factory):
    def make(folder):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CFLAGS", " ".join(("-O0", "-g1", *SANITIZERS)))
            build(folder)
        shutil.copy(agent.BUILT / agent.INJECTOR_LIBRARY, folder)  # Python has no sanitizer
        return folder

    return sys.executable, "-c", COMMAND, made_once(tmp_path_factory, "sanitized", make)


@pytest.fixture
def sanitized(sanitized_offtrace):
    def record(program, env, *flags):
        words = (*sanitized_offtrace, "record", "-o", "trace", *flags, "--", program)
        return run(*words, cwd=program.parent, env={**NO_LEAK_CHECK, **env}, input=".")

    return record


def with_sanitizers(source, folder):
    """The program only brings their runtime: its own pointers may be wild on purpose."""
    libraries = ("-lOpenCL", "-lpthread", "-ldl", "-lm")
    return opencl.compile_c(folder / "program", "-Wl,--no-as-needed", "-lasan", source, *libraries)


@pytest.mark.parametrize("name", PROGRAMS)
def test_recording_is_clean(sanitized, mock_driver, tmp_path, name):
    env = mock_driver if name.startswith("extended/") else {}
    done = sanitized(with_sanitizers(opencl.PROGRAMS / f"{name}.c", tmp_path), env)
    assert done.returncode == 0, done.stderr
    with Trace(tmp_path / "trace") as trace:
        assert len(list(trace.calls())) > 5


@pytest.mark.parametrize("name", OPENMP_PROGRAMS)
def test_recording_openmp_is_clean(sanitized, tmp_path, name):
    """The agent's sanitizers are GCC's, so Clang's program links that runtime."""
    runtime = run("cc", "-print-file-name=libasan.so").stdout.strip()
    program = openmp.build(name, tmp_path, "-fuse-ld=lld", f"-Wl,--no-as-needed,{runtime}")
    done = sanitized(program, openmp.environment_of(name), *OPENMP_PROGRAMS[name])
    assert done.returncode == 0, done.stderr
    with Trace(tmp_path / "trace") as trace:
        assert list(trace.notes("output"))


def test_an_overrun_in_the_agent_is_caught(sanitized, tmp_path):
    """The driver rejects this call unread, so only the agent goes past the list's end."""
    (tmp_path / "short.c").write_text(
        '#include "common.h"\n'
        "int main(void) { clEnqueueWaitForEvents(NULL, 2, calloc(1, sizeof(cl_event))); }"
    )
    done = sanitized(with_sanitizers(tmp_path / "short.c", tmp_path), {})
    assert "heap-buffer-overflow" in done.stderr
    assert "record_clEnqueueWaitForEvents" in done.stderr


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("running/shared_memory", ("--launches", "1:2")),
        ("running/gated", ("--launches", "1:")),
        ("out_of_order", ("--kernel", "*")),
        ("threads", ("--last", "5", "--stop-on", "nan,error")),
        ("include_option", ("--launches", "0:")),
    ],
)
def test_a_window_is_clean(sanitized, tmp_path, name, flags):
    done = sanitized(with_sanitizers(opencl.PROGRAMS / f"{name}.c", tmp_path), {}, *flags)
    assert done.returncode == 0, done.stderr
    assert_has_snapshot(tmp_path / "trace")


def test_attaching_twice_is_clean(sanitized_offtrace, tmp_path):
    program = with_sanitizers(opencl.PROGRAMS / "running/every_kind.c", tmp_path)
    with in_rounds(program, env=NO_LEAK_CHECK) as job:
        job.order("*")
        for _ in range(2):
            done = run(
                *sanitized_offtrace, "attach", job.pid, "-o", tmp_path / "trace", "--launches=0:4"
            )
            assert done.returncode == 0, done.stderr
            assert_has_snapshot(tmp_path / "trace")
        job.finish()


def assert_has_snapshot(path):
    with Trace(path) as trace:
        assert sum(call.synthetic for call in trace.calls()) > 5
