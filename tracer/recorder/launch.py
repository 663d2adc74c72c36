"""Runs a program as an ordinary child, and records it until it ends."""

import contextlib
import functools
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Unpack

from offtrace.tracer.errors import RecordError
from offtrace.tracer.recorder.descendants import Descendants
from offtrace.tracer.recorder.hooking import Injector, discard_early_injector, take_injector
from offtrace.tracer.recorder.listening import listen
from offtrace.tracer.recorder.options import Options
from offtrace.tracer.recorder.service import Service
from offtrace.tracer.recorder.signals import handling
from offtrace.tracer.recorder.task_tool import with_task_tool

if TYPE_CHECKING:
    from offtrace.tracer.recorder.recording import Recording

_FORWARDED = (
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2,
    signal.SIGALRM,
)  # fmt: skip


def record(
    command: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str] | None = None,
    *,
    idle: bool = False,
    kernel_cache: bool = True,
    env: Mapping[str, str] | None = None,
    started: Callable[[int], None] | None = None,
    on_gap: Callable[[str], None] | None = None,
    finished: Callable[["Recording"], None] | None = None,
    forward_signals: bool = False,
    hang_seconds: float | None = None,
    **options: Unpack[Options],
) -> "Recording":
    """Records `command` and its children into `output`, which may hold {pid}, {host} and {rank}.

    The default is PROGRAM.offtrace, and an older trace of that name is kept, as .old.
    Raises RecordError if the program was not started. With `idle` and no window, it only prepares
    the program for `attach`. `started` is given the program's pid. `on_gap` is told at once,
    from another thread, of a process that cannot be recorded. `finished` is called if the trace
    is complete while the program runs on. `forward_signals` passes on those that are sent to this
    process alone; it works in the main thread only. A process that waits for its device for
    `hang_seconds`, while no call is made, is killed. Without `kernel_cache`, frameworks' caches
    of binaries are turned off.
    """
    arguments = [os.fspath(word) for word in command]
    environment = os.environ if env is None else env
    if not kernel_cache:
        from offtrace.tracer.api.opencl.kernel_caches import without_kernel_caches

        environment = without_kernel_caches(environment)
    if idle and options.get("last"):
        raise RecordError("--idle records nothing, and --last the recent past; drop one")
    with contextlib.ExitStack() as stack:

        def report_gap(text: str) -> None:
            if recorder.add_gap(text) and on_gap:
                on_gap(text)

        listener, name = listen()
        stack.enter_context(listener)
        injector = take_injector()
        injector.begin(name, report_gap)
        stack.callback(injector.stop)
        # The program waits for the injector, which loads Frida while these are imported.
        from offtrace.tracer.recorder.meta import describe_run
        from offtrace.tracer.recorder.output import Output
        from offtrace.tracer.recorder.recording import Recorder
        from offtrace.tracer.recorder.shared_memory import SharedMemory

        destination = Output(output, arguments, environment, force=options.get("force", False))
        stack.callback(destination.close)
        memory = SharedMemory(options, mid_run=False)
        stack.callback(memory.close)
        stack.callback(Service(listener, memory.descriptor).stop)
        meta = describe_run(arguments, environment, os.getcwd(), memory)
        recorder = Recorder(destination, memory, meta, options)
        stack.callback(recorder.close)
        if not idle or memory.session.mid_run:
            memory.start_recording()

        forwarder = _Forwarder(injector)
        stack.enter_context(handling(_FORWARDED if forward_signals else (), forwarder.forward))
        descendants = Descendants(injector.gate, report_gap)
        stack.callback(descendants.stop)
        if options.get("sanitize"):
            environment = with_task_tool(environment)
        program = _start(arguments, injector.gate_environment(environment))
        forwarder.begin(program)
        descendants.watch(program.pid)
        recorder.publish(program.pid, environment)
        if started:
            started(program.pid)

        def await_program() -> None:
            program.wait()
            memory.ring_doorbell()

        waiter = threading.Thread(target=await_program, daemon=True)
        waiter.start()

        def has_ended() -> bool:
            return program.returncode is not None

        def is_terminated() -> bool:
            """SIGKILL may follow, and the program's clean-up would move the window."""
            return bool(memory.last) and signal.SIGTERM in forwarder.seen

        from offtrace.tracer.recorder.hang_watch import HangWatch

        hang_watch = HangWatch(destination, hang_seconds, program.kill)

        def is_over() -> bool:
            hang_watch.check()
            return has_ended() or is_terminated()

        recorder.follow(is_over)
        if is_terminated():
            recorder.stop("signal", "the job got SIGTERM")
            recorder.await_last_launch(has_ended)
        if not has_ended():
            recorder.detach()
            if finished and not has_ended():
                finished(recorder.recording())
        waiter.join()
        recorder.await_children(descendants.running)
        descendants.stop()
        failures = injector.stop()
        recorder.end(program.returncode, failures)
        recording = recorder.recording(program.returncode, failures)
        recording.warnings.extend(hang_watch.warnings)
        return recording


class _Forwarder:
    """Forwards signals to the program. It is installed first, so that none is lost."""

    def __init__(self, injector: Injector) -> None:
        self._injector = injector
        self._program: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        self.seen: set[int] = set()

    def begin(self, program: subprocess.Popen[bytes]) -> None:
        self._program = program
        for number in self._early:
            program.send_signal(number)
            self._injector.also_received(number)  # or it would answer for the next one

    def forward(self, number: int) -> None:
        self.seen.add(number)
        if not self._program:
            self._early.append(number)
        # Ctrl-C has reached the program already, and a second one often means "quit at once".
        elif not self._injector.also_received(number):
            self._program.send_signal(number)


def run_unrecorded(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Replaces this process with the program."""
    discard_early_injector()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise _start_failure(command[0], error) from None


def _start(arguments: list[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    ignore_children = None
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # the exit status would be lost
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        ignore_children = functools.partial(signal.signal, signal.SIGCHLD, signal.SIG_IGN)
    try:
        return subprocess.Popen(
            arguments, env=environment, close_fds=False, preexec_fn=ignore_children
        )
    except OSError as error:
        raise _start_failure(arguments[0], error) from None


def _start_failure(name: str, error: OSError) -> RecordError:
    if not isinstance(error, FileNotFoundError):
        return RecordError(f"cannot run {name}: {error.strerror}; name an executable program", 126)
    if not Path(name).is_file():
        return RecordError(f"{name}: program not found; check its name", 127)
    if "/" not in name:
        return RecordError(f"{name}: program not found; write ./{name} to run the file here", 127)
    return RecordError(f"cannot run {name}: its interpreter is missing; check its first line", 126)
