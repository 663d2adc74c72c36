"""Tells a trace that begins with a snapshot from one of a whole run."""

from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import SYNTHETIC


def has_snapshot(trace: Trace) -> bool:
    """Synthetic copies alone stand for what a library wrote to an OpenMP device."""
    names = [function.name for function in trace.table.functions]
    made_up = (calls.function[calls.flags & SYNTHETIC != 0] for calls in trace.columns())
    return any(
        names[each] != "omp_target_memcpy" for some in made_up for each in set(some.tolist())
    )
