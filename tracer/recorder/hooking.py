"""Runs the injector, and tells a program's environment how to reach it."""

import atexit
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from offtrace.tracer import agent
from offtrace.tracer.recorder.descendants import GATE_VARIABLE
from offtrace.tracer.recorder.listening import listen

_EXIT_SECONDS = 10
_SIGNAL_SECONDS = 2
_ENVIRONMENT = {
    # Frida would look for Android devices through adb, and leave a daemon and files behind.
    "TMPDIR": os.devnull,
    "ADB_SERVER_SOCKET": f"localfilesystem:{os.devnull}",
    # Frida builds its agent in 37 MB of new memory for each process; huge pages speed that up.
    # An arena for each of its threads would not fit under a job's `ulimit -v`.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.arena_max=1",
}


class Injector:
    """It loads Frida at once, and takes requests after `begin`."""

    def __init__(self, *, apart: bool = False) -> None:
        """With `apart`, it gets its own process group, so a SIGKILL to ours does not reach it."""
        listener, self._name = listen()
        self.gate = f"{os.getpid()}:{self._name}:{os.urandom(8).hex()}"  # only the name is public
        script = Path(__file__).with_name("injector.py")
        names = (agent.INJECTOR_LIBRARY, agent.HOOKS_SCRIPT, agent.AGENT_LIBRARY)
        files = (os.path.realpath(agent.BUILT / name) for name in names)
        # It inherits the signal mask, so it survives signals sent to the whole job.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGCHLD})
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, str(listener.fileno()), *files],
                env={**os.environ, **_ENVIRONMENT, GATE_VARIABLE: self.gate},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[listener.fileno()],
                start_new_session=apart,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            listener.close()
        self._failures: list[str] = []
        self._last_line = ""

    def begin(self, recorder_name: str, report_gap: Callable[[str], None]) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `stop` says why
            os.write(self._process.stdin.fileno(), f"{recorder_name}\n".encode())
        self._reader = threading.Thread(target=self._read, args=(report_gap,), daemon=True)
        self._reader.start()

    def discard(self) -> None:
        """For one that has not begun."""
        with self._process:
            self._process.kill()

    def _read(self, report_gap: Callable[[str], None]) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if line.startswith((b'["gap"', b'["failure"')):
                    kind, text = json.loads(line)
                    (report_gap if kind == "gap" else self._failures.append)(text)
                else:
                    self._last_line = line.decode(errors="replace").strip()
        self._process.wait()

    def gate_environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        gated = dict(environment)

        def put_first(variable: str, value: object) -> None:
            gated[variable] = ":".join(filter(None, [str(value), gated.get(variable)]))

        if " " in str(agent.BUILT):  # LD_PRELOAD cannot quote a space
            put_first("LD_LIBRARY_PATH", agent.BUILT)
            put_first("LD_PRELOAD", agent.GATE_LIBRARY)
        else:
            put_first("LD_PRELOAD", agent.BUILT / agent.GATE_LIBRARY)
        put_first("ASAN_OPTIONS", "verify_asan_link_order=0")
        gated[GATE_VARIABLE] = self.gate
        return gated

    def _ask(self, request: bytes, seconds: float) -> bytes:
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(seconds)
            try:
                channel.connect(f"\0{self._name}")
                channel.sendall(request)
                return channel.recv(4096)
            except OSError:
                return b""

    def also_received(self, number: int) -> bool:
        """Whether a signal that we got reached the injector too, and so the whole group."""
        return self._ask(b"S%d" % number, _SIGNAL_SECONDS) == b"1"

    def hook(self, pid: int) -> str:
        """Hooks a process that is running, and ends. Returns the cause if that failed."""
        from offtrace.tracer.agent.layout import STALL_SECONDS  # late, to start `record` sooner

        answer = self._ask(b"A%d" % pid, STALL_SECONDS)
        failures = self.stop()
        if answer:
            return answer[1:].decode(errors="replace")
        return failures[0] if failures else f"it did not load the hooks in {STALL_SECONDS} s"

    def stop(self) -> list[str]:
        """Ends the injector, and returns its failures. One that is still hooking a slow process is
        left to finish, since that process would not survive otherwise."""
        assert self._process.stdin
        if not self._process.stdin.closed:
            self._process.stdin.close()
            self._reader.join(_EXIT_SECONDS)
        if not self._process.returncode:
            return self._failures
        cause = self._last_line or f"status {self._process.returncode}"
        return [*self._failures, f"the process that places the hooks ended early ({cause})"]


_early: list[Injector] = []


def start_injector_early() -> None:
    """The next `take_injector` gives this one. It also reports a failure to start."""
    with contextlib.suppress(OSError):
        _early.append(Injector())


def take_injector() -> Injector:
    return _early.pop() if _early else Injector()


@atexit.register
def discard_early_injector() -> None:
    if _early:
        _early.pop().discard()
