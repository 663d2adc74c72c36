"""In the worker: reports each change of a few bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from offtrace.replay.engine.launch import Extent, Launch
from offtrace.replay.engine.run import Probe, Run, Stop, UnreplayableError
from offtrace.replay.tools.history.checkpoint_probe import read_from, wait_for_all
from offtrace.tracer.trace.call import ENTERS, RETURNS, Call

When = Literal["before", "after", "call"]  # the first two are of a launch's kernel


class Watch(NamedTuple):
    extent: Extent
    writers: frozenset[int]  # the calls that may change it other than by a kernel
    renewals: frozenset[int]  # those that allocate or free it
    calls: range  # in which it matters


class Observed(NamedTuple):
    watch: int
    call: int
    when: When
    data: bytes
    before: bytes | None  # None if this is the first sight of it


class Reached(NamedTuple):
    """The replay has passed every call that matters."""


@dataclass
class _State:
    data: bytes | None = None
    held: int | None = None  # a writer that had not run yet when it returned


class ElementProbe(Probe):
    """It looks after every launch, since a faulty one may write memory that it was not given."""

    sees_steps = True

    def __init__(self, watches: Sequence[Watch]) -> None:
        self._watches, self._states = watches, [_State() for _ in watches]
        self._writers = frozenset().union(*(watch.writers for watch in watches))
        self._end = max(watch.calls.stop for watch in watches)
        self._unfinished: set[int] = set()  # calls that have begun and not taken effect

    def before_step(self, run: Run, step: int, call: Call) -> None:
        is_held = any(state.held is not None for state in self._states)
        if step & ENTERS and call.id >= self._end and not (self._unfinished or is_held):
            self.finish(run)
            raise Stop
        if call.id in self._writers and step & ENTERS:
            self._unfinished.add(call.id)
            for watch, state in zip(self._watches, self._states, strict=True):
                state.data = None if call.id in watch.renewals else state.data

    def after_step(self, run: Run, step: int, call: Call) -> None:
        is_held = any(state.held is not None for state in self._states)
        if call.id not in self._writers and not is_held:
            return
        if step & RETURNS:
            self._unfinished.discard(call.id)
        is_idle = wait_for_all(run)
        for number, (watch, state) in enumerate(zip(self._watches, self._states, strict=True)):
            if (writer := call.id if call.id in watch.writers else state.held) is not None:
                self._look(run, number, writer, "call")
                state.held = None if is_idle else writer

    def waits_for(self, call: Call) -> bool:
        self._unfinished.add(call.id)
        return True

    def before(self, run: Run, launch: Launch) -> None:
        self._look_at_all(run, launch, "before")

    def after(self, run: Run, launch: Launch) -> None:
        self._look_at_all(run, launch, "after")
        self._unfinished.discard(launch.call.id)

    def _look_at_all(self, run: Run, launch: Launch, when: When) -> None:
        call = launch.call.id
        if not (numbers := [n for n, watch in enumerate(self._watches) if call in watch.calls]):
            return
        try:
            launch.wait()
        except UnreplayableError:
            return
        for number in numbers:
            held = self._states[number].held
            if when == "before" and held is not None:
                self._look(run, number, held, "call")
            else:
                self._look(run, number, call, when)

    def _look(self, run: Run, number: int, call: int, when: When) -> None:
        found, state = read_from(run, self._watches[number].extent), self._states[number]
        data = None if found is None else found.tobytes()
        if data is not None and data != state.data:
            run.send(Observed(number, call, when, data, state.data))
        state.data = data

    def finish(self, run: Run) -> None:
        run.send(Reached())
