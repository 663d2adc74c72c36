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
from offtrace.tracer.analysis.opencl import arguments_of
from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.model.arguments import BINDS, PastArguments
from offtrace.tracer.model.opencl.builds import Builds
from offtrace.tracer.model.pausing import finished
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import short_name

_UNSET_ARGUMENTS = "CL_INVALID_KERNEL_ARGS"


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
        setter = _failed_setter(trace, call) if status == _UNSET_ARGUMENTS else None
        is_probe = not setter and last_success.get(call.kernel, -1) > call.id
        severity: Severity = "warning" if is_probe else "error"
        finding = Finding("failed-launch", severity, call.id, message, advice)
        if setter:
            cause = names.status(setter.function, setter.status)
            finding.message += f", since {setter.function} failed with {cause}"
            finding.advice = "Compare the size and type given there with the kernel's parameter."
            finding.other_call, finding.other_role = setter.id, "set"
        session.add(finding, same=(status, why))
        for later in session.findings if finding in session.findings and not is_probe else ():
            if later.call > call.id and later.rule == "uninitialised-read":
                _fold_if_its_output(session, later, finding)


def _fold_if_its_output(session: Session, read: Finding, failed: Finding) -> None:
    launch = session.trace.call(failed.call)
    if API_OF[launch.function] == "opencl":
        builds, past = Builds(session.trace).advance(launch.id), PastArguments(session.trace)
        arguments = finished(arguments_of(launch, builds, past))
        if read.object in [each.object_name for each in arguments]:
            session.fold(read, failed)


def _failed_setter(trace: Trace, launch: Call) -> Call | None:
    failed = trace.calls(0, launch.id, functions=BINDS, where=lambda calls: calls.status != 0)
    return next((each for each in failed if each.args["kernel"] == launch.args["kernel"]), None)


def _is_near_chosen(session: Session, failed: Call) -> bool:
    """A failed launch has no number, so it counts if it lies among the chosen ones."""
    return failed.id in session.chosen or min(session.chosen) < failed.id < max(session.chosen)
