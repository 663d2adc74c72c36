"""Checks the values of a function's records against its types in the table."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from offtrace.tracer.api.vocabulary import Function, Type
from offtrace.tracer.trace import checks
from offtrace.tracer.trace.checks import Check
from offtrace.tracer.trace.data import Blob, Omitted
from offtrace.tracer.trace.distinct import Distinct
from offtrace.tracer.trace.notes import DATA
from offtrace.tracer.trace.packing import MalformedError

_NOT_FOLLOWED = (type(None), bool)
_IS_NOT_FOLLOWED = checks.of_type(*_NOT_FOLLOWED)


class CallTypes:
    def __init__(self, function: Function, object_kinds: int) -> None:
        self.function, self.outputs = function, function.outputs
        self._kinds = bytes(range(object_kinds))
        self._result = self._check_of(function.result)
        self._checks = {
            name: (
                self._check_of(type_.element if type_.kind == "choice" else type_),
                {value: self._check_of(case) for value, case in type_.cases.items()},
            )
            for name, type_ in function.params.items()
        }
        # Given a value for each parameter, makes a call's `args`.
        self.make_args = _dict_maker(len(function.params))(*function.params)

    def check_entries(self, columns: list[Distinct]) -> None:
        params = self.function.params
        given = dict(zip(params, columns, strict=True))
        # Choices are checked last, after the parameters that select their cases.
        for name in sorted(params, key=lambda name: params[name].kind == "choice"):
            if params[name].out:
                self._require(_IS_NOT_FOLLOWED(given[name].values), name)
            else:
                self._require(self._fits(name, given[name], given.__getitem__), name)

    def check_returns(self, columns: list[Distinct], given: Callable[[str], Distinct]) -> None:
        """`given` has the same calls' arguments."""
        results, *outputs = columns
        self._require(self._result(results.values), "result")
        for name, column in zip(self.outputs, outputs, strict=True):
            self._require(self._fits(name, column, given), name)

    def _require(self, fits: bool, name: str) -> None:
        if not fits:
            raise MalformedError(
                f"has a call of {self.function.name} whose {name} does not fit its type"
            )

    def _fits(self, name: str, column: Distinct, given: Callable[[str], Distinct]) -> bool:
        usual, cases = self._checks[name]
        if self.function.params[name].kind != "choice":
            return usual(column.values)
        return all(
            (usual if case is None else cases[case])(column.take(rows).values)
            for case, rows in given(self.function.params[name].by).rows_by_case(cases)
        )

    def _are_objects(self, values: Sequence[Any]) -> bool:
        try:
            kinds = array("Q", values).tobytes()[::8]
        except (TypeError, OverflowError):
            return False
        return not kinds.translate(None, self._kinds)

    def _check_of(self, type_: Type) -> Check:
        match type_.kind:
            case "void":
                return checks.of_type(type(None))
            case "float":
                return checks.of_type(float, int)
            case "handle":
                return self._are_objects
            case "struct":
                return checks.rows(*map(self._check_of, type_.fields.values()))
            case "string":
                followed = checks.TEXT
            case "bytes":
                followed = DATA
            case "argument":
                followed = checks.besides(
                    checks.rows(self._are_objects, DATA), bytes, Blob, Omitted
                )
            case "properties":
                followed = checks.also(checks.lists(checks.UNSIGNED), lambda v: len(v) % 2 == 0)
            case "pointer":
                followed = self._check_of(type_.element)
            case "array":
                followed = checks.lists(self._check_of(type_.element))
            case _:
                return checks.integers(type_.size, signed=type_.signed)
        return checks.besides(followed, *_NOT_FOLLOWED)


@cache
def _dict_maker(size: int) -> Callable[..., Callable[..., Mapping[str, Any]]]:
    """A generated dict literal is 3 times as fast as dict(zip()). Only a count is spliced in."""
    keys, values = [f"k{n}" for n in range(size)], [f"v{n}" for n in range(size)]
    pairs = ", ".join(map("{}: {}".format, keys, values))
    maker: Callable[..., Any] = eval(
        f"lambda {', '.join(keys)}: lambda {', '.join(values)}: {{{pairs}}}"
    )
    return maker
