"""Picks the kernels and launches that `--kernel` and `--launch` name."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offtrace.tracer.analysis.text import counted, suggested
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import bare_name, short_name

_NAMES_SHOWN = 12


def is_named(kernel: str, pattern: str) -> bool:
    """Exact names count too: as a glob, `operator[]:7` would not match itself."""
    names = kernel, bare_name(kernel)
    return pattern in (kernel, short_name(kernel)) or any(fnmatchcase(n, pattern) for n in names)


class Kernels(NamedTuple):
    """The kernels that a trace launches, in the order of their first launches."""

    path: Path
    first_calls: dict[str, int]
    symbol_of: Callable[[str], str]

    @classmethod
    def of(cls, trace: Trace) -> "Kernels":
        first_calls: dict[str, int] = {}
        for calls in trace.columns():
            launches = calls.launch >= 0
            labels, places = np.unique(calls.label[launches], return_index=True)
            for place, label in sorted(zip(places.tolist(), labels.tolist(), strict=True)):
                first_calls.setdefault(trace.labels.get(label, ""), int(calls.id[launches][place]))
        if not first_calls:
            raise OfftraceError(
                f"{trace.path} launches no kernel; see {suggested('dump', trace.path)}"
            )
        return cls(trace.path, first_calls, trace.symbol_of)

    @property
    def listing(self) -> str:
        names = list(dict.fromkeys(map(short_name, self.first_calls)))
        return ", ".join(names[:_NAMES_SHOWN] + ["…"] * (len(names) > _NAMES_SHOWN))

    def named(self, pattern: str) -> list[str]:
        names = [
            name
            for name in self.first_calls
            if is_named(name, pattern) or is_named(self.symbol_of(name), pattern)
        ]
        if not names:
            raise OfftraceError(f"{self.path} launches no kernel {pattern}; it has {self.listing}")
        return names

    def only(self, pattern: str | None) -> str:
        names = list(self.first_calls) if pattern is None else self.named(pattern)
        if len(names) > 1:
            raise OfftraceError(
                f"{self.path} launches several kernels ({self.listing}); pick one with --kernel"
            )
        return names[0]


def launches_in(trace: Trace, first: int, end: int | None, kernel: str | None) -> list[Call]:
    """If a kernel is given, the numbers count only its launches."""
    ids = launch_ids(trace, first, end, kernel)
    return list(trace.calls(int(ids[0]), int(ids[-1]) + 1, where=lambda c: np.isin(c.id, ids)))


def launch_ids(trace: Trace, first: int, end: int | None, kernel: str | None) -> Column:
    """The call ids of `launches_in`, without decoding the calls."""
    kernels = Kernels.of(trace)
    names = kernels.first_calls if kernel is None else kernels.named(kernel)
    labels = [0, *trace.labels] if kernel is None else []
    labels += [number for number, text in trace.labels.items() if text in names]
    ids = np.concatenate(
        [calls.id[(calls.launch >= 0) & np.isin(calls.label, labels)] for calls in trace.columns()]
    )
    if first == end:
        raise OfftraceError(f"{first}:{end} is empty; a range ends before its second number")
    if (missing := max(first, (end or 0) - 1)) >= len(ids):
        of = "" if kernel is None else f" of {kernel}"
        raise OfftraceError(
            f"{trace.path} has no launch {missing}{of}; it has "
            f"{counted(len(ids), 'launch', 'launches')}{of}, numbered from 0"
        )
    return ids[first:end]
