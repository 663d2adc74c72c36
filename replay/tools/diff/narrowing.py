"""Narrows a read-back that differs to the launches that fed it."""

from collections import Counter

import numpy as np

from offtrace.replay.tools.diff.buffer_diff import Discrepancy
from offtrace.replay.tools.diff.outcome import CallRef, FirstDifference
from offtrace.tracer.analysis.text import counted, shell_words
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import short_name

_SHOWN = 12


def launches_of_bits(trace: Trace, bits: int) -> list[CallRef]:
    numbers = [number for number, bit in enumerate(reversed(f"{bits:b}")) if bit == "1"]
    calls = trace.calls(where=lambda columns: np.isin(columns.launch, numbers)) if bits else ()
    return [CallRef(call.id, call.function, call.launch, call.kernel) for call in calls]


def narrowed(
    trace: Trace, call_id: int, discrepancy: Discrepancy, suspects: list[CallRef]
) -> FirstDifference:
    call = trace.call(call_id)
    found = FirstDifference(
        discrepancy.text,
        call_id,
        None,
        None,
        discrepancy.title,
        discrepancy.element,
        discrepancy.values,
    )
    found.suspects = suspects
    place = f"at call {call_id} ({call.function}), {discrepancy.text}"
    if call.launch is not None:
        found.launch, found.kernel = call.launch, call.kernel
        found.message = f"launch {call.launch} ({short_name(call.kernel)}): {discrepancy.text}"
        if earlier := [each for each in suspects if each.call != call_id]:
            found.message += f". Its inputs come from {_text(earlier)}, whose outputs are not known"
    elif len(suspects) == 1:
        found.launch, found.kernel = suspects[0].launch, suspects[0].kernel
        found.message = (
            f"launch {found.launch} ({short_name(found.kernel)}) alone fed the read-back {place}"
        )
    else:
        cause = f"It was fed by {_text(suspects)}" if suspects else "No launch is known to feed it"
        found.message = f"{place}. {cause}"
    if len(suspects) > 1 or (not suspects and call.launch is None):
        found.advice.append(_what_to_record(trace, suspects))
    return found


def _text(suspects: list[CallRef]) -> str:
    if len(suspects) <= _SHOWN:
        each = ", ".join(f"{called.launch} ({short_name(called.kernel)})" for called in suspects)
        return f"{'launch' if len(suspects) == 1 else 'launches'} {each}"
    kernels = Counter(short_name(called.kernel) for called in suspects).most_common(_SHOWN)
    return (
        f"{counted(len(suspects), 'launch', 'launches')} from {suspects[0].launch} to "
        f"{suspects[-1].launch}, of {', '.join(f'{name} ({count:,})' for name, count in kernels)}"
    )


def _what_to_record(trace: Trace, suspects: list[CallRef]) -> str:
    flags = ["--keep-outputs"]
    if suspects and suspects[0].launch:
        flags += ["--launches", f"{suspects[0].launch}:{(suspects[-1].launch or 0) + 1}"]
    command = "offtrace", "record", *flags, "--", *trace.meta.get("command", ["PROGRAM"])
    return f"to name the launch, record again where {trace.path} was made: {shell_words(command)}"
