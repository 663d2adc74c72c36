"""When to give up on a launch, and what to report when it crashes or hangs."""

from functools import cached_property

from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.tools.sanitize.experiment import Running
from offtrace.replay.tools.sanitize.report import Finding, Severity
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.model.order import incomplete_calls
from offtrace.tracer.trace.call import Call

_HANG_SECONDS = 15  # for a launch that the program never saw end
_TRIAL_SECONDS, _TRIAL_FACTOR = 4, 20  # for one that has just ended with another filling
_SLOW_SECONDS, _SLOW_FACTOR = 60, 100  # for one that ended in the recording, maybe on a GPU


class Breakdowns:
    def __init__(self, session: Session, process: int) -> None:
        self._session, self._trace, self._process = session, session.trace, process
        self._usual = default_watchdog(session.trace, session.options.timeout)

    def stall(self, running: Running | None, call: int, lasted: float, idle: float) -> str | None:
        """A watchdog, given the run of a kernel that is under way."""
        if not running:
            return self._usual(call, lasted, idle)
        if running.usual_seconds is not None:
            limit = _TRIAL_SECONDS + _TRIAL_FACTOR * running.usual_seconds
        elif self._session.options.timeout:
            limit = self._session.options.timeout
        elif lasted < _HANG_SECONDS or running.call in self._never_ended:
            limit = _HANG_SECONDS
        else:
            limit = _SLOW_SECONDS + _SLOW_FACTOR * self._recorded_seconds
        return f"{limit:.0f} s" if lasted > limit else None

    @cached_property
    def _never_ended(self) -> set[int]:
        """The calls whose work the program did not see complete."""
        pending = incomplete_calls(self._trace, self._process)
        return pending | set(self._trace.index.unfinished)

    @cached_property
    def _recorded_seconds(self) -> float:
        """The longest that the program waited in one call."""
        return 1e-9 * max(int(calls.duration_ns.max(initial=0)) for calls in self._trace.columns())

    def hang(self, call: Call, limit: str) -> Finding | None:
        """None if the launch may only be slow here."""
        index, is_endless = self._trace.index, call.id in self._never_ended
        if not (is_endless or self._session.options.timeout):
            return None
        was_cut_short = index.ending != "exit" or index.exit_status or index.unfinished
        severity: Severity = "error" if was_cut_short or not is_endless else "warning"
        too = ", and the program never saw it end" * is_endless
        advice = (
            "Look for a loop that waits for another work-item, or a barrier that some skip. If it "
            "is only slow, allow more with --timeout."
        )
        message = f"{title_of_launch(call)} did not end within {limit}{too}"
        return Finding("hang", severity, call.id, message, advice)

    def crash(self, call: Call, cause: str, hint: str | None) -> Finding:
        what = title_of_launch(call) if call.launch is not None else call.function
        cause += ", NVIDIA's error for an illegal access" * (cause == "-9999")
        dump = suggested("dump", self._trace.path, "--calls", f":{call.id + 1}")
        advice = (
            f"Likely cause: {hint}."
            if hint
            else f"Look for a null or stale pointer, or a wild index; {dump} shows its arguments."
        )
        return Finding("crash", "error", call.id, f"{what} crashed ({cause})", advice)
