"""Records a process that is running already, and leaves it running."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable
from typing import Unpack

from offtrace.tracer.errors import OfftraceError, RecordError
from offtrace.tracer.recorder import preflight, procfs
from offtrace.tracer.recorder.descendants import GATE_VARIABLE, Descendants
from offtrace.tracer.recorder.hooking import Injector
from offtrace.tracer.recorder.job_processes import refuse_launcher
from offtrace.tracer.recorder.listening import listen
from offtrace.tracer.recorder.meta import describe_run
from offtrace.tracer.recorder.options import Options
from offtrace.tracer.recorder.output import Output
from offtrace.tracer.recorder.recording import Recorder, Recording
from offtrace.tracer.recorder.service import Service
from offtrace.tracer.recorder.shared_memory import SharedMemory
from offtrace.tracer.recorder.signals import handling
from offtrace.tracer.recorder.target import Target

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# New hooks only track state at first, so that a half-prepared launch can finish.
_SETTLING_SECONDS = 0.05


def attach(
    pid: int,
    output: str | os.PathLike[str] | None = None,
    *,
    duration: float | None = None,
    progress: Callable[[Recording], None] | None = None,
    end_on_signals: bool = False,
    **options: Unpack[Options],
) -> Recording:
    """Records process `pid` until it ends, or for `duration` seconds.

    Raises OfftraceError if it cannot be attached to. `progress` is called a few times a second.
    With `end_on_signals`, which works in the main thread only, Ctrl-C ends the recording.
    """
    signals: list[int] = []
    with contextlib.ExitStack() as stack:
        if end_on_signals:
            # A script's `offtrace attach PID &` inherits an ignored SIGINT, but must stop on it.
            stack.enter_context(handling(ENDING_SIGNALS, signals.append, always=[signal.SIGINT]))
        try:
            target, recorder, environment, gate = _connect(stack, pid, output, options)
        except RecordError as error:
            raise OfftraceError(str(error)) from None
        except (FileNotFoundError, ProcessLookupError):
            raise OfftraceError(f"process {pid} ended during the attach; start it again") from None
        descendants = Descendants(gate, recorder.add_gap)
        stack.callback(descendants.stop)
        descendants.watch(pid)
        recorder.publish(pid, environment)
        deadline = time.monotonic() + (math.inf if duration is None else duration)

        def is_lost() -> bool:
            return target.was_replaced and not gate

        def is_over() -> bool:
            if progress:
                progress(recorder.recording())
            return target.has_ended() or is_lost() or bool(signals) or time.monotonic() > deadline

        recorder.follow(is_over)
        if not target.has_ended():
            recorder.await_last_launch(target.has_ended)
        if target.has_ended():
            recorder.await_children(descendants.running)
            recorder.end(target.exit_code())
            return recorder.recording(target.exit_code())
        lost = f"process {pid} has become another program by exec; attach to it again"
        recorder.detach([lost] if is_lost() else [])
        return recorder.recording()


def _connect(
    stack: contextlib.ExitStack, pid: int, output: str | os.PathLike[str] | None, options: Options
) -> tuple[Target, Recorder, dict[str, str], str | None]:
    """Also gives the gate's variable, if `record` runs the process: then an exec is followed."""
    mailbox = preflight.reach(pid)
    if mailbox:
        stack.callback(mailbox.close)
    if not (mailbox and mailbox.is_recorders):  # under `record`, descendants are recorded too
        refuse_launcher(pid)
    target = stack.enter_context(contextlib.closing(Target(pid)))
    command, environment = procfs.command(pid), procfs.environment(pid)
    destination = Output(output, command, environment, pid=pid, force=options.get("force", False))
    stack.callback(destination.close)
    memory = SharedMemory(options, mid_run=True, is_home=not mailbox)
    stack.callback(memory.close)
    listener, name = listen()
    stack.enter_context(listener)
    stack.callback(Service(listener, memory.descriptor, family=pid).stop)
    injector = None if mailbox else Injector(apart=True)
    if injector:
        injector.begin(name, lambda _gap: None)
        stack.callback(injector.stop)
    meta = describe_run(command, environment, os.readlink(f"/proc/{pid}/cwd"), memory)
    recorder = Recorder(destination, memory, meta, options)
    stack.callback(recorder.close)
    recorder.get_ready()
    if injector:
        _place_hooks(injector, target)
    memory.start_recording()
    if mailbox:
        mailbox.invite(name)
    is_gated = mailbox and mailbox.is_recorders
    return target, recorder, environment, environment.get(GATE_VARIABLE) if is_gated else None


def _place_hooks(injector: Injector, target: Target) -> None:
    failure = injector.hook(target.pid)
    if failure and target.has_ended():
        raise ProcessLookupError
    if "not permitted" in failure:
        failure = preflight.why_forbidden(target.pid)
    elif failure:
        failure += "; run `offtrace doctor`, and see that its user can read offtrace's files"
    if failure:
        raise OfftraceError(f"cannot attach to process {target.pid}: {failure}")
    time.sleep(_SETTLING_SECONDS)
