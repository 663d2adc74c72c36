"""Importing this prepares the table of this version's traces, for the workers of a fork server."""

from offtrace.tracer.api.registry import APIS
from offtrace.tracer.api.table import Table
from offtrace.tracer.trace import tables

_PLAIN = Table.of(APIS).to_plain()
tables.is_valid(_PLAIN)
tables.decoded(_PLAIN)
