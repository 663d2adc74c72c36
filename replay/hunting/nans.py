"""Finds the first launch that makes a NaN or an infinity out of finite inputs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offtrace.replay.compare import elements
from offtrace.replay.floats import freshly_invalid, guessed_dtype
from offtrace.replay.probe import Launch, Operand, Probe, title_of
from offtrace.replay.region import Bytes, Mask
from offtrace.replay.run import Run, Stop, UnreplayableError
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.trace.call import Call

_NVIDIA_NAN = 0x7FFFFFFF  # also the largest int, so it counts only among floats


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
        chosen = np.isnan(self.values)
        return self._replace(places=self.places[chosen], values=self.values[chosen])


class NanFinder(Probe):
    def __init__(self) -> None:
        self._before: list[tuple[Operand, Bytes]] = []
        self._said: set[str] = set()

    def before(self, run: Run, launch: Launch) -> None:
        self._before = []
        try:
            launch.wait()
        except UnreplayableError as error:
            reason = f"launch {launch.call.launch} was not searched for NaNs: {error}"
            run.findings.skip(launch.call.id, reason, spoils=False)
            return
        self._before = [
            (operand, operand.read())
            for operand in launch.operands()
            if "int" not in (run.options.tolerance.dtype or operand.dtype() or "")
        ]

    def after(self, run: Run, launch: Launch) -> None:
        if not any(operand.writable for operand, _ in self._before):
            return
        launch.wait()
        made = [
            invalid
            for operand, old in self._before
            if operand.writable and (invalid := _invalid_in(run, operand, operand.read(), old))
        ]
        if made:
            given = [found for o, old in self._before if (found := _invalid_in(run, o, old))]
            self._judge(run, launch.call, made, [each for each in given if each.basis != "none"])

    def _judge(self, run: Run, call: Call, made: list[_Invalid], given: list[_Invalid]) -> None:
        who = f"launch {call.launch} ({call.kernel})"
        for new in made:
            if new.basis == "none":
                reason = f"{who} put {new.text}, whose type is not known; name it with --dtype"
                self._doubt(run, call, new.operand.name, reason)
            elif not given:
                _found(run, call, new, "from finite inputs")
            elif len(new.nans().places) and not any(len(old.nans().places) for old in given):
                _found(run, call, new.nans(), f"from inputs with no NaN but {given[0].text}")
            elif len(new.places) > sum(len(old.places) for old in given):
                reason = (
                    f"{who} put {new.text}: it may have made it, or only spread the "
                    f"{given[0].text} that it was given"
                )
                self._doubt(run, call, "spread", reason)
            elif "passed on" not in self._said:
                self._said.add("passed on")
                run.findings.note(
                    f"{who} put {new.text}, but is not blamed: it was given {given[0].text}"
                )

    def _doubt(self, run: Run, call: Call, subject: str, reason: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            run.findings.skip(call.id, reason, spoils=False)


def _found(run: Run, call: Call, new: _Invalid, origin: str) -> None:
    others = f" and {counted(len(new.places) - 1, 'other')}" * (len(new.places) > 1)
    message = f"launch {call.launch} ({call.kernel}) put {new.text}{others}, {origin}"
    where = title_of(new.operand), int(new.places[0]), str(new.values[0])
    run.send(FirstNan(call.launch, call.kernel, call.id, *where, message))
    run.findings.mismatch(call.id, message)
    raise Stop


def _invalid_in(
    run: Run, operand: Operand, data: Bytes, old: Bytes | None = None
) -> _Invalid | None:
    """With `old`, only those that were not invalid in the same way before."""
    guess = None
    if declared := run.options.tolerance.dtype or operand.dtype():
        readings = [(declared, "declared")]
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
