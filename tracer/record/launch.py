"""Runs a program as an ordinary child, and records it until it ends."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from offtrace.tracer.errors import RecordError
from offtrace.tracer.record.hooking import Injector
from offtrace.tracer.record.meta import describe_run
from offtrace.tracer.record.output import Output
from offtrace.tracer.record.service import Service
from offtrace.tracer.record.shared_memory import SharedMemory
from offtrace.tracer.trace.warnings import warnings_of

if TYPE_CHECKING:
    from offtrace.tracer.trace.writer import Writer

_FORWARDED = (
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2,
    signal.SIGALRM,
)  # fmt: skip


@dataclass(frozen=True)
class Recording:
    """What became of a recorded run."""

    path: Path
    exit_status: int  # the program's, or 128 plus the number of the signal that killed it
    calls: int
    launches: int
    size: int
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # offtrace's own, while the program ran


def record(
    command: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    calls_only: bool = False,
    timing: bool = False,
    env: Mapping[str, str] | None = None,
    forward_signals: bool = False,
) -> Recording:
    """Records `command` and its children into `output`, which may hold {pid}, {host} and {rank}.

    Raises RecordError if the program was not started. `forward_signals` passes on those that are
    sent to this process alone; it works in the main thread only.
    """
    arguments = [os.fspath(word) for word in command]
    environment = os.environ if env is None else env
    with contextlib.ExitStack() as stack:
        destination = stack.enter_context(contextlib.closing(Output(os.fspath(output))))
        memory = stack.enter_context(contextlib.closing(_share_memory(calls_only=calls_only)))
        memory.session.timing = timing
        service = Service(memory.descriptor)
        stack.callback(service.stop)
        injector = Injector(service.name)
        stack.callback(injector.stop)

        # NumPy loads while the injector loads Frida.
        from offtrace.tracer.trace.writer import Writer

        meta = describe_run(
            arguments, environment, calls_only=calls_only, wall_origin_ns=memory.wall_origin_ns
        )
        meta["timing"] = timing
        try:
            writer = stack.enter_context(contextlib.closing(Writer(destination.descriptor, meta)))
        except OSError as error:
            raise destination.failure(error) from None
        memory.activate()
        stack.callback(memory.deactivate)
        program = _start(arguments, injector.gate_environment(environment))
        if forward_signals:
            stack.enter_context(_forwarding_signals(program, injector))
        failures = _follow(program, memory, writer, destination, injector)
        return Recording(
            path=destination.path,
            exit_status=_exit_status(program),
            calls=writer.index.calls,
            launches=writer.index.launches,
            size=writer.size,
            warnings=[text for text in warnings_of(writer.index.facts) if text not in failures],
            failures=failures,
        )


def _share_memory(*, calls_only: bool) -> SharedMemory:
    try:
        return SharedMemory(calls_only=calls_only)
    except OSError as error:
        raise RecordError(
            f"cannot set up shared memory: {error.strerror}; raise `ulimit -f` and `ulimit -v`"
        ) from None


def _start(arguments: list[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    name = arguments[0]
    try:
        return subprocess.Popen(arguments, env=environment, close_fds=False)
    except FileNotFoundError:
        remedy = (
            f"write ./{name} to run the file here" if Path(name).is_file() else "check its name"
        )
        if "/" in name and Path(name).is_file():
            raise RecordError(
                f"cannot run {name}: its interpreter is missing; check its first line", 126
            ) from None
        raise RecordError(f"{name}: program not found; {remedy}", 127) from None
    except OSError as error:
        raise RecordError(
            f"cannot run {name}: {error.strerror}; name an executable program", 126
        ) from None


def _exit_status(program: subprocess.Popen[bytes]) -> int:
    return program.returncode if program.returncode >= 0 else 128 - program.returncode


@contextlib.contextmanager
def _forwarding_signals(program: subprocess.Popen[bytes], injector: Injector) -> Iterator[None]:
    def forward(number: int, _frame: object) -> None:
        # Ctrl-C has reached the program already, and a second one often means "quit at once".
        if not injector.also_received(number):
            program.send_signal(number)

    heeded = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, forward) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _follow(
    program: subprocess.Popen[bytes],
    memory: SharedMemory,
    writer: "Writer",
    destination: Output,
    injector: Injector,
) -> list[str]:
    """Drains until the program has ended, and finishes the file. Returns our own failures."""
    from offtrace.tracer.record.drain import Drain

    def await_program() -> None:
        program.wait()
        memory.ring_doorbell()

    threading.Thread(target=await_program, daemon=True).start()
    drain = Drain(memory, writer)
    try:
        destination.publish(program.pid)
        drain.run(finished=lambda: program.returncode is not None)
        failures = injector.stop()
        gaps = failures + [
            f"process {pid} outlived the program, and its later calls are missing"
            for pid in sorted(drain.running_pids())
        ]
        if lost := memory.session.lost_calls:
            gaps.append(f"{lost} calls are missing: too many threads made calls at once")
        for text in gaps:
            writer.index.add_fact({"fact": "gap", "text": text})
        if program.returncode < 0:
            writer.finish("signal", _exit_status(program), -program.returncode)
        else:
            writer.finish("exit", program.returncode)
    except OSError as error:
        memory.deactivate()
        program.wait()
        return [f"the trace is truncated: {destination.failure(error)}"]
    return failures
