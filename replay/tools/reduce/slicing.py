"""Writes some of a trace's calls as a trace that runs by itself."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from offtrace.replay.backends.opencl.recorded import NO_WAITS
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.tracer.api import effects, notes
from offtrace.tracer.api.cuda import notes as cuda
from offtrace.tracer.api.omp.notes import HOST_COPY
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.order import is_in_order
from offtrace.tracer.trace.call import BESIDE, ENTERS, RETURNS, Annotation, Call, Note, name_of
from offtrace.tracer.trace.composer import Composer, composing, made_up
from offtrace.tracer.trace.reader import Trace

_QUEUE_MODES = functions_with(effects.QueueMode)
_ENQUEUES, _FINISHES = functions_with(effects.Enqueue), functions_with(effects.Finish)
# These are about the whole run, or name the user's files.
_LEFT_OUT: set[str] = {
    notes.LABEL, notes.STACKS, notes.STACK, notes.TIMES, notes.FORK, notes.WARNING, notes.PROVIDES,
    notes.UNKNOWN_FUNCTION, notes.FAULT, notes.SEGMENT, notes.STOP,
}  # fmt: skip


@dataclass
class Additions:
    """New calls, by the id of the call that they go next to."""

    before: dict[int, list[Call]] = field(default_factory=dict)
    after: dict[int, list[Call]] = field(default_factory=dict)


def lasting_facts(trace: Trace) -> list[Note]:
    """A gap that matters is in the notes of a call that stays."""
    return [fact for fact in trace.index.facts if fact["fact"] not in (*_LEFT_OUT, notes.GAP)]


def write_slice(
    trace: Trace, kept: Collection[int], fault: Fault, path: Path, added: Additions | None = None
) -> Fault:
    """Gives the fault with the new ids of its calls."""
    meta = {"timing": False} | ({} if fault.is_wrong_result else {"keep_outputs": False})
    with composing(path, trace, meta=meta, facts=lasting_facts(trace), is_capsule=True) as composer:
        composer.end_as("exit", 0)
        slicer = _Slicer(composer, kept, fault, added or Additions())
        for step, item in trace.steps(trace.call(fault.call).process):
            slicer.step(step, item)
        slicer.finish_queues()
    return fault.moved(slicer.ids)


class _Slicer:
    """A dropped command may have ordered others. So in OpenCL all events are dropped, and each
    command waits for those before it, unless the fault is that two are not ordered."""

    def __init__(
        self, composer: Composer, kept: Collection[int], fault: Fault, added: Additions
    ) -> None:
        self._composer, self._kept, self._fault, self._added = composer, kept, fault, added
        self.ids: dict[int, int] = {}
        self._count = 0
        self._open: dict[int, Call] = {}  # the copies of the calls that have been entered
        self._is_kept: dict[int, bool] = {}  # by the `command` of notes
        self._outer: dict[int, int] = {}  # each thread's last call that is not inner
        self._definitions = _CudaDefinitions()
        self._busy: dict[int, Call] = {}  # by queue, its last command since a wait
        self._out_of_order: set[int] = set()
        self._racing_queue = 0
        self._left_out = {*_LEFT_OUT}
        self._left_out |= set() if fault.is_wrong_result else {notes.KEPT, cuda.CHANGED}
        self._left_out |= set() if fault.is_rule else {HOST_COPY}

    def step(self, step: int, item: Call | Annotation) -> None:
        if isinstance(item, Annotation):
            # OpenMP's tasks, which say what may race, are in annotations.
            self._annotate(item.process, item.notes, is_kept=self._fault.kind.endswith("-race"))
            return
        if step & ENTERS:
            self._enter(item)
        if not step & RETURNS:
            return
        if copy := self._open.pop(item.id, None):
            copy.return_notes = self._notes(item.return_notes, is_kept=True)
            self._composer.add(RETURNS, copy)
            for call in self._added.after.get(item.id, ()):
                self._add(call, item)
        elif item.return_notes:
            self._annotate(item.process, item.return_notes, is_kept=False)

    def _enter(self, call: Call) -> None:
        if call.inner:  # those of an OpenMP mapper have its inputs
            is_kept = self._outer.get(call.tid) in self._open and bool(call.note(notes.INPUT))
        else:
            is_kept, self._outer[call.tid] = call.id in self._kept, call.id
        if not is_kept:
            if call.entry_notes or call.return_notes:
                self._definitions.save(call)
                self._annotate(call.process, call.entry_notes, is_kept=False)
            return
        for new in self._added.before.get(call.id, ()):
            self._add(new, call)
        copy = replace(call, stack_number=0, depth=int(call.inner))
        copy.entry_notes = [
            *self._definitions.missing_for(call),
            *self._notes(call.entry_notes, is_kept=True),
        ]
        self._order(copy)
        self._composer.add(ENTERS, copy)
        self._open[call.id], self.ids[call.id] = copy, self._count
        self._count += 1

    def _add(self, new: Call, beside: Call) -> None:
        thread = {"process": beside.process, "pid": beside.pid, "tid": beside.tid}
        call = replace(new, id=-1, synthetic=False, **thread)  # type: ignore[arg-type]
        self._order(call)
        self._count = self._composer.add_call(call) + 1

    def _notes(self, old: Sequence[Note], *, is_kept: bool) -> list[Note]:
        """A note with a `command` goes with the call that began that command."""
        return [
            note
            for note in old
            if name_of(note) not in self._left_out
            and (
                self._is_kept.setdefault(note["command"], is_kept) if "command" in note else is_kept
            )
        ]

    def _annotate(self, process: int, old: Sequence[Note], *, is_kept: bool) -> None:
        if kept := self._notes(old, is_kept=is_kept):
            self._composer.add(BESIDE, Annotation(process, 0, 0, kept))

    def _order(self, call: Call) -> None:
        if (mode := _QUEUE_MODES.get(call.function)) and is_in_order(call, mode) is False:
            self._out_of_order.add(call.args.get(mode.queue, call.result))
        if finish := _FINISHES.get(call.function):
            self._busy.pop(call.args[finish.queue], None)
        if not call.args.keys() >= {"command_queue", *NO_WAITS}:
            return
        call.args, queue = call.args | NO_WAITS, call.args["command_queue"]
        for busy in [*self._busy]:
            if busy != self._racing_queue and (busy != queue or busy in self._out_of_order):
                self._finish(busy)
        self._busy[queue] = call
        enqueue = _ENQUEUES.get(call.function)
        if enqueue and call.args.get(enqueue.blocking) and queue not in self._out_of_order:
            del self._busy[queue]
        if self._fault.other_call is not None and call.id in self._fault.calls:
            self._racing_queue = queue if call.id == self._fault.calls[0] else 0

    def finish_queues(self) -> None:
        for queue in [] if self._open else [*self._busy]:
            self._finish(queue)

    def _finish(self, queue: int) -> None:
        self._add(made_up("clFinish", {"command_queue": queue}), self._busy.pop(queue))


class _CudaDefinitions:
    """Only the first call that uses a module or a kernel describes it, and that may be dropped."""

    def __init__(self) -> None:
        self._code: dict[int, Note] = {}
        self._functions: dict[int, Note] = {}

    def save(self, dropped: Call) -> None:
        self._code |= {note["module"]: note for note in dropped.notes(str(cuda.CODE))}
        self._functions |= {note["kernel"]: note for note in dropped.notes(str(cuda.FUNCTION))}

    def missing_for(self, call: Call) -> Iterator[Note]:
        function = self._functions.pop(call.args.get("f", 0), None) if call.kernel else None
        users: list[Mapping[str, int]] = [function] if function else []
        for user in (*users, *call.notes(str(cuda.FUNCTION)), *call.notes(str(cuda.GLOBAL))):
            if code := self._code.pop(user["module"], None):
                yield code
        if function:
            yield function
