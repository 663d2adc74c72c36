"""In the worker: gives launches their changes, and times the first of each kernel."""

import contextlib
from dataclasses import dataclass, field

from offtrace.replay.engine.probe import Launch, Probe
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.replay.engine.timings import Times, Timing
from offtrace.replay.tools.edit.bench import Bench
from offtrace.replay.tools.edit.changes import Changes, Variant
from offtrace.replay.tools.edit.idle import Idle
from offtrace.replay.tools.edit.variant_builders import Workshops


@dataclass
class Editor(Probe):
    kernels: frozenset[str]
    changes: Changes
    repeat: int = 0
    spoilable: dict[int, list[int]] = field(default_factory=dict)  # keys of operands, by call
    alters_results = True

    _workshops: Workshops = field(default_factory=Workshops)
    _applied: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _watched: Bench | None = None
    _timed: set[str] = field(default_factory=set)
    _idle: dict[str, int | None] = field(default_factory=dict)  # None once it has written anything

    def before(self, run: Run, launch: Launch) -> None:
        call, name = launch.call, launch.call.kernel or ""
        if name not in self.kernels:
            return
        changed = self._workshops.variant(launch, self.changes)
        is_untimed = self.repeat and name not in self._timed and not run.is_second
        is_unproven = self.changes and self._idle.get(name, 0) is not None
        if is_untimed or is_unproven:
            with contextlib.suppress(UnreplayableError):  # held back: a later launch may do
                self._watched = Bench(run, launch)
        if bench := self._watched:
            for key in self.spoilable.get(call.id, ()):
                bench.scrub(self._workshops.variant(launch, Changes()), key)
            if is_untimed:
                self._time(run, launch, bench, changed)
            if is_untimed or call.id in self.spoilable:
                bench.restore()
            self._watched = bench if is_unproven else None
        self._applied.enter_context(changed.applied())

    def after(self, run: Run, launch: Launch) -> None:
        call, name = launch.call, launch.call.kernel or ""
        if name not in self.kernels:
            return
        self._applied.close()
        bench, self._watched = self._watched, None
        if not bench:
            return
        launch.wait()
        if bench.is_as_before():
            bench.run(self._workshops.variant(launch, Changes()))
            if bench.is_as_before():
                self._idle.setdefault(name, call.id)
                return
            bench.restore()
            message = (
                f"launch {call.launch} of the changed {name} wrote nothing; unchanged, it does"
            )
            run.findings.mismatch(call.id, message)
        self._idle[name] = None

    def finish(self, run: Run) -> None:
        for call in self._idle.values():
            if call is not None and not run.is_second:
                run.send(Idle(call))

    def _time(self, run: Run, launch: Launch, bench: Bench, changed: Variant) -> None:
        call = launch.call
        self._timed.add(call.kernel or "")
        unchanged = [self._workshops.variant(launch, Changes())] if self.changes else []
        times = map(Times.of, bench.race([changed, *unchanged], self.repeat))
        run.send(Timing.of(call, *times))
