"""Ends Frida's threads once the hooks are in.

Nothing needs them: the script runs in the thread that loads a library. Left alone, they would make
`unshare` and `setns` fail, and wake on timers and take Frida's locks, so that a child forked at
such a moment would hang in its first dlopen. Each is ended where it sleeps with no lock held.
"""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Container
from typing import Any

from offtrace.tracer.agent.arch import cpu
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.ptrace import Stopped, mask_of

_PAUSE_SECONDS = 0.0005
_PAUSES_FOR_IDLE_THREADS, _MOST_PAUSES = 2_000, 200_000
_ALL_SIGNALS = mask_of(range(1, 65))
_COMPARED_SIGNALS = mask_of({*range(1, 32)} - {signal.SIGTRAP})
_ALWAYS_OPEN = mask_of([signal.SIGKILL, signal.SIGSTOP])
_FRIDAS_OPEN = mask_of([signal.SIGSEGV, signal.SIGSTKFLT])  # see agent/core/last_thread.h
_SET_ID_SIGNAL = 33  # glibc's own: setuid waits until every thread has taken it

_HANG_UP = """
const place = Module.getGlobalExportByName("shutdown"), SHUT_RD = 0;
const shutdown = new NativeFunction(place, "int", ["int", "int"]);
recv(sockets => sockets.payload.forEach(socket => shutdown(socket, SHUT_RD)));
"""


def sockets_of(pid: int) -> dict[int, str]:
    """Each socket's unique name, by descriptor."""
    links = {}
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            links[int(descriptor)] = os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return {descriptor: link for descriptor, link in links.items() if link.startswith("socket:")}


def hang_up(pid: int, known: Container[int], session: Any, sockets: dict[int, str]) -> None:
    """Has Frida's agent end its connections, which it keeps after a detach, and say that it stays.

    If they ended later, by exec or closefrom, Frida would break into the process to free what it
    takes for a dead agent. If a child kept them open, what an exec starts could not be hooked.
    """
    script = session.create_script(_HANG_UP)
    script.load()
    # A message needs no reply. With one on its way, the agent may lose count and wait for it.
    script.post({"payload": [*sockets]})
    _wait_until(pid, known, lambda: not sockets.items() & sockets_of(pid).items())


def _unblocked(tid: int) -> int:
    return ~int(procfs.status(tid)["SigBlk"], 16) & ~_ALWAYS_OPEN & _ALL_SIGNALS


def has_fridas_mask(tid: int) -> bool:
    return _unblocked(tid) & _COMPARED_SIGNALS == _FRIDAS_OPEN


def is_at_work(pid: int, known: Container[int]) -> bool:
    """Whether one of Frida's threads is awake, even if it gets no CPU time."""
    for tid in procfs.threads(pid):
        with contextlib.suppress(OSError):  # it has ended
            if (tid in known or has_fridas_mask(tid)) and procfs.status(tid)["State"][0] in "RDT":
                return True
    return False


def end_threads(pid: int, earlier: set[int], known: Container[int], ending: int) -> None:
    """Sends them to the address `ending`. `earlier` are the threads from before Frida came, and
    `known` those that it has named as its own. Its later ones are told by their signal mask."""
    sent: set[int] = set()

    def is_idle(tid: int, is_last_pass: bool) -> bool:
        if not _unblocked(tid):  # glibc is still creating this thread, or one from it
            return False
        if tid not in known and not has_fridas_mask(tid):
            return True
        thread = Stopped(tid)
        try:
            thread.mask &= ~mask_of([_SET_ID_SIGNAL])
            if thread.awaits_event or (is_last_pass and thread.awaits_work):
                thread.divert(ending)
                sent.add(tid)
                return is_last_pass  # else it may have woken a thread that was already checked
            return thread.awaits_work
        finally:
            thread.release()

    def are_idle(is_last_pass: bool) -> bool:
        threads = procfs.threads(pid) - earlier
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):  # it ends
            verdicts = [is_idle(tid, is_last_pass) for tid in threads - sent]
            return all(verdicts) and procfs.threads(pid) - earlier <= threads
        return False

    def has_left(tid: int) -> bool:
        with contextlib.suppress(OSError):  # under a sanitizer, it pauses instead of ending
            return procfs.read(tid, "syscall").startswith(f"{cpu.SYS_PAUSE} ")
        return True

    # A futex wait may be for a lock as long as another of Frida's threads is running.
    _wait_until(pid, known, lambda: are_idle(False) and are_idle(True))
    _wait_until(pid, known, lambda: all(map(has_left, sent)))


def _wait_until(pid: int, known: Container[int], condition: Callable[[], bool]) -> None:
    """Giving up is not a failure, since the hooks work either way."""
    for pauses in range(1, _MOST_PAUSES):
        if condition() or (pauses % _PAUSES_FOR_IDLE_THREADS == 0 and not is_at_work(pid, known)):
            return
        time.sleep(_PAUSE_SECONDS)
