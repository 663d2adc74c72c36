"""Makes traces up, and compares them."""

import dataclasses

from offtrace.tracer.api.registry import APIS
from offtrace.tracer.api.table import Table
from offtrace.tracer.trace.composer import made_up
from offtrace.tracer.trace.data import Blob, Omitted

TABLE = Table.of(APIS)


def object_id(kind, serial=1):
    return serial << 8 | TABLE.objects.index(kind)


def finish(**fields):
    return made_up("clFinish", {"command_queue": object_id("queue")}, **fields)


def contents(value):
    """Calls, notes and blobs as plain values, which compare across files."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Blob | Omitted):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: contents(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(contents, value))
    return bytes(value) if isinstance(value, Blob) else value
