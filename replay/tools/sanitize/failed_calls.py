"""Launches that the driver refused."""

from collections.abc import Mapping

import numpy as np

from offtrace.replay.backends.cuda.lowering import FAULTS
from offtrace.replay.backends.cuda.refusals import explain
from offtrace.replay.backends.registry import API_OF
from offtrace.replay.engine.messages import Refusal
from offtrace.replay.tools.sanitize.report import Finding, Severity
from offtrace.replay.tools.sanitize.session import Session
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.symbols import short_name


def report_failed_launches(session: Session, refusals: Mapping[int, Refusal]) -> None:
    """`refusals` has the causes that a backend could tell, by call."""
    trace = session.trace
    last_success: dict[str | None, int] = {}
    for calls in trace.columns():
        ran = (calls.launch >= 0) & (calls.status == 0)
        by_label = dict(zip(calls.label[ran].tolist(), calls.id[ran].tolist(), strict=True))
        last_success |= {trace.labels.get(label): call for label, call in by_label.items()}
    names = Names(trace.table)
    launchers = [i for i, function in enumerate(trace.table.functions) if function.role == "launch"]
    for call in trace.calls(where=lambda c: np.isin(c.function, launchers) & (c.status != 0)):
        if call.inner or (session.is_narrowed and not _is_near_chosen(session, call)):
            continue
        is_cuda = API_OF[call.function] == "cuda"
        if is_cuda and call.status in FAULTS:  # an earlier kernel's fault ends every later call
            continue
        refusal = explain(call) if is_cuda else refusals.get(call.id)
        dump = suggested("dump", trace.path, "--calls", call.id)
        _, why, advice = refusal or Refusal(call.id, "", f"See it with {dump}.")
        status = names.status(call.function, call.status)
        message = (
            f"a launch of {short_name(call.kernel) or 'a kernel'} failed with {status}"
            + f": {why}" * bool(why)
        )
        # A program may try sizes until one works.
        severity: Severity = "warning" if last_success.get(call.kernel, -1) > call.id else "error"
        session.add(
            Finding("failed-launch", severity, call.id, message, advice), same=(status, why)
        )


def _is_near_chosen(session: Session, failed: Call) -> bool:
    """A failed launch has no number, so it counts if it lies among the chosen ones."""
    return failed.id in session.chosen or min(session.chosen) < failed.id < max(session.chosen)
