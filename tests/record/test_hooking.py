"""What placing the hooks leaves behind in a process."""

import os
import signal
import socket
import sys
import threading
from pathlib import Path

import pytest

from offtrace.tracer import Trace, attach, record
from offtrace.tracer.recorder import injector, park_frida, procfs
from offtrace.tracer.recorder.hooking import Injector
from offtrace.tracer.recorder.ptrace import Stopped, mask_of
from support.commands import OFFTRACE, run
from support.opencl import compile_c
from support.running import in_rounds, started

_LOADERS = Path(__file__).parents[1] / "programs" / "loaders"


def assert_frida_has_left(pid, own_threads):
    assert len(procfs.threads(pid)) == own_threads
    assert not park_frida.sockets_of(pid)


def test_a_recorded_process_can_fork_at_any_moment(opencl_program, trace):
    words = ("record", "--idle", "-o", trace, opencl_program("running/forks_and_setgid"))
    with in_rounds(OFFTRACE, *words) as job:
        assert_frida_has_left(int(job.process.stderr.readline().split()[-1]), 2)
        job.do(3)
        job.finish()


def test_an_attached_process_can_fork_and_change_its_group(opencl_program):
    with in_rounds(opencl_program("running/forks_and_setgid")) as job:
        attach(job.pid, os.devnull, duration=0)
        assert_frida_has_left(job.pid, 2)
        job.do(3)
        job.finish()


def test_an_exec_while_a_forked_child_lives_on(opencl_program, trace, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    script = f'(read line < {pipe}; :) & exec 7> {pipe}; exec "$0" alone'
    recording = record(["sh", "-c", script, opencl_program("jobs/forking")], trace)
    assert (recording.exit_status, recording.failures) == (0, [])
    assert recording.calls


def test_processes_outlast_fridas_limit_of_five_seconds(opencl_program, trace, tmp_path):
    """One is slow in Frida's thread, and one stops in its own. They run at once, to save time."""
    slow_agent, stopped_thread = (
        compile_c(tmp_path / f"{name}.so", _LOADERS / f"{name}.c", "-shared", "-fPIC")
        for name in ("slow_agent", "stopped_thread")
    )
    words = ("record", "-o", trace, "env", f"LD_AUDIT={slow_agent}", opencl_program("saxpy"))
    running = opencl_program("running/forks_and_setgid")
    with (
        started(OFFTRACE, *words) as recorder,
        in_rounds(running, env={"LD_PRELOAD": str(stopped_thread)}) as job,
    ):
        assert not attach(job.pid, os.devnull, duration=0).failures
        job.do(1)
        job.finish()
        said = recorder.communicate()[1]
    assert recorder.returncode == 0, said
    with Trace(trace) as opened:
        assert opened.index.launches


def test_a_process_that_frida_finds_stopped_runs_on(opencl_program, monkeypatch):
    hook = Injector.hook

    def hook_stopped(self, pid):
        os.kill(pid, signal.SIGSTOP)
        threading.Timer(1, os.kill, (pid, signal.SIGCONT)).start()
        return hook(self, pid)

    monkeypatch.setattr(Injector, "hook", hook_stopped)
    with in_rounds(opencl_program("running/forks_and_setgid")) as job:
        attach(job.pid, os.devnull, duration=0)
        assert_frida_has_left(job.pid, 2)
        job.do(1)
        job.finish()


def test_a_process_that_left_the_gate_before_it_was_hooked_is_reported(monkeypatch):
    told = []
    ours, theirs = socket.socketpair()
    monkeypatch.setattr(injector, "place_hooks", lambda *_: ours.sendall(b"!"))
    monkeypatch.setattr(injector, "_tell", lambda *line: told.append(line))
    with ours:
        ours.sendall(b"Hsolver\n")
        injector.answer(theirs)
    assert [(kind, "too little CPU time" in text) for kind, text in told] == [("failure", True)]


def test_a_step_leaves_signals_as_they_were():
    script = (
        "from signal import *; signal(SIGTRAP, print); signal(SIGUSR1, print); "
        "signal(SIGUSR2, print); pthread_sigmask(SIG_BLOCK, [SIGTRAP]); print(flush=True)\n"
        "while True: pass"
    )
    with started(sys.executable, "-S", "-c", script) as spinner:
        spinner.stdout.readline()
        before, thread = procfs.status(spinner.pid), Stopped(spinner.pid)
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            os.kill(spinner.pid, number)
            thread.step()
        after = procfs.status(spinner.pid)
        thread.release()
    assert (after["SigBlk"], after["SigCgt"]) == (before["SigBlk"], before["SigCgt"])
    assert int(after["ShdPnd"], 16) == mask_of([signal.SIGUSR1, signal.SIGUSR2])


@pytest.mark.parametrize("asker", ["owner", "child of another user", "stranger"])
def test_the_injector_hooks_only_its_own_user_and_names_other_children(asker, monkeypatch):
    hooked, told = [], []
    monkeypatch.setattr(injector, "place_hooks", lambda pid, *_: hooked.append(pid))
    monkeypatch.setattr(injector, "_tell", lambda *line: told.append(line))
    monkeypatch.setattr(os, "geteuid", lambda: procfs.user_of(os.getpid()) + (asker != "owner"))
    if asker == "stranger":
        monkeypatch.setattr(os, "getppid", lambda: -1)
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(b"Hsolver\n")
        injector.answer(theirs)
    assert hooked == [os.getpid()] * (asker == "owner")
    assert [
        (kind, "solver are missing: it runs as another user" in text) for kind, text in told
    ] == ([("gap", True)] * (asker == "child of another user"))


@pytest.mark.parametrize(
    "tool", ["gdb -batch -nx -ex run --args", "strace -o /dev/null", "valgrind -q --tool=none"]
)
def test_under_a_debugger_the_program_runs_and_the_user_is_told_at_once(
    tool, opencl_program, trace
):
    words = ("record", "-o", trace, "--", *tool.split(), opencl_program("jobs/children"), "waits")
    with started(OFFTRACE, *words) as job:
        said = next(line for line in job.stderr if line.startswith("offtrace:"))
        assert f"calls of children are missing: it runs under {tool.split()[0]}" in said
        printed, later = job.communicate("")
    assert (job.returncode, "round" in printed, "missing" in later) == (0, True, False)
    with Trace(trace) as opened:
        assert len(opened.facts("gap")) == 1


def test_hooks_leave_the_program_its_address_space(opencl_program, trace):
    """Of 2,000 MB, it takes 1,800."""
    limited = ("sh", "-c", 'ulimit -v 2048000 && exec "$@"', "sh")
    words = (OFFTRACE, "record", "-o", trace, opencl_program("jobs/children"), "allocates")
    done = run(*limited, *words)
    assert done.returncode == 0, done.stderr
    with Trace(trace) as opened:
        assert len(opened) == 2
