"""What the rules of one `sanitize` share: the trace, a way to replay it, and the findings."""

import posixpath
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import RanOn, Send
from offtrace.replay.engine.run import Probe
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.supervision import Ending, Watchdog
from offtrace.replay.tools.sanitize.report import Finding, Rule, SanitizeReport, Unchecked
from offtrace.tracer.model.omp.items import KINDS
from offtrace.tracer.model.omp.names import location_of
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import INNER
from offtrace.tracer.trace.stacks import Site, plain_site
from offtrace.tracer.trace.symbols import short_name

_MOST_LISTED = 8  # of the launches that repeat a finding
_MOST_CALLERS = 2
_STEP_SHARE = 0.5  # of what is left of the progress bar


class Session:
    def __init__(
        self,
        trace: Trace,
        options: Options,
        chosen: frozenset[int],
        on_progress: Callable[[float], None],
        *,
        is_narrowed: bool = False,
        uses_oclgrind: bool = True,
        uses_compute_sanitizer: bool = True,
    ) -> None:
        self.trace, self.options = trace, options
        self.chosen = chosen  # the call ids of the launches to examine
        self.is_narrowed = is_narrowed  # the user chose them
        self.uses_oclgrind, self.uses_compute_sanitizer = uses_oclgrind, uses_compute_sanitizer
        # By process, from the first replay: the guards that its overruns need, and where it ended.
        self.guard_bytes: dict[int, int] = {}
        self.broke_down_at: dict[int, int] = {}
        self._on_progress, self._step = on_progress, (0.0, 0.0)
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
            self.fold(finding, cause)
            return
        call = self.trace.call(finding.call)
        if finding.launch is None:
            finding.launch, finding.kernel = call.launch, finding.kernel or call.kernel
        finding.site = finding.site or self.site_of(call.id)
        finding.allocation_site = finding.allocation_site or self.site_of(finding.allocated_by)
        finding.other_site = finding.other_site or self.site_of(finding.other_call)
        finding.callers = self._callers_of(call.id)
        finding.allocation_callers = self._callers_of(finding.allocated_by)
        # A loop may make a new buffer in each round.
        is_numbered = finding.site and re.search(r"#\d| at 0x", finding.object or "")
        operand = (
            finding.object if finding.argument is None and not is_numbered else finding.argument
        )
        # Launches from one helper are told apart by their kernel, and other calls by its callers.
        places = finding.site, finding.allocation_site, finding.other_site, finding.kernel_site
        sites = str((places, finding.kernel or finding.callers))
        key = finding.rule, finding.severity, finding.kernel or call.function, operand, sites, same
        if known := self._findings.get(key):
            known.count += finding.count
            is_new = finding.launch not in (known.launch, *known.later_launches)
            if is_new and finding.launch is not None and len(known.later_launches) < _MOST_LISTED:
                known.later_launches.append(finding.launch)
        else:
            self._findings[key] = finding

    def fold(self, finding: Finding, into: Finding) -> None:
        """It follows from the other, so it becomes a line of that. It may have been added."""
        self._findings = {key: each for key, each in self._findings.items() if each is not finding}
        if not any(text.startswith(f"{finding.rule}:") for text in into.consequences):
            into.consequences += [finding.headline, *finding.consequences]

    def leave_unchecked(
        self, rules: Sequence[Rule], what: str, why: str, count: int = 1, *, optional: bool = False
    ) -> None:
        """Unless `optional`, it rules out `clean`; so add one only where the rules could apply."""
        key = tuple(rules), why
        known = self._unchecked.get(key, Unchecked(key[0], what, why, 0, optional))
        self._unchecked[key] = replace(known, count=known.count + count)

    def mark_checked(self, why: str) -> None:
        """A later check has covered what was left unchecked for this reason."""
        self._unchecked = {key: each for key, each in self._unchecked.items() if each.why != why}

    def launches_of(self, api: str) -> dict[int, list[int]]:
        """The ids of the chosen launches that the driver accepted, by process."""
        functions = [i for i, name in enumerate(self.trace.table.apis) if name == api]
        found: dict[int, list[int]] = {}
        for calls in self.trace.columns():
            mine = (calls.launch >= 0) & (calls.status == 0) & np.isin(calls.function, functions)
            mine &= calls.flags & INNER == 0
            ids, processes = calls.id[mine].tolist(), calls.process[mine].tolist()
            for call, process in zip(ids, processes, strict=True):
                if call in self.chosen:
                    found.setdefault(process, []).append(call)
        return found

    def begin_step(self) -> Callable[[float], None]:
        """Gives a function that takes the step's share done. How many follow is not known."""
        start = self._step[1]
        self._step = start, start + (1 - start) * _STEP_SHARE
        return lambda share: self._on_progress(start + max(share, 0) * (self._step[1] - start))

    def site_of(self, call: int | None) -> Site | None:
        """The line of the user's own code that made a call."""
        if call is None:
            return None
        # A region's own location outlasts tail calls, and its task's move to another thread.
        made, site = self.trace.call(call), plain_site(self.trace.site(call))
        if made.function in KINDS:
            path, function, line = location_of(made, [])
            is_inside = site and site["line"] and site["function"] == function
            if path and line and (made.launch is not None or not is_inside):
                return Site(function=function, file=posixpath.basename(path), line=line)
        return site

    def _callers_of(self, call: int | None) -> list[Site]:
        frames = [] if call is None else self.trace.callers(call)[:_MOST_CALLERS]
        return [site for site in map(plain_site, frames) if site]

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
        advance = self.begin_step()
        settings.setdefault("guard_bytes", self.guard_bytes.get(process, 0))

        def watch(call: int, lasted: float, idle: float) -> str | None:
            advance(call / len(self.trace))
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
    return f"launch {call.launch} ({short_name(call.kernel)})"
