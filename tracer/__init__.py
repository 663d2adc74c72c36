"""Records programs and reads their traces. Only the names below are promised to stay."""

from typing import TYPE_CHECKING

from offtrace.tracer.exports import export_lazily

if TYPE_CHECKING:
    from offtrace.tracer.analysis.check import findings_of
    from offtrace.tracer.analysis.stats import stats_of
    from offtrace.tracer.errors import OfftraceError
    from offtrace.tracer.recorder.attach import attach
    from offtrace.tracer.recorder.attach_job import attach_job
    from offtrace.tracer.recorder.job_traces import job_traces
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
    "attach_job",
    "findings_of",
    "job_traces",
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
        "attach_job": "recorder.attach_job",
        "job_traces": "recorder.job_traces",
        "record": "recorder.launch",
        "Recording": "recorder.recording",
        "save": "recorder.save",
        "Call": "trace.call",
        "Frame": "trace.stacks",
        "Trace": "trace.reader",
        "Transfer": "trace.transfers",
    },
)
