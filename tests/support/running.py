"""Drives the programs that work in rounds, and attaches to them."""

import contextlib
import ctypes
import functools
import os
import signal
import subprocess
import time

from support.commands import OFFTRACE, PATIENCE_SECONDS

_PR_SET_PTRACER, _ANY = 0x59616D61, ctypes.c_long(-1)
# Where Yama lets only ancestors trace a process, these tests need no sudo.
_allow_tracing = functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PTRACER, _ANY, 0, 0, 0)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def started(*words, env=None, **options):
    """In a session of its own, all of which is killed afterwards."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        list(map(str, words)),
        env={**os.environ, **(env or {})},
        **{
            **pipes,
            "preexec_fn": _allow_tracing,
            "text": True,
            "start_new_session": True,
            **options,
        },
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Rounds:
    def __init__(self, process):
        self.process, self.pid = process, process.pid
        self._await_round()

    def _await_round(self):
        assert self.process.stdout.readline() == "round\n", self.process.stderr.read()

    def order(self, letter):
        self.process.stdin.write(letter)
        self.process.stdin.flush()

    def do(self, count):
        for _ in range(count):
            self.order(".")
            self._await_round()

    def finish(self, status=0):
        """Gives what it said on standard error."""
        _, said = self.process.communicate(timeout=PATIENCE_SECONDS)
        assert self.process.returncode == status, said
        return said


@contextlib.contextmanager
def in_rounds(*words, **options):
    with started(*words, **options) as process:
        yield Rounds(process)


@contextlib.contextmanager
def attached(pid, trace, *flags, ending=signal.SIGINT, **options):
    """Records while the block runs. With no `ending`, the recording must end by itself."""
    with started(OFFTRACE, "attach", pid, "-o", trace, *flags, **options) as recorder:
        line = recorder.stderr.readline()
        assert "attached to process" in line, line + recorder.stderr.read()
        yield recorder
        if ending:
            recorder.send_signal(ending)
        recorder.said = recorder.communicate(timeout=PATIENCE_SECONDS)[1]
        assert recorder.returncode == 0, recorder.said
