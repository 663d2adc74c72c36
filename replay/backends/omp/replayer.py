"""Decides when each OpenMP call is replayed.

All run on one thread, in their blocking form. A call gets its inputs where it was entered and is
issued where it returned, so calls that shared a mapping while they overlapped still share its data.
"""

from collections.abc import Callable, Iterator
from functools import partial

from offtrace.replay.backends.omp import runtime, transfers
from offtrace.replay.backends.omp.constructs import Construct
from offtrace.replay.backends.omp.routines import FREES, LIFE_CYCLE, ROUTINES
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.heartbeat import CURRENT_CALL
from offtrace.replay.engine.kinds import Gap, NotReplayed
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.tracer.analysis.omp.items import KINDS, device_of
from offtrace.tracer.api.omp.constants import USES_HOST_MEMORY
from offtrace.tracer.trace.call import ENTERS, RETURNS, Aside, Call


class Replayer:
    def __init__(self, run: Run) -> None:
        self._s = State(run)
        self._due: dict[Call, Callable[[], None]] = {}  # calls that have been entered
        self._constructs: dict[int, Construct] = {}  # by thread
        self._loaded = 0  # images, counted once for each device
        run.host.users.append(self._in_use)

    def step(self, step: int, call: Call) -> None:
        if call.inner:
            if step & ENTERS and call.entry_notes and call.tid in self._constructs:
                self._constructs[call.tid].take_inputs(call)
            return
        if step & ENTERS:
            self._enter(call)
        if step & RETURNS and call in self._due:
            self._constructs.pop(call.tid, None)
            self._due.pop(call)()
            self._tidy()

    def aside(self, aside: Aside) -> None:
        pass

    def finish(self) -> None:
        """Issues the calls that never returned in the recording."""
        run = self._s.run
        for call in [call for call in self._due if call.duration_ns is None]:
            run.heartbeat[CURRENT_CALL] = call.id
            try:
                self._due.pop(call)()
            except UnreplayableError as error:
                run.findings.skip(call.id, NotReplayed(function=call.function, why=str(error)))

    def outstanding(self) -> Call | None:
        """While it is recorded, even a `nowait` call waits for its work."""
        return None

    def _in_use(self) -> Iterator[Region]:
        yield from self._s.memory.in_use()
        for call in self._due:
            yield from (self._s.run.host.locate(Region.of(note)) for note in call.notes("input"))

    def _enter(self, call: Call) -> None:
        s, name = self._s, call.function
        if call.entry_notes and (missing := call.note("missing")):
            unseen = NotReplayed(function=name, why=missing["text"])
            s.run.findings.skip(call.id, unseen, taints=False)
        elif name in KINDS:
            self._enter_construct(call)
        elif name in ROUTINES:
            self._prepare(call)
            transfers.write_inputs(s, call)
            self._due[call] = partial(ROUTINES[name], s, call)
        elif name in FREES:
            FREES[name](s, call)
        elif name == "__tgt_register_lib":
            self._register(call)
        elif name == "__tgt_unregister_lib":
            self.finish()
            if library := s.images.unregister(call):
                s.forget_globals(library)
        elif name == "__tgt_register_requires":
            s.unified_memory |= bool(call.args["Flags"] & USES_HOST_MEMORY)
            if not s.runtime.offers("__tgt_rtl_init"):  # newer ones only print a complaint
                s.runtime.call(name, call.args)
        elif name in LIFE_CYCLE:
            s.runtime[name]()
            s.started = True

    def _register(self, call: Call) -> None:
        s = self._s
        library = s.images.register(call)
        s.started = True
        s.numbers.targets |= dict.fromkeys(library.targets)

    def _enter_construct(self, call: Call) -> None:
        if not call.note("placement"):
            raise runtime.unknown_layout(call, "launch arguments")
        if device_of(call) is not None and not call.status:
            self._prepare(call)
            construct = self._constructs[call.tid] = Construct(self._s, call)
            construct.take_inputs(call)
            self._due[call] = construct.issue
        elif KINDS[call.function] == "launch":
            text = f"kernel {call.kernel} fell back to the host, so there is nothing to replay"
            self._s.run.findings.skip(call.id, Gap(text=text), taints=False)

    def _prepare(self, call: Call) -> None:
        """Bytes left from before must not pass for a result, unless a call under way needs them."""
        if self._due:
            self._s.overlapped = self._s.overlapped or call.id
            return
        for note in call.notes("output"):
            transfers.poison(self._s, Region.of(note))

    def _tidy(self) -> None:
        if self._loaded != len(self._s.globals):
            self._loaded = len(self._s.globals)
            runtime.remove_image_copies()
        if not self._due:
            self._s.run.host.trim()
