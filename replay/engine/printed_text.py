"""Reports what kernels print. A trace does not hold that text, so it cannot be compared."""

import ctypes
import os

from offtrace.replay.engine.heartbeat import CURRENT_CALL, LAUNCHES
from offtrace.replay.engine.kinds import Finding
from offtrace.replay.engine.run import Run

_STANDARD_OUTPUT = 1


class TextNotCompared(Finding):
    template = "{what}; a trace does not hold printed text, so that was not compared"
    what: str


def report_printed_text(run: Run) -> None:
    """The worker's standard output is a file, which its parent copies to standard error."""
    if not run.heartbeat[LAUNCHES]:
        return
    ctypes.CDLL(None).fflush(None)
    size, call = os.fstat(_STANDARD_OUTPUT).st_size, run.printing_call
    is_users_own = call is None and any(probe.replaces_code for probe in run.probes)
    printed = TextNotCompared(what=f"kernels printed {size:,} bytes")
    if size and is_users_own:
        run.findings.note(printed)
    elif size:
        run.findings.skip(call or run.heartbeat[CURRENT_CALL], printed, taints=False)
    elif call is not None:
        silent = f"the kernel source of call {call} has a printf, which printed nothing here"
        run.findings.note(TextNotCompared(what=silent))
