"""Follows which results depend on a kernel that adds floats in an order that is not fixed."""

from offtrace.replay.backends.registry import backend_of
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.provenance import NO_LAUNCHES, Launches
from offtrace.replay.engine.run import Probe, Run
from offtrace.tracer.trace.call import Call


def is_unordered(run: Run, launch: Call) -> bool:
    known, kernel = run.conditions.is_unordered, launch.kernel or ""
    if kernel not in known:
        backend = backend_of(launch)
        answer = backend.is_unordered(backend.launch_config(run.trace, launch).code, kernel)
        # On the recorded set-up, nothing but the order can change how the same code rounds.
        known[kernel] = not run.conditions.changed_set_up if answer is None else answer
    return known[kernel]


class OrderFollower(Probe):
    """A read-back is affected if its `depends_on` has one of the `unordered_launches`."""

    def before(self, run: Run, launch: Launch) -> None:
        number, launches, operands = launch.call.launch or 0, NO_LAUNCHES, launch.operands()
        if is_unordered(run, launch.call):
            run.conditions.unordered_launches |= 1 << number
            launches = Launches((number,))
        for operand in operands:
            launches |= operand.provenance.launches
        for operand in operands:
            if operand.declared_access != "read":
                operand.provenance.launches = launches
