"""Runs the reproducers of reduced traces."""

import os

from offtrace.replay import repro
from offtrace.tracer import Trace
from support.commands import OFFTRACE, run

FIXED = {"POCL_EXTRA_BUILD_FLAGS": "-DFIXED"}


def built_reproducer(trace, folder):
    assert repro(trace, folder).skipped == []
    return _built(folder)


def _built(folder):
    done = run("make", "-B", "-C", folder, "CFLAGS=-Wall -Werror")
    assert done.returncode == 0, done.stderr
    return folder


def verdict_of(folder, env=None, *, rebuilt=False):
    """The last line that the reproducer prints, which must agree with its exit code."""
    folder = _built(folder) if rebuilt else folder
    done = run("./repro", cwd=folder, env={"OFFTRACE": os.fspath(OFFTRACE), **(env or {})})
    line = done.stdout.splitlines()[-1]
    assert done.returncode == {"PASS": 0, "FAIL": 1, "INCOMPLETE": 3}[line.split(":")[0]], done
    return line


def kernels_launched(path):
    with Trace(path) as trace:
        return [call.kernel for call in trace.calls() if call.launch is not None]
