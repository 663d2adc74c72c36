"""Finds what is particular to an API, in the folder of its name. See docs/architecture.md."""

import importlib
from typing import Any

from offtrace.tracer.api.registry import APIS
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

# By this version's table, so that no module is named by a trace. A layer has no folder.
API_OF = {f.name: api.name for api in APIS for f in api.functions if f.role != "layer"}


def part(api: str, module: str) -> Any:
    return importlib.import_module(f"offtrace.replay.backends.{api}.{module}")


def part_for(call: Call, module: str) -> Any:
    return part(_api_of(call.function), module)


def apis_called(trace: Trace, process: int | None = None) -> list[str]:
    numbers = set(trace.index.functions)
    if process is not None and len(trace.index.processes) > 1:
        numbers = {f for c in trace.columns() for f in set(c.function[c.process == process])}
    functions = (trace.table.functions[number] for number in sorted(numbers))
    return sorted({_api_of(function.name) for function in functions if function.role != "layer"})


def _api_of(function: str) -> str:
    if function not in API_OF:
        raise OfftraceError(f"the trace calls {function}, which is new here; upgrade offtrace")
    return API_OF[function]
