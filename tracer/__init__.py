"""Records programs and reads their traces. Only the names below are promised to stay."""

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.record.attach import attach
from offtrace.tracer.record.launch import record
from offtrace.tracer.record.recorder import Recording
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

__all__ = ["Call", "OfftraceError", "Recording", "Trace", "attach", "record"]
