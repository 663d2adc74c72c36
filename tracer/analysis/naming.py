"""Puts names in place of a call's numbers. What comes out is plain enough for JSON."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from offtrace.tracer.api.table import Table
from offtrace.tracer.api.vocabulary import Function, Type
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Blob, Omitted

_SHOWN_BYTES = 32
_NOT_FOLLOWED = {None: None, False: "<unreadable>", True: "<unwritten>"}

Namer = Callable[[Any], Any]


class Quoted(str):
    """A string of the program's, as opposed to a name that stands for a number."""


class Names:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.functions: Mapping[str, Function] = {f.name: f for f in table.functions}
        self._plan = cache(self._make_plan)
        self._by_value = cache(self._invert)

    def args(self, call: Call) -> dict[str, Any]:
        args = call.args
        namers, choices, _ = self._plan(call.function)
        named = args.copy()
        for name, namer in namers:
            named[name] = namer(args[name])
        for name, by, cases, default in choices:
            named[name] = cases.get(args[by], default)(args[name])
        return named

    def result(self, call: Call) -> Any:
        return None if call.duration_ns is None else self._plan(call.function)[2](call.result)

    def status(self, function: str, status: int) -> str:
        type_ = self.functions[function].status_type
        return self.enum(type_.names if type_ else "", status)

    def enum(self, group: str, value: int) -> str:
        return self._by_value(group).get(value) or (hex(value) if value > 255 else str(value))

    def flags(self, group: str, value: int) -> str:
        known = self._by_value(group)
        if value in known:
            return known[value]
        single = {bit: name for bit, name in known.items() if bit.bit_count() == 1 and value & bit}
        rest = value - sum(single)
        return "|".join([*single.values(), *([hex(rest)] if rest else [])]) or "0"

    def _invert(self, group: str) -> dict[int, str]:
        by_value: dict[int, str] = {}
        for name, value in self._table.constants.get(group, {}).items():
            by_value.setdefault(value, name)
        return by_value

    def _make_plan(
        self, name: str
    ) -> tuple[list[tuple[str, Namer]], list[tuple[str, str, dict[int, Namer], Namer]], Namer]:
        function = self.functions[name]
        namers, choices = [], []
        for param, type_ in function.params.items():
            if type_.kind == "choice":
                cases = {key: self.namer(case) for key, case in type_.cases.items()}
                choices.append((param, type_.by, cases, self.namer(type_.element)))
            elif type_.kind != "number":
                namers.append((param, self.namer(type_)))
        return namers, choices, self.namer(function.result)

    def namer(self, type_: Type) -> Namer:
        """The function that names a value of this type."""
        object_name = self._table.object_name
        match type_.kind:
            case "enum":
                return cache(lambda value: self.enum(type_.names, value))
            case "flags":
                return cache(lambda value: self.flags(type_.names, value))
            case "handle":
                return lambda value: object_name(value) if value else None
            case "address" | "callback":
                return lambda value: hex(value) if value else None
            case "float":
                return lambda value: value if value - value == 0 else str(value)
            case "string":
                return _following(Quoted)
            case "bytes":
                return _following(_numbers if type_.names == "numbers" else _data)
            case "argument":
                return _following(lambda v: object_name(v[0]) if type(v) is list else _data(v))
            case "properties":
                return _following(lambda words: self._properties(type_, words))
            case "pointer":
                return _following(self.namer(type_.element))
            case "array":
                each = self.namer(type_.element)
                return _following(lambda items: list(map(each, items)))
            case "struct":
                fields = [(name, self.namer(field)) for name, field in type_.fields.items()]
                return lambda values: {
                    name: namer(value) for (name, namer), value in zip(fields, values, strict=True)
                }
        return lambda value: value

    def _properties(self, type_: Type, words: list[int]) -> dict[str, Any]:
        keys = (self.enum(type_.names, key) for key in words[::2])
        return {
            key: self.namer(type_.fields[key])(value) if key in type_.fields else value
            for key, value in zip(keys, words[1::2], strict=True)
        }


def _following(namer: Namer) -> Namer:
    return lambda value: (
        _NOT_FOLLOWED[value] if value is None or type(value) is bool else namer(value)
    )


def _data(value: bytes | Blob | Omitted) -> str:
    if isinstance(value, bytes) and len(value) <= _SHOWN_BYTES:
        return f"<{value.hex()}>"
    return f"<{len(value) if isinstance(value, bytes) else value.size} bytes>"


def _numbers(value: bytes | Blob | Omitted) -> Any:
    """A query's answer, when the table does not give its type."""
    if not isinstance(value, bytes) or len(value) > _SHOWN_BYTES or len(value) % 4:
        return _data(value)
    words = memoryview(value).cast("I" if len(value) % 8 else "Q").tolist()
    return words[0] if len(words) == 1 else words
