"""Calls that a compiler made, in the terms of the source that it compiled."""

from collections.abc import Callable
from typing import Any, Protocol

from offtrace.tracer.analysis.omp.constructs import construct_of
from offtrace.tracer.model.omp.items import KINDS
from offtrace.tracer.trace.call import Call


class Construct(Protocol):
    @property
    def text(self) -> str: ...

    def to_plain(self) -> dict[str, Any]: ...


_READERS: dict[str, Callable[[Call], Construct | None]] = dict.fromkeys(KINDS, construct_of)


def in_source_terms(call: Call) -> Construct | None:
    return _READERS[call.function](call) if call.function in _READERS else None


def has_source_terms(function: str) -> bool:
    return function in _READERS
