"""The text that goes into a tracker with a reproducer."""

from offtrace.replay.tools.reduce.fault import Fault
from offtrace.tracer.analysis.text import counted, printable
from offtrace.tracer.api import notes
from offtrace.tracer.trace.reader import Trace

_STEPS = """\
To reproduce, run `make run` in this folder. It prints FAIL while the fault is there, and PASS once
it is fixed. `repro.c` has the calls, and the kernel's code is in a file beside it.
"""


def bug_report(trace: Trace, fault: Fault) -> str:
    """Markdown. What comes from the trace is in an indented block, where it stays text."""
    device, _, driver = fault.device.partition("; ")
    recorded = (
        f"{each['name']} ({each['platform']}); {each['version']}; driver {each['driver']}"
        for each in trace.facts(notes.DEVICE)
    )
    variables = trace.meta.get("environment", {}).items()
    place = f"element {fault.element}" + f" of {fault.memory}" * bool(fault.memory)
    rows = {
        "Fault": fault.message,
        "Kernel": fault.kernel or ", ".join(sorted(set(trace.labels.values()))),
        "Expected": fault.expected + f" in {place}" * (fault.element is not None),
        "Got": fault.got,
        "Device": device,
        "Driver": driver,
        "Recorded on": ", ".join(each for each in dict.fromkeys(recorded) if each != fault.device),
        "Recorded with": " ".join(f"{name}={value}" for name, value in variables),
        "Shows in": "every run" if fault.runs == 1 else "some runs only",
        "Reduced from": fault.origin,
        "Reduced to": f"{counted(trace.index.launches, 'launch', 'launches')} in "
        f"{counted(len(trace), 'call')}",
    }
    block = "".join(
        f"    {name + ':':<15}{printable(text)}\n" for name, text in rows.items() if text
    )
    return f"# Bug report\n\n{block}\n{_STEPS}"
