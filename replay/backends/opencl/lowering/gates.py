"""Which commands are held back by user events that are not set yet."""

from collections.abc import Collection, Iterable

from offtrace.tracer.model.order import Gate, Order
from offtrace.tracer.trace.call import ENTERS, RETURNS, Call

Gates = frozenset[int]  # user events that must be set before something can run
NO_GATES: Gates = frozenset()


class UserEvents:
    """Calls need be shown only while some user event is unset, or if they make one or a queue."""

    def __init__(self) -> None:
        self._order = Order()
        self.unset = self._order.unset
        self.current = NO_GATES  # of the latest command

    def enter(self, call: Call) -> None:
        command = self._order.step(ENTERS, call)
        self.current = _ids(command.gates) if command else NO_GATES

    def leave(self, call: Call) -> None:
        self._order.step(RETURNS, call)

    def of_events(self, events: Collection[int]) -> Gates:
        return _ids(self._order.gates_of_events(events)) if self.unset else NO_GATES

    def of_queue(self, queue: int) -> Gates:
        """Of any of its commands."""
        return _ids(self._order.gates_of_queue(queue)) if self.unset else NO_GATES

    def hold(self, gates: Gates) -> bool:
        return not self.unset.keys().isdisjoint(gates)


def _ids(gates: Iterable[Gate]) -> Gates:
    return frozenset(gate.event for gate in gates)
