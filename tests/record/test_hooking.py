"""What placing the hooks leaves behind in a process."""

import os
import signal
import socket
import sys

import pytest

from offtrace.tracer import attach, record
from offtrace.tracer.recorder import injector, park_frida, procfs
from offtrace.tracer.recorder.ptrace import Stopped, mask_of
from support.commands import OFFTRACE
from support.running import in_rounds, started, wait_until

PAUSE, FUTEX, OUR_WATCHERS_SLEEP, NO_TIME_LIMIT = "34", "202", "230", "0x0"


def assert_nothing_can_wake_frida(pid, own_threads):
    def is_at_rest(tid):
        call = procfs.read(tid, "syscall").split()
        return call[0] in (PAUSE, OUR_WATCHERS_SLEEP) or call[:5:4] == [FUTEX, NO_TIME_LIMIT]

    threads = procfs.threads(pid) - {pid}
    assert len(threads) > own_threads
    wait_until(lambda: all(map(is_at_rest, procfs.threads(pid) & threads)))
    assert not park_frida.sockets_of(pid)


def test_a_recorded_process_can_fork_at_any_moment(opencl_program, trace):
    words = ("record", "--idle", "-o", trace, opencl_program("running/forks_and_setgid"))
    with in_rounds(OFFTRACE, *words) as job:
        assert_nothing_can_wake_frida(int(job.process.stderr.readline().split()[-1]), 1)
        job.do(3)
        job.finish()


def test_an_attached_process_can_fork_and_change_its_group(opencl_program):
    with in_rounds(opencl_program("running/forks_and_setgid")) as job:
        attach(job.pid, os.devnull, duration=0)
        assert_nothing_can_wake_frida(job.pid, 2)
        job.do(3)
        job.finish()


def test_an_exec_while_a_forked_child_lives_on(opencl_program, trace, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    script = f'(read line < {pipe}; :) & exec 7> {pipe}; exec "$0" alone'
    recording = record(["sh", "-c", script, opencl_program("jobs/forking")], trace)
    assert (recording.exit_status, recording.failures) == (0, [])
    assert recording.calls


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


@pytest.mark.parametrize("is_owner", [True, False])
def test_only_its_own_user_can_ask_the_injector(is_owner, monkeypatch):
    asked = []
    monkeypatch.setattr(injector, "place_hooks", lambda pid, *_: asked.append(pid))
    monkeypatch.setattr(os, "geteuid", lambda: procfs.user_of(os.getpid()) + (not is_owner))
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(b"H")
        injector.answer(theirs)
    assert asked == [os.getpid()] * is_owner
