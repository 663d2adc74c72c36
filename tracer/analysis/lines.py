"""`listing` for many calls at once. Each distinct value is named once, and C joins the lines."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import repeat
from typing import Any

import numpy as np

from offtrace.tracer.analysis import listing
from offtrace.tracer.analysis.cuda import CudaDetails
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.source_terms import has_source_terms
from offtrace.tracer.analysis.text import duration_text, printable
from offtrace.tracer.model.pausing import finished
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.distinct import Distinct
from offtrace.tracer.trace.group import Group
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import SYNTHETIC
from offtrace.tracer.trace.symbols import short_name

# Of a line: the same text for all the calls of a group, or one for each.
Part = str | Iterable[str]
Style = Callable[[str], str]

_FEW = 8


class _Lines:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._names = trace, Names(trace.table)

    def of(self, chosen: Iterable[tuple[int, Column]]) -> Iterator[str]:
        """The lines of what `Trace.select` gave, many in each string."""
        for number, positions in chosen:
            yield "".join(self._trace.decoder.in_order(number, positions, self._lines))

    def _lines(self, group: Group) -> Iterator[str]:
        parts = (repeat(part) if isinstance(part, str) else part for part in self._parts(group))
        return map("".join, zip(*parts, strict=False))

    def _parts(self, group: Group) -> Iterator[Part]:
        raise NotImplementedError

    def _goes_by_call(self, group: Group) -> bool:
        """Whether one value's text may depend on others, or the calls are too few to matter."""
        function = group.function
        return (
            len(group.ids) < _FEW
            or has_source_terms(function.name)
            or any(type_.kind == "choice" for type_ in function.params.values())
            or group.column("duration_ns").min() < 0
        )

    def _by_call(self, group: Group, text: Callable[[Call], str]) -> Part:
        keys = group.fingerprints()
        places = dict(zip(keys, range(len(keys)), strict=True))
        order = sorted(places.values())
        calls = group.subset(np.array(order)).calls(self._trace.labels)
        texts = {keys[place]: text(call) for place, call in zip(order, calls, strict=True)}
        return map(texts.__getitem__, keys)

    def _arguments(self, group: Group, text: Callable[[str, Any], str]) -> Iterator[Part]:
        """`text` takes a parameter's name and a value with names in it."""
        for position, (name, type_) in enumerate(group.function.params.items()):
            namer, comma = self._names.namer(type_), ", " * (position > 0)
            yield _each(group.parameter(name), lambda v: comma + text(name, namer(v)))  # noqa: B023


class TextLines(_Lines):
    def __init__(self, trace: Trace, *, title: Style, faint: Style, failed: Style) -> None:
        super().__init__(trace)
        self._title, self._failed = title, failed
        self._faint, self._plain = faint("\0").split("\0")

    def _parts(self, group: Group) -> Iterator[Part]:
        yield map(f"{self._faint}%6d".__mod__, group.ids.tolist())
        if len(self._trace.index.threads) > 1:
            yield _each(group.column("tid"), " [{}]".format)
        title = self._title(printable(group.function.name))
        yield _each(group.column("depth"), lambda depth: f"{self._plain} {'  ' * depth}{title}")
        yield from self._call_parts(group)
        yield self._faint
        yield from self._remarks(group)
        site = self._trace.stacks.site
        yield _each(group.column("stack"), lambda number: listing.site_remark(site(number)))
        yield f"{self._plain}\n"

    def _call_parts(self, group: Group) -> Iterator[Part]:
        is_packed = "kernelParams" in group.function.params
        if is_packed or self._goes_by_call(group) or not group.succeeded.all():
            yield self._by_call(group, self._call_text)
            return
        yield "("
        yield from self._arguments(
            group, lambda name, v: printable(f"{name}={listing.value_text(v)}")
        )
        yield ")"
        if group.function.result.kind != "void":
            namer = self._names.namer(group.function.result)
            results = group.distinct("result")
            yield _each(results, lambda v: printable(f" = {listing.value_text(namer(v))}"))

    def _call_text(self, call: Call) -> str:
        outcome = listing.outcome_text(self._names, call)
        if call.status or call.duration_ns is None:
            outcome = self._failed(outcome)
        if "kernelParams" in call.args and (passed := finished(self._cuda.launch(call)).arguments):
            # The values of a CUDA kernel's arguments, and not the address of their list.
            named = self._names.args(call) | {"kernelParams": [each.value for each in passed]}
            return printable(f"({listing.fields_text(named)})") + outcome
        return listing.arguments_text(self._names, call) + outcome

    @cached_property
    def _cuda(self) -> CudaDetails:
        return CudaDetails(self._trace)

    def _remarks(self, group: Group) -> Iterator[Part]:
        launches, durations = group.column("launch"), group.column("duration_ns")
        numbers = self._trace.run_numbers
        if (
            durations.min() < 0
            or (numbers and launches.max() >= 0)
            or launches.min() < 0 <= launches.max()
            or (group.column("flags") & SYNTHETIC).any()
        ):
            yield (listing.remarks_text(call, numbers) for call in group.calls(self._trace.labels))
            return
        yield map("  [launch %d, ".__mod__, launches.tolist()) if launches[0] >= 0 else "  ["
        labels = self._trace.labels
        yield _each(
            group.column("label"),
            lambda n: f"{printable(short_name(labels[n]))}, " if labels.get(n) else "",
        )
        yield _each(durations, lambda duration: f"{duration_text(duration)}]")


class JsonLines(_Lines):
    _FROM_COLUMNS = (
        "id",
        "function",
        "pid",
        "tid",
        "depth",
        "synthetic",
        "start_ns",
        "duration_ns",
    )

    def _parts(self, group: Group) -> Iterator[Part]:
        yield map('{"id": %d'.__mod__, group.ids.tolist())
        yield _key("function", group.function.name)
        for name in ("pid", "tid", "depth"):
            yield _each(group.column(name), lambda value: _key(name, value))  # noqa: B023
        yield _each(group.column("flags"), lambda flags: _key("synthetic", bool(flags & SYNTHETIC)))
        for name in ("start_ns", "duration_ns", "launch"):
            yield f', "{name}": '
            column = group.column(name)
            known = name == "start_ns" or column.min() >= 0
            yield map(str, column.tolist()) if known else _each(column, _null_if_negative)
        if numbers := self._trace.run_numbers:
            launches = group.column("launch")
            yield _each(launches, lambda n: _key("run_launch", None if n < 0 else numbers[n]))
        if self._goes_by_call(group):
            yield self._by_call(group, self._rest)
        else:
            yield ', "args": {'
            yield from self._arguments(group, lambda name, v: f"{_quoted(name)}: {json.dumps(v)}")
            namer = self._names.namer(group.function.result)
            yield _each(group.distinct("result"), lambda v: "}" + _key("result", namer(v)))
            yield _each(group.column("label"), lambda n: _key("kernel", self._trace.labels.get(n)))
        yield _each(group.column("stack"), self._stack)
        yield "}\n"

    def _stack(self, number: int) -> str:
        return f", {json.dumps(listing.stack_object(self._trace.stacks, number))[1:-1]}"

    def _rest(self, call: Call) -> str:
        rest = listing.call_object(self._names, call)
        for key in (*self._FROM_COLUMNS, "launch"):
            del rest[key]
        return f", {json.dumps(rest)[1:-1]}"


_quoted = cache(json.dumps)


def _key(name: str, value: Any) -> str:
    return f', "{name}": {json.dumps(value)}'


def _null_if_negative(number: int) -> str:
    return "null" if number < 0 else str(number)


def _each(values: Distinct | Column, text: Callable[[Any], str]) -> Part:
    """The text of each value, worked out before this returns."""
    if not isinstance(values, Distinct):
        if (values == values[0]).all():
            return text(values[0].item())
        distinct, which = np.unique(values, return_inverse=True)
        values = Distinct(distinct.tolist(), which)
    texts = values.map(text)
    return texts.values[0] if len(texts.values) == 1 else texts.expanded()
