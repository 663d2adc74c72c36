"""Checks and decodes each table once.

That takes longer than replaying a small trace, and the traces that one process opens mostly have
the same table.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from offtrace.tracer.api.table import Table
from offtrace.tracer.trace import schema
from offtrace.tracer.trace.packing import pack


@dataclass(frozen=True)
class _Keyed:
    packed: bytes
    plain: Any = field(compare=False)


def is_valid(plain: Any) -> bool:
    try:
        return _is_valid(_Keyed(pack(plain), plain))
    except ValueError:  # it is nested too deeply to pack
        return False


def decoded(plain: Any) -> Table:
    return _decoded(_Keyed(pack(plain), plain))


@lru_cache(4)
def _is_valid(table: _Keyed) -> bool:
    return schema.TABLE([table.plain])


@lru_cache(4)
def _decoded(table: _Keyed) -> Table:
    return Table.from_plain(table.plain)
