"""What the rules of one `sanitize` share: the trace, a way to replay it, and the findings."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import RanOn, Send
from offtrace.replay.engine.run import Probe
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.supervision import Ending, Watchdog
from offtrace.replay.tools.sanitize.report import Finding, Rule, SanitizeReport, Unchecked
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import Site, plain_site


class Session:
    def __init__(
        self,
        trace: Trace,
        options: Options,
        chosen: frozenset[int],
        on_progress: Callable[[int], None],
        *,
        is_narrowed: bool = False,
    ) -> None:
        self.trace, self.options = trace, options
        self.chosen = chosen  # the call ids of the launches to examine
        self.is_narrowed = is_narrowed  # the user chose them
        self.on_progress = on_progress  # give it the id of the call in hand
        self._findings: dict[Hashable, Finding] = {}
        self._unchecked: dict[Hashable, Unchecked] = {}
        self._devices: dict[str, None] = {}

    @property
    def findings(self) -> list[Finding]:
        """Those so far, in the order of their calls."""
        return sorted(self._findings.values(), key=lambda finding: finding.call)

    def add(self, finding: Finding, *, cause: Finding | None = None, same: Hashable = ()) -> None:
        """Repeats are counted: those with the same rule, kernel, argument, sites and `same`.

        With a `cause`, it is folded into that finding.
        """
        if cause:
            if not any(text.startswith(f"{finding.rule}:") for text in cause.consequences):
                cause.consequences.append(f"{finding.rule}: {finding.message}")
            return
        call = self.trace.call(finding.call)
        if finding.launch is None:
            finding.launch, finding.kernel = call.launch, finding.kernel or call.kernel
        finding.site = finding.site or self.site_of(call.id)
        finding.allocation_site = finding.allocation_site or self.site_of(finding.allocated_by)
        finding.other_site = finding.other_site or self.site_of(finding.other_call)
        operand = finding.object if finding.argument is None else finding.argument
        sites = str((finding.site, finding.other_site, finding.kernel_site))
        key = finding.rule, finding.severity, finding.kernel or call.function, operand, sites, same
        if known := self._findings.get(key):
            known.count += finding.count
        else:
            self._findings[key] = finding

    def leave_unchecked(self, rules: Sequence[Rule], what: str, why: str, count: int = 1) -> None:
        """Any such entry rules out `clean`, so add one only where the rules could have applied."""
        known = self._unchecked.get(key := (tuple(rules), why), Unchecked(key[0], what, why, 0))
        self._unchecked[key] = replace(known, count=known.count + count)

    def site_of(self, call: int | None) -> Site | None:
        """The line of the user's own code that made a call."""
        return None if call is None else plain_site(self.trace.site(call))

    def replay(
        self,
        process: int,
        probes: Sequence[Probe],
        receive: Send,
        watchdog: Watchdog | None = None,
        **settings: Any,
    ) -> Ending:
        """Replays one process in a worker. `settings` replace fields of `Options`."""
        limits = watchdog or default_watchdog(self.trace, self.options.timeout)

        def watch(call: int, lasted: float, idle: float) -> str | None:
            self.on_progress(call)
            return limits(call, lasted, idle)

        def note_device(message: object) -> None:
            if isinstance(message, RanOn):
                self._devices[message.device] = None
            receive(message)

        options = replace(self.options, probes=tuple(probes), **settings)
        return run_probes(self.trace, process, options, note_device, watch)

    def report(self) -> SanitizeReport:
        device, unchecked = ", ".join(self._devices), list(self._unchecked.values())
        path = str(self.trace.path)
        return SanitizeReport(path, device, len(self.chosen), self.findings, unchecked)


def title_of_launch(call: Call) -> str:
    return f"launch {call.launch} ({call.kernel})"
