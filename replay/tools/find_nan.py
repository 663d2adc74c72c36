"""Finds the first launch that makes a NaN or an infinity out of finite inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.compare import elements
from offtrace.replay.engine.floats import freshly_invalid, guessed_dtype
from offtrace.replay.engine.kinds import Finding, Remark
from offtrace.replay.engine.launch import Launch, Operand, title_of
from offtrace.replay.engine.picking import is_named
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.run import Probe, Run, Stop, UnreplayableError
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.trace.call import Call

_NVIDIA_NAN = 0x7FFFFFFF  # also the largest int, so it counts only among floats
_HARMLESS = 0.7311  # no kernel is likely to treat it specially

Contents = list[tuple[Operand, Bytes]]


@dataclass(frozen=True)
class FirstNan:
    """The fields are the keys of `first_nan` in `replay --json`."""

    launch: int | None
    kernel: str | None
    call: int
    argument: str
    element: int
    value: str
    message: str


class MadeNan(Finding):
    template = "{text}"
    text: str


class NotSearched(Finding):
    template = "{text}"
    text: str


class _Invalid(NamedTuple):
    """Elements of one operand that are not finite."""

    operand: Operand
    dtype: str
    basis: str  # for the type: "declared", "guessed", or "none" if they may be no floats at all
    places: np.ndarray
    values: np.ndarray

    @property
    def text(self) -> str:
        kind = "element" if self.basis == "declared" else f"what looks like {self.dtype} element"
        return f"{self.values[0]} in {kind} {self.places[0]} of {title_of(self.operand)}"

    def nans(self) -> "_Invalid":
        return self.only(np.isnan(self.values))

    def only(self, chosen: Mask) -> "_Invalid":
        return self._replace(places=self.places[chosen], values=self.values[chosen])


class NanFinder(Probe):
    def __init__(self, allowed: Sequence[str]) -> None:
        """`allowed` has globs for the kernels that make such values on purpose."""
        self._allowed = allowed
        self._before: Contents = []
        self._builders = VariantBuilders()
        self._said: set[str] = set()

    def before(self, run: Run, launch: Launch) -> None:
        self._before = []
        if any(is_named(launch.call.kernel or "", pattern) for pattern in self._allowed):
            return
        try:
            launch.wait()
        except UnreplayableError as error:
            reason = f"launch {launch.call.launch} was not searched for NaNs: {error}"
            run.findings.skip(launch.call.id, NotSearched(text=reason), taints=False)
            return
        self._before = [(operand, operand.read()) for operand in launch.operands()]

    def after(self, run: Run, launch: Launch) -> None:
        if not any(operand.writable for operand, _ in self._before):
            return
        launch.wait()
        after = [(operand, operand.read()) for operand, _ in self._before if operand.writable]
        if not _all_invalid(run, after):
            return
        call, made = launch.call, _made(run, self._before, after)
        given = [each for each in _all_invalid(run, self._before) if each.basis != "none"]
        for new in made:
            if new.basis == "none" and self._is_news(new.operand.name):
                reason = f"{_put(call, new)}, whose type is not known; name it with --dtype"
                run.findings.skip(call.id, NotSearched(text=reason), taints=False)
        made = [new for new in made if new.basis != "none"]
        if made and not given:
            _found(run, call, made[0], "from finite inputs")
        nans = [new.nans() for new in made if len(new.nans().places)]
        if nans and not any(len(old.nans().places) for old in given):
            _found(run, call, nans[0], f"from inputs with no NaN but {given[0].text}")
        if given and (own := self._made_without(run, launch, given, after)):
            _found(run, call, own, f"even when run again without the {given[0].text}")
        if made and self._is_news("passed on"):
            text = f"{_put(call, made[0])}, but only passes on the {given[0].text}"
            run.findings.note(Remark(text=text))

    def _made_without(
        self, run: Run, launch: Launch, given: list[_Invalid], after: Contents
    ) -> _Invalid | None:
        """Runs the launch again with numbers in place of the `given`, and then undoes that."""
        cleaned = [(operand, data.copy()) for operand, data in self._before]
        for operand, data in cleaned:
            for old in (old for old in given if old.operand is operand):
                whole = len(data) - len(data) % old.values.itemsize
                data[:whole].view(old.dtype)[old.places] = _HARMLESS
            operand.write(data)
        run.beat()
        self._builders.variant(launch, Changes()).run()
        made = _made(run, cleaned, [(operand, operand.read()) for operand, _ in after])
        for operand, data in (*self._before, *after):
            operand.write(data)
        real = {id(each.operand): each.places for each in _all_invalid(run, after)}
        both = (new.only(np.isin(new.places, real.get(id(new.operand), ()))) for new in made)
        return next((new for new in both if len(new.places) and new.basis != "none"), None)

    def _is_news(self, subject: str) -> bool:
        is_news = subject not in self._said
        self._said.add(subject)
        return is_news


def _all_invalid(run: Run, contents: Contents) -> list[_Invalid]:
    return [found for operand, data in contents if (found := _invalid_in(run, operand, data))]


def _made(run: Run, before: Contents, after: Contents) -> list[_Invalid]:
    olds = (old for operand, old in before if operand.writable)
    found = (_invalid_in(run, *now, old) for now, old in zip(after, olds, strict=True))
    return [new for new in found if new]


def _put(call: Call, new: _Invalid) -> str:
    return f"launch {call.launch} ({call.kernel}) put {new.text}"


def _found(run: Run, call: Call, new: _Invalid, origin: str) -> None:
    others = f" and {counted(len(new.places) - 1, 'other')}" * (len(new.places) > 1)
    message = f"{_put(call, new)}{others}, {origin}"
    where = title_of(new.operand), int(new.places[0]), str(new.values[0])
    run.send(FirstNan(call.launch, call.kernel, call.id, *where, message))
    run.findings.mismatch(call.id, MadeNan(text=message))
    raise Stop


def _invalid_in(
    run: Run, operand: Operand, data: Bytes, old: Bytes | None = None
) -> _Invalid | None:
    """With `old`, only those that were not invalid in the same way before."""
    guess = None
    if declared := run.options.tolerance.dtype or operand.dtype():
        readings = [(declared, "declared")] * ("float" in declared)
    else:
        readings = [(guess, "guessed")] if (guess := guessed_dtype(data)) else []
        readings += [(dtype, "none") for dtype in ("float64", "float32") if dtype != guess]
    for dtype, basis in readings:
        values, invalid = elements(data, dtype), _invalid(data, dtype, basis)
        if (dtype, guess) == ("float32", "float64"):
            invalid[::2] = False  # the lower halves of doubles may hold any bits
        if old is not None:
            before = elements(old, dtype)
            invalid &= (values != before) & ~(np.isnan(values) & np.isnan(before))
        if len(places := np.flatnonzero(invalid)):
            return _Invalid(operand, dtype, basis, places, values[places])
    return None


def _invalid(data: Bytes, dtype: str, basis: str) -> Mask:
    if basis == "declared":
        return np.asarray(~np.isfinite(elements(data, dtype)))
    invalid = freshly_invalid(data, dtype)
    if (dtype, basis) == ("float32", "guessed"):
        invalid |= elements(data, "uint32") == _NVIDIA_NAN
    return invalid
