"""Makes it safe to bring Frida into a process that is running, and to patch its code."""

import contextlib
import re
import signal
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from pathlib import PurePath

from offtrace.tracer.agent.arch import cpu
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.park_frida import has_fridas_mask, is_at_work
from offtrace.tracer.recorder.ptrace import Stopped

_C_LIBRARY = re.compile(r"lib(c|pthread)(\.so|-\d)")
_DYNAMIC_LINKER = re.compile(r"ld-(linux|\d)")
_ALLOCATOR = re.compile(r"lib\w*malloc")
# A thread that is never seen outside the C library is in a long copy, which holds no lock.
_AVOID_LIBC_SECONDS = 0.5
_TIMEOUT_SECONDS = 20
_IDLE_STOP_SECONDS, _LONGEST_STOP_SECONDS = 2, 120
_ENDING = (FileNotFoundError, ProcessLookupError, PermissionError)  # raised when a thread exits
# Frida's calls end in a fault, and the kernel drops the handler of one that is blocked.
# SIGSTKFLT marks Frida's threads: see agent/core/last_thread.h.
_UNBLOCKED = (signal.SIGSEGV, signal.SIGTRAP, signal.SIGSTKFLT)


def _mappings_of(pid: int, permissions: str, *names: re.Pattern[str]) -> list[range]:
    return [
        mapping.addresses
        for mapping in procfs.mappings(pid)
        if mapping.permissions.startswith(permissions)
        and any(name.match(PurePath(mapping.path).name) for name in names)
    ]


def _holds_linker_lock(pid: int) -> bool:
    """Looks in the dynamic linker's data for a recursive mutex that the main thread owns."""
    owner = re.escape(struct.pack("i", pid))
    locked = re.compile(b"[\1\2]\0\0\0.\0\0\0" + owner + b"....\1\0", re.DOTALL)
    data = _mappings_of(pid, "rw", _DYNAMIC_LINKER)
    return any(locked.search(procfs.memory(pid, addresses)) for addresses in data)


def _stop_without_locks(pid: int) -> Stopped:
    started = time.monotonic()
    while (waited := time.monotonic() - started) < _TIMEOUT_SECONDS:
        thread = Stopped(pid)
        names = [_DYNAMIC_LINKER, _ALLOCATOR, *[_C_LIBRARY] * (waited < _AVOID_LIBC_SECONDS)]
        pc = thread.pc
        may_hold_lock = any(pc in code for code in _mappings_of(pid, "r-x", *names))
        is_waiting = thread.is_waiting and bool(_mappings_of(pid, "r-x", _C_LIBRARY))
        if (is_waiting or not may_hold_lock) and not _holds_linker_lock(pid):
            return thread
        thread.release()
        time.sleep(0.001)
    raise TimeoutError("its main thread stays inside the dynamic linker")


@contextlib.contextmanager
def main_thread_lent(pid: int) -> Iterator[Callable[[], Stopped]]:
    """Frida starts its thread from the main one, wherever that is, and saves only the general
    registers. So it gets a main thread that holds no lock of the C library's, and sleeps.

    It yields a function that takes the thread back early, still stopped, to release later.
    """
    thread = _stop_without_locks(pid)
    try:
        context = thread.save()
        code = _mappings_of(pid, "r-x", _DYNAMIC_LINKER)[0]
        offset = procfs.memory(pid, code).index(cpu.SYSTEM_CALL)
        thread.put_to_sleep(code.start + offset, _UNBLOCKED)
    finally:
        thread.release()
    is_lent = True

    def take_back() -> Stopped:
        nonlocal is_lent
        thread, is_lent = _stop_once_free(pid), False
        thread.restore(context)
        return thread

    try:
        yield take_back
    finally:
        if is_lent:
            take_back().release()


def _stop_once_free(pid: int) -> Stopped:
    """Waits first, since after a failure Frida may hold the thread for a while."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while procfs.status(pid)["TracerPid"] != "0" and time.monotonic() < deadline:
        time.sleep(0.001)
    return Stopped(pid)


def run_while_stopped(
    work: Callable[[], None], main: Stopped, functions: Iterable[int], fridas_threads: list[int]
) -> None:
    with futures.ThreadPoolExecutor(1) as pool:
        with _threads_clear_of(main, functions, fridas_threads):
            working = pool.submit(work)
            for _ in range(_LONGEST_STOP_SECONDS // _IDLE_STOP_SECONDS):
                futures.wait([working], _IDLE_STOP_SECONDS)
                # If Frida sleeps, it needs a stopped thread's lock.
                if working.done() or not is_at_work(main.tid, fridas_threads):
                    break
        working.result()


@contextlib.contextmanager
def _threads_clear_of(
    main: Stopped, functions: Iterable[int], fridas_threads: Iterable[int]
) -> Iterator[None]:
    """Holds the program's threads, none of them inside the first bytes of these functions."""
    patched = {start + offset for start in functions for offset in range(1, cpu.PATCHED_BYTES)}
    seen, stopped = {main.tid, *fridas_threads}, [main]

    def step_clear(thread: Stopped) -> None:
        while thread.pc in patched:
            thread.step()

    try:
        step_clear(main)
        while new := procfs.threads(main.tid) - seen:
            seen |= new
            for tid in new:
                with contextlib.suppress(*_ENDING):
                    if has_fridas_mask(tid):  # it has started since they were listed
                        continue
                    stopped.append(thread := Stopped(tid))
                    step_clear(thread)
        yield
    finally:
        for thread in stopped:
            with contextlib.suppress(ProcessLookupError):
                thread.release()
