"""Checks and decodes each table once.

That takes longer than replaying a small trace, and the traces that one process opens mostly have
the same table.
"""

from functools import lru_cache
from typing import Any

from offtrace.tracer.api.table import Table
from offtrace.tracer.trace import schema
from offtrace.tracer.trace.packing import pack, unpack


def is_valid(plain: Any) -> bool:
    try:
        return _is_valid(pack(plain))
    except ValueError:  # it is nested too deeply to pack
        return False


def decoded(plain: Any) -> Table:
    return _decoded(pack(plain))


@lru_cache(4)
def _is_valid(packed: bytes) -> bool:
    return schema.TABLE([unpack(packed)])


@lru_cache(4)
def _decoded(packed: bytes) -> Table:
    return Table.from_plain(unpack(packed))
