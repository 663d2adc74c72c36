"""What a launch was given besides its memory, and how that differs between two runs."""

from collections.abc import Iterable
from itertools import zip_longest

from offtrace.replay.backends.registry import backend_of
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_SHOWN = 4
_LONGEST_LINE = 100


def config_differences(
    trace_a: Trace, launch_a: Call, trace_b: Trace, launch_b: Call
) -> dict[str, str | None]:
    a = backend_of(launch_a).launch_config(trace_a, launch_a)
    b = backend_of(launch_b).launch_config(trace_b, launch_b)
    arguments = [
        f"{one[0] or other[0]} is {one[1]} in A, {other[1]} in B"
        for one, other in zip_longest(a.arguments, b.arguments, fillvalue=("", "absent"))
        if one[1] != other[1]
    ]
    differed = {"arguments": listed(arguments), "source": _first_change(a.code, b.code)}
    if a.options is not None:
        changed = a.options.split() != (b.options or "").split()
        differed["build_options"] = f'"{a.options}" in A, "{b.options}" in B' if changed else None
    return differed


def listed(texts: Iterable[str]) -> str | None:
    texts = list(texts)
    more = f"; and {len(texts) - _SHOWN:,} more" * (len(texts) > _SHOWN)
    return "; ".join(texts[:_SHOWN]) + more or None


def _first_change(a: list[str | bytes], b: list[str | bytes]) -> str | None:
    for one, other in zip_longest(a, b, fillvalue=""):
        if one == other:
            continue
        if not (isinstance(one, str) and isinstance(other, str)):
            return "the compiled code is not the same"
        lines = zip_longest(one.splitlines(), other.splitlines(), fillvalue="")
        for number, pair in enumerate(lines, 1):
            if pair[0] != pair[1]:
                old, new = (line.strip()[:_LONGEST_LINE] for line in pair)
                return f"first at line {number}: `{old}` in A, `{new}` in B"
    return None
