"""Watches the program's descendants for those whose calls the trace will lack.

The gate reports the cases that it can detect. This finds the rest: a process started by a static
program or a bare system call, one that cannot reach our sockets, and one that outlives the program.
"""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator

from offtrace.tracer import agent
from offtrace.tracer.recorder import procfs

GATE_VARIABLE = "OFFTRACE_GATE"
_LEAST_PAUSE_SECONDS = 0.05
_PAUSE_TO_WORK = 20  # a large job is looked at less often


def belongs_to_job(pid: int, root: int, gate: str | None) -> bool:
    """`gate` is the job's GATE_VARIABLE, which identifies an orphan too."""
    with contextlib.suppress(OSError):
        if procfs.descends_from(pid, root):
            return True
        return bool(gate) and procfs.environment(pid).get(GATE_VARIABLE) == gate
    return False


class Descendants:
    """Watches the descendants that start after this object is created."""

    def __init__(self, gate: str | None, report: Callable[[str], object]) -> None:
        self._gate, self._report = gate, report
        self._is_ours = dict.fromkeys(procfs.processes(), False)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def watch(self, root: int) -> None:
        self._root = root
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def running(self) -> list[int]:
        known = self._is_ours
        self._is_ours = known = {
            pid: known[pid] if pid in known else belongs_to_job(pid, self._root, self._gate)
            for pid in procfs.processes()
        }
        return [pid for pid, is_ours in known.items() if is_ours and procfs.is_running(pid)]

    def _watch(self) -> None:
        pause = _LEAST_PAUSE_SECONDS
        while not self._stopping.wait(pause):
            started = time.thread_time()
            for text in self._escapes():
                self._report(text)
            pause = min(
                1, max(_LEAST_PAUSE_SECONDS, _PAUSE_TO_WORK * (time.thread_time() - started))
            )

    def _escapes(self) -> Iterator[str]:
        for pid in self.running():
            with contextlib.suppress(OSError):  # it has ended, or is another user's
                if not self._why_ungated(pid):
                    continue
                name, libraries = procfs.name(pid), _unhooked_libraries(pid)
                # Asked again, since a process in the middle of an exec has no environment.
                if (why := self._why_ungated(pid)) and any(map(_is_traced_library, libraries)):
                    yield f"the calls of {name} are missing: {why}"

    def _why_ungated(self, pid: int) -> str:
        if not self._gate:
            return "`attach` does not follow exec; attach to it too, or use `offtrace record`"
        if os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"):
            return "it runs in another network namespace; run offtrace inside that one"
        environment = procfs.environment(pid)
        if GATE_VARIABLE in environment and agent.GATE_LIBRARY in environment.get("LD_PRELOAD", ""):
            return ""
        return f"its parent cleared LD_PRELOAD or {GATE_VARIABLE}; have it pass them on"


def has_traced_library(pid: int) -> bool:
    """The program's own file does not count: it has the names of the functions that it imports."""
    paths = {mapping.path for mapping in procfs.mappings(pid) if "x" in mapping.permissions}
    paths -= {os.readlink(f"/proc/{pid}/exe")}
    return any(_is_traced_library(path) for path in paths if str(agent.BUILT) not in path)


def _unhooked_libraries(pid: int) -> set[str]:
    """The libraries that it has loaded, unless the agent is among them."""
    paths = {mapping.path for mapping in procfs.mappings(pid) if "x" in mapping.permissions}
    if any(agent.AGENT_LIBRARY in path for path in paths):
        return set()
    return paths - {os.readlink(f"/proc/{pid}/exe")}


@functools.cache
def _is_traced_library(path: str) -> bool:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    from offtrace.tracer.api.registry import APIS

    markers = [f"{names[0]}\0".encode() for api in APIS for names in api.libraries]
    with contextlib.suppress(OSError, ELFError), open(path, "rb") as file:
        section = ELFFile(file).get_section_by_name(".dynstr")
        names = section.data() if section else b""
        return any(marker in names for marker in markers)
    return False
