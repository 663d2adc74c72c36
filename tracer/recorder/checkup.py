"""The checks of `doctor`."""

import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from offtrace.tracer.agent.arch import cpu
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.recorder import preflight
from offtrace.tracer.recorder.attach import attach
from offtrace.tracer.recorder.launch import record


class Result(NamedTuple):
    verdict: Literal["ok", "note", "problem"]  # a note is a limitation with a workaround
    subject: str
    text: str


def check_up(pid: int | None) -> Iterator[Result]:
    if (sys.platform, platform.machine()) != ("linux", cpu.MACHINE):
        yield Result("problem", "system", "recording needs Linux on x86-64; record there")
        return
    yield _tried("record", _try_record)
    if refusal := preflight.yama_refusal():
        yield Result("note", "attach", refusal)
    else:
        yield _tried("attach", _try_attach)
    if pid:
        yield _tried("process", lambda: _try_process(pid))


def _tried(subject: str, trial: Callable[[], str]) -> Result:
    try:
        return Result("ok", subject, trial())
    except OfftraceError as error:
        return Result("problem", subject, str(error))


def _try_record() -> str:
    if failures := record(["/bin/sh", "-c", ":"], os.devnull).failures:
        raise OfftraceError(failures[0])
    return "a program can be started with the hooks"


def _try_attach() -> str:
    with subprocess.Popen(["/bin/sh", "-c", "read line"], stdin=subprocess.PIPE) as shell:
        attach(shell.pid, os.devnull, duration=0)
    return "a running process can be given the hooks"


def _try_process(pid: int) -> str:
    if mailbox := preflight.reach(pid):
        mailbox.close()
    return f"process {pid} can be attached to" + ", and has the hooks already" * bool(mailbox)
