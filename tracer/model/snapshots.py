"""Tells a trace that begins with a snapshot from one of a whole run."""

from offtrace.tracer.trace.group import CallColumns
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import SYNTHETIC


def has_snapshot(trace: Trace) -> bool:
    return any(holds_snapshot(trace, calls) for calls in trace.columns())


def holds_snapshot(trace: Trace, calls: CallColumns) -> bool:
    """Synthetic copies alone stand for what a library wrote to an OpenMP device."""
    made_up = set(calls.function[calls.flags & SYNTHETIC != 0].tolist())
    return any(trace.table.functions[each].name != "omp_target_memcpy" for each in made_up)
