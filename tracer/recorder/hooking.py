"""Runs the injector, and tells a program's environment how to reach it."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from offtrace.tracer import agent
from offtrace.tracer.recorder.service import listen

GATE_VARIABLE = "OFFTRACE_GATE"
_EXIT_PATIENCE_SECONDS = 10
_ENVIRONMENT = {
    # Frida looks for phones: it would ask an adb server, and leave a daemon and its files behind.
    "TMPDIR": os.devnull,
    "ADB_SERVER_SOCKET": f"localfilesystem:{os.devnull}",
    # It lays its agent out in 37 MB of fresh memory for each process, which huge pages speed up.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


class Injector:
    def __init__(self, recorder_name: str, *, apart: bool = False) -> None:
        """`apart` takes it out of our process group, and so out of reach of a SIGKILL to that."""
        listener, self._name = listen()
        script = Path(__file__).with_name("injector.py")
        files = (agent.BUILT / agent.HOOKS_SCRIPT, agent.BUILT / agent.AGENT_LIBRARY)
        arguments = (str(listener.fileno()), *map(os.path.realpath, files), recorder_name)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `stop`
        # It inherits the mask, and so survives whatever is sent to the job as a whole.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGCHLD})
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, *arguments],
                env={**os.environ, **_ENVIRONMENT},
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[listener.fileno()],
                start_new_session=apart,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            listener.close()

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
        gated[GATE_VARIABLE] = f"{os.getpid()}:{self._name}"
        return gated

    def _ask(self, request: bytes) -> bytes:
        with socket.socket(socket.AF_UNIX) as channel:
            try:
                channel.connect(f"\0{self._name}")
                channel.sendall(request)
                return channel.recv(4096)
            except OSError:
                return b""

    def also_received(self, number: int) -> bool:
        """Whether a signal that we got reached the injector too, and so the whole group."""
        return self._ask(b"S" + bytes([number])) == b"1"

    def hook(self, pid: int) -> str:
        """Hooks a process that is running, and ends. Returns the cause if that failed."""
        answer = self._ask(b"A%d" % pid)
        failures = self.stop()
        if answer:
            return answer[1:].decode(errors="replace")
        return failures[0] if failures else "the process that places the hooks did not answer"

    def stop(self) -> list[str]:
        """Ends the injector, and says what it failed to do."""
        if self._output.closed:
            return []
        try:
            self._process.communicate(timeout=_EXIT_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._output:
            self._output.seek(0)
            lines = self._output.read().decode(errors="replace").splitlines()
        failures = [
            "process {pid} could not be hooked, so its calls are missing: {error}".format(
                **json.loads(line)
            )
            for line in lines
            if line.startswith('{"pid"')
        ]
        if self._process.returncode:
            cause = lines[-1] if lines else f"status {self._process.returncode}"
            failures.append(f"the process that places the hooks ended early ({cause})")
        return failures
