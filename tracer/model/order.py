"""Which commands are guaranteed to end before others begin, whatever happened in this run.

The guarantees come from in-order queues, wait lists, markers, barriers, user events, OpenMP's tasks
and waits on the host. Host threads count as one, since a trace does not show their locks.

Commands are laid out in chains, each of which runs in order. A command keeps the last member of
every other chain that precedes it (a vector clock), so a question takes constant time. Once the
host has learnt that a command is complete, the time of that replaces its place in the clocks.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from offtrace.tracer.api import effects as declared
from offtrace.tracer.api.omp import notes as omp
from offtrace.tracer.api.opencl.notes import NOTIFIED
from offtrace.tracer.model.declared import as_list, effects_of, value_of
from offtrace.tracer.model.omp.items import is_nowait
from offtrace.tracer.model.omp.tasks import Tasks
from offtrace.tracer.trace.call import ENTERS, RETURNS, Annotation, Call, Note
from offtrace.tracer.trace.reader import Trace

_NO_CALL = -1


@dataclass(slots=True, eq=False)
class _Chain:
    incomplete: "deque[Command]" = field(default_factory=deque)
    length: int = 0


@dataclass(slots=True, eq=False)
class Gate:
    """A user event, or the end of a host task."""

    event: int
    opened: float = math.inf


@dataclass(slots=True, eq=False)
class Command:
    """Times count the steps that `Order` has taken."""

    call: int
    enqueued: int
    chain: _Chain
    position: int
    after: "Mapping[_Chain, Command]"
    gates: frozenset[Gate]  # that it waits for, directly or through other commands
    completed: float = math.inf  # when the host learnt of that
    # A `nowait` construct whose task is not recorded, so that it is ordered only as it ran.
    deferred: bool = False
    is_task: bool = False  # one whose task is recorded

    @property
    def is_complete(self) -> bool:
        return self.completed < math.inf

    def precedes(self, other: "Command") -> bool:
        if self.chain is other.chain:
            return self.position < other.position
        if (last := other.after.get(self.chain)) and self.position <= last.position:
            return True
        return self.completed < max([other.enqueued, *(gate.opened for gate in other.gates)])

    def is_unordered_with(self, other: "Command") -> bool:
        """Ask once both are complete or the trace has ended: a later user event may order them."""
        return not (self is other or self.precedes(other) or other.precedes(self))


@dataclass(slots=True)
class _Queue:
    in_order: bool = True
    # Each earlier command is in `open`, or is `barrier`, or precedes one of them.
    open: deque[Command] = field(default_factory=deque)
    barrier: Command | None = None  # all later commands wait for it
    idle: list[_Chain] = field(default_factory=list)  # they precede all later commands


class Order:
    """Give it every step of one process. It keeps only commands that may be incomplete."""

    def __init__(self) -> None:
        self._now = 0
        self._queues: dict[int, _Queue] = defaultdict(_Queue)
        self._events: dict[int, Command] = {}
        self._event_of: dict[Command, int] = {}
        self.unset: dict[int, Gate] = {}  # user events
        self._awaited: dict[int, list[Command]] = {}  # by the call whose return completes them
        self._tasks = Tasks[Command]()
        self._target_tasks: dict[int, Command] = {}  # whose call is still to come
        self._host_tasks: dict[int, tuple[Command, Gate, list[Command]]] = {}  # with predecessors

    def step(self, point: int, item: Call | Annotation) -> Command | None:
        """Gives the command that a call submits, at its entry."""
        self._now += 1
        if isinstance(item, Annotation):
            ended = (note["event"] for note in item.notes if NOTIFIED.matches(note))
            self._complete(self._commands_of(ended))
            for note in item.notes:
                self._follow_tasks(note)
            return None
        command = self._enter(item) if point & ENTERS and not item.status else None
        if point & RETURNS:
            self._now += 1
            self._complete(self._awaited.pop(item.id, ()))
        return command

    def gates_of_events(self, events: Collection[int]) -> set[Gate]:
        """The user events that must still be set before these events can complete."""
        own = {self.unset[event] for event in events if event in self.unset}
        return own | _closed(self._commands_of(events))

    def gates_of_queue(self, queue_id: int) -> set[Gate]:
        queue = self._queues[queue_id]
        return _closed([*queue.open, *filter(None, [queue.barrier])])

    def _enter(self, call: Call) -> Command | None:
        command = None
        for effect in () if call.inner else effects_of(call.function):
            match effect:
                case declared.Enqueue():
                    command = self._enqueue(call, effect)
                case declared.Finish(name):
                    queue = self._queues[call.args[name]]
                    self._awaited[call.id] = [*queue.open, *filter(None, [queue.barrier])]
                case declared.Wait(name):
                    self._awaited[call.id] = self._commands_of(as_list(call.args[name]))
                case declared.Poll(name, question, status, answer):
                    states = as_list(call.args[answer]) if call.args[question] == status else []
                    if states and states[0] <= 0:
                        self._awaited[call.id] = self._commands_of([call.args[name]])
                case declared.QueueMode():
                    self._set_mode(call, effect)
                case declared.UserEvent(name):
                    self.unset[value_of(call, name)] = Gate(value_of(call, name))
                case declared.Signal(name) if call.args[name] in self.unset:
                    self.unset.pop(call.args[name]).opened = self._now
                case declared.Directive() | declared.Copy() | declared.Fill() if not command:
                    command = self._without_queue(call)
        return command

    def _without_queue(self, call: Call) -> Command:
        """It runs in its call, unless it is the work of a task."""
        task = call.note(omp.IN_TASK) if self._target_tasks else None
        if task and (command := self._target_tasks.pop(task["number"], None)):
            command.call, command.is_task = call.id, True
            return command
        command = self._add(call.id, [], [], [])
        command.deferred = is_nowait(call)
        self._awaited[call.id] = [command]
        return command

    def _follow_tasks(self, note: Note) -> None:
        if omp.TASK.matches(note):
            self._add_task(note)
        elif omp.TASK_WAIT.matches(note):
            self._complete(self._tasks.awaited_by(note))
        elif omp.HOST_TASK.matches(note) and note["number"] in self._host_tasks:
            command, gate, earlier = self._host_tasks[note["number"]]
            self._complete([command] if note["ended"] else earlier)
            if note["ended"]:
                gate.opened = self._now
                del self._host_tasks[note["number"]]

    def _add_task(self, task: omp.Task) -> None:
        """What a host task does precedes the tasks that depend on it, as with a user event."""
        earlier, gate = self._tasks.predecessors(task), Gate(0)
        if not task["number"]:
            self._complete(earlier)
            return
        gates = [*_closed(earlier)] + [gate] * (not task["target"])
        self._tasks.add(task, command := self._add(_NO_CALL, earlier, gates, []))
        if task["target"]:
            self._target_tasks[task["number"]] = command
        else:
            self._host_tasks[task["number"]] = command, gate, earlier

    def _set_mode(self, call: Call, mode: declared.QueueMode) -> None:
        queue = self._queues[value_of(call, mode.queue)]
        if (in_order := is_in_order(call, mode)) is not None and in_order != queue.in_order:
            queue.in_order = in_order  # a change waits for the queue's commands
            self._awaited[call.id] = [*queue.open, *filter(None, [queue.barrier])]

    def _commands_of(self, events: Iterable[int]) -> list[Command]:
        return [self._events[event] for event in events if event in self._events]

    def _enqueue(self, call: Call, effect: declared.Enqueue) -> Command:
        queue, waits = self._queues[call.args[effect.queue]], as_list(call.args.get(effect.waits))
        while queue.open and queue.open[0].completed < math.inf:
            queue.open.popleft()
        earlier = [*filter(None, [queue.barrier]), *self._commands_of(waits)]
        follows_all = effect.role != "work" and not waits
        covered = [*queue.open] if follows_all else []
        gates = [self.unset[event] for event in waits if event in self.unset]
        command = self._add(call.id, earlier + covered, gates, queue.idle)
        if follows_all:
            queue.open.clear()
        if queue.in_order or effect.role == "barrier":
            queue.barrier = command
            if follows_all:
                queue.idle = list(command.after)
        else:
            queue.open.append(command)
        for event in as_list(call.args.get(effect.event)):
            self._events[event], self._event_of[command] = command, event
        if call.args.get(effect.blocking):
            self._awaited[call.id] = [command]
        return command

    def _add(
        self, call: int, earlier: list[Command], gates: list[Gate], idle: list[_Chain]
    ) -> Command:
        earlier = [each for each in earlier if each.completed == math.inf]
        chain = next((each.chain for each in earlier if each.chain.incomplete[-1] is each), None)
        after: Mapping[_Chain, Command]
        if chain and len(earlier) == 1:
            after = earlier[0].after  # the usual case shares its clock
        else:
            after = _latest(other for each in earlier for other in (each, *each.after.values()))
        while not chain and idle:
            spare = idle.pop()  # another queue may have extended it since
            if not spare.incomplete or after.get(spare) is spare.incomplete[-1]:
                chain = spare
        chain = chain or _Chain()
        gates += (gate for each in earlier for gate in each.gates if gate.opened == math.inf)
        command = Command(call, self._now, chain, chain.length, after, frozenset(gates))
        chain.length += 1
        chain.incomplete.append(command)
        return command

    def _complete(self, commands: Iterable[Command]) -> None:
        for command in commands:
            for last in (command, *command.after.values()) if command.completed == math.inf else ():
                while last.completed == math.inf:
                    done = last.chain.incomplete.popleft()
                    done.completed = self._now
                    self._events.pop(self._event_of.pop(done, 0), None)


def _closed(commands: Iterable[Command]) -> set[Gate]:
    return {gate for each in commands for gate in each.gates if gate.opened == math.inf}


def _latest(commands: Iterable[Command]) -> dict[_Chain, Command]:
    """The last incomplete one of each chain."""
    latest: dict[_Chain, Command] = {}
    for each in commands:
        if each.completed == math.inf and each.position >= latest.get(each.chain, each).position:
            latest[each.chain] = each
    return latest


def is_in_order(call: Call, mode: declared.QueueMode) -> bool | None:
    """Whether the queue runs in order after this call; None if the call leaves that as it was."""
    flags = call.args[mode.flags] or 0
    if isinstance(flags, list):
        flags = dict(zip(flags[::2], flags[1::2], strict=True)).get(mode.key, 0)
    if not mode.enable:
        return not flags & mode.out_of_order
    return not call.args[mode.enable] if flags & mode.out_of_order else None


def incomplete_calls(trace: Trace, process: int) -> set[int]:
    """The calls whose commands the program never saw complete."""
    order = Order()
    commands = [order.step(*step) for step in trace.steps(process)]
    return {each.call for each in commands if each and not each.is_complete}
