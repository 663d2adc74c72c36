"""A call as one line of text, or as one JSON object."""

from typing import Any

from offtrace.tracer.analysis.naming import Names, Quoted
from offtrace.tracer.analysis.source_terms import in_source_terms
from offtrace.tracer.analysis.text import duration_text, printable
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.run_numbers import RunNumbers
from offtrace.tracer.trace.stacks import Frame, Stacks, is_in_backward_pass, plain_site
from offtrace.tracer.trace.symbols import short_name

_SHOWN_CHARACTERS = 60
_SHOWN_ITEMS = 16


def value_text(named: Any) -> str:
    """One of the values that `Names` gives."""
    kind = type(named)
    if kind is str or kind is int:
        return str(named)
    if named is None:
        return "NULL"
    if kind is list:
        more = [f"… {len(named)} in all"] if len(named) > _SHOWN_ITEMS else []
        return f"[{', '.join([*map(value_text, named[:_SHOWN_ITEMS]), *more])}]"
    if kind is dict:
        return f"{{{fields_text(named)}}}"
    if kind is Quoted:
        return f'"{named[:_SHOWN_CHARACTERS]}"{"…" * (len(named) > _SHOWN_CHARACTERS)}'
    return str(named)


def fields_text(named: dict[str, Any]) -> str:
    return ", ".join([f"{name}={value_text(value)}" for name, value in named.items()])


def arguments_text(names: Names, call: Call) -> str:
    construct = in_source_terms(call)
    return printable(f"({construct.text if construct else fields_text(names.args(call))})")


def outcome_text(names: Names, call: Call) -> str:
    if call.duration_ns is None:
        return " never returned"
    if names.functions[call.function].result.kind == "void":
        return ""
    return printable(f" = {value_text(names.result(call))}")


def launch_text(launch: int, numbers: RunNumbers) -> str:
    return f"launch {launch}" + f" ({numbers[launch]} of the run)" * bool(numbers)


def remarks_text(call: Call, numbers: RunNumbers) -> str:
    remarks = []
    if call.launch is not None:
        remarks.append(launch_text(call.launch, numbers))
    if call.kernel:
        remarks.append(printable(short_name(call.kernel)))
    if call.synthetic:
        remarks.append("synthetic")
    elif call.duration_ns is not None:
        remarks.append(duration_text(call.duration_ns))
    return f"  [{', '.join(remarks)}]" if remarks else ""


def site_remark(site: Frame | None) -> str:
    if site and is_in_backward_pass(site.function) and not site.line:
        return f"  in {site.function}"
    return printable(f"  at {site}") if site and site.line else ""


def stack_object(stacks: Stacks, number: int) -> dict[str, Any]:
    frames = [frame.to_plain() for frame in stacks.frames(number)]
    return {"site": plain_site(stacks.site(number)), "stack": frames or None}


def call_object(names: Names, call: Call) -> dict[str, Any]:
    construct = in_source_terms(call)
    return {
        "id": call.id,
        "function": call.function,
        "pid": call.pid,
        "tid": call.tid,
        "depth": call.depth,
        "synthetic": call.synthetic,
        "start_ns": call.start_ns,
        "duration_ns": call.duration_ns,
        "args": names.args(call),
        "result": names.result(call),
        "kernel": call.kernel,
        "launch": call.launch,
        **({"construct": construct.to_plain()} if construct else {}),
    }
