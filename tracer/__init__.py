"""Records programs and reads their traces. Only the names below are promised to stay."""

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.record.launch import Recording, record
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

__all__ = ["Call", "OfftraceError", "Recording", "Trace", "record"]
