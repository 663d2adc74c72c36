"""The first launch that makes a NaN or an infinity. Some programs do that on purpose."""

from collections.abc import Callable

import numpy as np

from offtrace.replay.engine.compare import elements
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Run
from offtrace.replay.tools.find_nan.findings import FirstNan
from offtrace.replay.tools.find_nan.probe import NanFinder
from offtrace.replay.tools.find_nan.scan import non_finite_in
from offtrace.replay.tools.sanitize.experiment import ZERO, Plan, Rerun
from offtrace.replay.tools.sanitize.guarding_probe import GuardingProbe
from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session
from offtrace.tracer.analysis.text import suggested

# Without the sign, the words that processors make: a float's, a double's upper one, NVIDIA's NaN.
_WORDS = (0x7F800000, 0x7FC00000, 0x7FF00000, 0x7FF80000, 0x7FFFFFFF)
_MINUS_ONE = 0xFFFFFFFF
_SCALAR_BYTES = 8  # such as a loss, which has no neighbours to show its type


def has_non_finite(data: Bytes, dtype: Callable[[], str | None]) -> bool:
    """A quick test. `dtype` is called only on a suspicion, since it may have to compile."""
    words = elements(data, "uint32")
    odd = words[~np.isfinite(words.view(np.float32))]
    if not np.isin(odd[odd != _MINUS_ONE] & 0x7FFFFFFF, _WORDS).any():
        return False
    found = non_finite_in(data, dtype())
    return bool(found and (found.basis != "unknown" or len(data) <= _SCALAR_BYTES))


class _ChosenNanFinder(NanFinder):
    def __init__(self, chosen: frozenset[int]) -> None:
        super().__init__((), is_partial=False)
        self._chosen = chosen

    def before(self, run: Run, launch: Launch) -> None:
        if launch.call.id in self._chosen:
            super().before(run, launch)

    def after(self, run: Run, launch: Launch) -> None:
        if launch.call.id in self._chosen:
            super().after(run, launch)


def find_first_nan(session: Session, plan: Plan, rerun: Rerun) -> None:
    """New memory holds zeros here, since any other filling may overflow."""

    def receive(message: object) -> None:
        if isinstance(message, FirstNan):
            _add(session, message)

    rerun([GuardingProbe(plan), _ChosenNanFinder(plan.chosen)], receive, ZERO)


def _add(session: Session, first: FirstNan) -> None:
    unpack = suggested("unpack", session.trace.path, "--launch", first.launch, "-o", "inputs")
    advice = f"If that is not on purpose, look at the launch's inputs with {unpack}."
    name, _, argument = first.argument.partition(" [")
    finding = Finding("nan", "warning", first.call, first.message, advice)
    words = (argument or name).rstrip("]").split()
    finding.argument = int(words[1]) if words[0] == "argument" else None
    finding.object = name if argument else None
    causes = (each for each in session.findings if each.severity == "error")
    reads = (each for each in causes if each.rule in ("out-of-bounds", "uninitialised-read"))
    session.add(finding, cause=next((each for each in reads if each.call == first.call), None))
