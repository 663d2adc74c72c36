"""Does in the fork server what each worker would otherwise repeat."""

import functools
import importlib
import sys

from offtrace.tracer.api.registry import APIS
from offtrace.tracer.api.table import Table
from offtrace.tracer.trace import packing, tables


def preload(modules: list[str]) -> None:
    """`modules` are those that the last worker used. The first worker may be the only one."""
    for name in ("offtrace.replay.engine.session", *modules):
        if name not in sys.modules:
            importlib.import_module(name)
    if modules:
        _decode_usual_table()


@functools.cache
def _decode_usual_table() -> None:
    """Most traces have this version's table, and `tables` remembers it."""
    plain = packing.unpack(packing.pack(Table.of(APIS).to_plain()))
    tables.is_valid(plain)
    tables.decoded(plain)
