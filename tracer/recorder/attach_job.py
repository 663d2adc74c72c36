"""Attaches to several processes at once, each with a recorder and a trace of its own."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from multiprocessing.connection import Connection, wait
from typing import Any, Unpack

from offtrace.tracer.errors import OfftraceError, unexpected
from offtrace.tracer.files import AnyPath, is_stream
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.attach import ENDING_SIGNALS, attach
from offtrace.tracer.recorder.descendants import GATE_VARIABLE
from offtrace.tracer.recorder.job_processes import programs_under
from offtrace.tracer.recorder.last import causes_of, last_of
from offtrace.tracer.recorder.options import Options
from offtrace.tracer.recorder.output import before_suffix
from offtrace.tracer.recorder.ranks import has_other_ranks, job_rank
from offtrace.tracer.recorder.recording import Recording
from offtrace.tracer.recorder.signals import handling

Outcome = Recording | OfftraceError

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.1


def job_pids(
    pids: Iterable[int], *, children: bool = False, ranks: Container[int] | None = None
) -> list[int]:
    """The processes that `attach_job` would record."""
    found = [each for pid in pids for each in (programs_under(pid) if children else [pid])]
    return [
        pid
        for pid in dict.fromkeys(found)
        if ranks is None or (job_rank(_environment(pid)) or 0) in ranks
    ]


def _environment(pid: int) -> Mapping[str, str]:
    with contextlib.suppress(OSError):  # `attach` reports what is wrong with the process
        return procfs.environment(pid)
    return {}


def attach_job(
    pids: Iterable[int],
    output: AnyPath | None = None,
    *,
    children: bool = False,
    duration: float | None = None,
    started: Callable[[int], None] | None = None,
    end_on_signals: bool = False,
    **options: Unpack[Options],
) -> dict[int, Outcome]:
    """Records these processes, or with `children` the ranks under them, as `attach` does one.

    Gives each pid's recording, or why it has none. `started` is given each pid that is attached.
    """
    _ = last_of(options), causes_of(options)  # a mistake is reported once, not for each rank
    environments = {pid: _environment(pid) for pid in job_pids(pids, children=children)}
    _refuse_shared_hooks(environments)
    context, signals = multiprocessing.get_context("fork"), list[int]()
    outcomes: dict[int, Outcome] = {}
    running: dict[Any, tuple[int, multiprocessing.process.BaseProcess]] = {}
    with contextlib.ExitStack() as stack:
        if end_on_signals:
            stack.enter_context(handling(ENDING_SIGNALS, signals.append, always=[signal.SIGINT]))
        for pid, name in _names(output, environments).items():
            ours, theirs = context.Pipe(duplex=False)
            recorder = context.Process(target=_record, args=(theirs, pid, name, duration, options))
            recorder.start()
            theirs.close()
            stack.enter_context(ours)
            stack.callback(recorder.join)
            stack.callback(recorder.terminate)
            running[ours] = pid, recorder
        while running:
            # Again and again, since one that is only starting does not hear it yet.
            for _pid, each in running.values() if signals else ():
                each.terminate()
            for channel in wait(list(running), _POLL_SECONDS):
                assert isinstance(channel, Connection)
                if (outcome := _received(channel)) is not None:
                    outcomes[running.pop(channel)[0]] = outcome
                elif started:
                    started(running[channel][0])
    return {pid: outcomes[pid] for pid in environments}


def _refuse_shared_hooks(environments: Mapping[int, Mapping[str, str]]) -> None:
    """The processes under one `record` have one mailbox, and so take one recorder at a time."""
    gates = Counter(each.get(GATE_VARIABLE) for each in environments.values())
    if any(gate and count > 1 for gate, count in gates.items()):
        raise OfftraceError(
            "these processes run under one `offtrace record`, so they go into one trace; attach "
            "to the pid that it printed, without --children"
        )


def _names(
    output: AnyPath | None, environments: Mapping[int, Mapping[str, str]]
) -> dict[int, str | None]:
    """A name gets the pid where the rank does not tell the traces apart."""
    name = os.fspath(output) if output else None
    if not name or "{pid}" in name or is_stream(name):
        return dict.fromkeys(environments, name)
    ranks = {
        pid: job_rank(each) or 0 if "{rank}" in name or has_other_ranks(each) else None
        for pid, each in environments.items()
    }
    counts = Counter(ranks.values())
    return {
        pid: name if counts[rank] == 1 else before_suffix(name, "{pid}")
        for pid, rank in ranks.items()
    }


def _record(
    results: Connection, pid: int, output: str | None, duration: float | None, options: Options
) -> None:
    """Sends None once it is attached, and then the outcome."""
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda *_: None)  # `attach` handles them while it records
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    is_attached = False

    def tell(_recording: Recording) -> None:
        nonlocal is_attached
        if not is_attached:
            is_attached = True
            results.send(None)

    outcome: Recording | str
    try:
        outcome = attach(
            pid, output, duration=duration, progress=tell, end_on_signals=True, **options
        )
    except Exception as error:
        outcome = str(error if isinstance(error, OfftraceError) else unexpected(error))
    with contextlib.suppress(BrokenPipeError):
        results.send(outcome)


def _received(channel: Connection) -> Outcome | None:
    try:
        outcome: Recording | str | None = channel.recv()
    except EOFError:
        outcome = "its recorder was killed; the trace holds what that had written"
    return OfftraceError(outcome) if isinstance(outcome, str) else outcome
