"""Reports a program that died of something that its replay survived."""

import signal
from collections.abc import Iterable

from offtrace.replay.engine.kinds import Died
from offtrace.replay.engine.run import Replayer, Run
from offtrace.tracer.trace.symbols import short_name

_SHELL_SIGNAL_BASE = 128  # a shell exits with this plus the signal that killed its child


def report_death(run: Run, replayers: Iterable[Replayer]) -> None:
    """Call it once the replay of a process has reached its end."""
    index = run.trace.index
    if run.trace.ending_of(run.process) not in ("exit", "signal"):
        return
    status = index.exit_status or 0
    how = f" of signal {index.signal}" if index.signal else f" with status {status}" * bool(status)
    if index.signal in signal.valid_signals():
        how += f" ({signal.strsignal(index.signal or 0)})"
    for call in map(run.trace.call, index.unfinished):
        # A clean exit may leave other threads inside calls, but not the main one.
        if call.process == run.process and (index.signal or status or call.tid == call.pid):
            run.findings.skip(call.id, Died(how=how, when=f"inside {call.function}"))
            return
    is_killed = index.signal or status > _SHELL_SIGNAL_BASE
    for replayer in replayers if index.signal or status else ():
        # A launcher may turn a child's death into any status, but a program may also fail cleanly.
        if (command := replayer.outstanding()) and (is_killed or command.kernel):
            what = (
                f"launch {command.launch} ({short_name(command.kernel)})"
                if command.kernel
                else None
            )
            when = f"while {what or command.function} may have been running"
            run.findings.skip(command.id, Died(how=how, when=when))
