"""Records programs and reads their traces. Only the names below are promised to stay."""

from typing import TYPE_CHECKING

from offtrace.tracer.exports import export_lazily

if TYPE_CHECKING:
    from offtrace.tracer.analysis.check import findings_of
    from offtrace.tracer.analysis.stats import stats_of
    from offtrace.tracer.errors import OfftraceError
    from offtrace.tracer.recorder.attach import attach
    from offtrace.tracer.recorder.launch import record
    from offtrace.tracer.recorder.recording import Recording
    from offtrace.tracer.recorder.save import save
    from offtrace.tracer.trace.call import Call
    from offtrace.tracer.trace.reader import Trace
    from offtrace.tracer.trace.stacks import Frame
    from offtrace.tracer.trace.transfers import Transfer

__all__ = [
    "Call",
    "Frame",
    "OfftraceError",
    "Recording",
    "Trace",
    "Transfer",
    "attach",
    "findings_of",
    "record",
    "save",
    "stats_of",
]

export_lazily(
    __name__,
    {
        "OfftraceError": "errors",
        "findings_of": "analysis.check",
        "stats_of": "analysis.stats",
        "attach": "recorder.attach",
        "record": "recorder.launch",
        "Recording": "recorder.recording",
        "save": "recorder.save",
        "Call": "trace.call",
        "Frame": "trace.stacks",
        "Trace": "trace.reader",
        "Transfer": "trace.transfers",
    },
)
