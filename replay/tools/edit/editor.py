"""In the worker: gives launches their changes, and times the first of each kernel."""

import contextlib
from dataclasses import dataclass, field

from offtrace.replay.backends.protocols import Variant
from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.kinds import Finding
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.run import Probe, Run, UnreplayableError
from offtrace.replay.engine.timings import Times, Timing
from offtrace.replay.tools.edit.bench import Bench
from offtrace.replay.tools.edit.idle import Idle
from offtrace.replay.tools.edit.variant_builders import VariantBuilders


class WroteNothing(Finding):
    template = "launch {launch} of the changed {kernel} wrote nothing; unchanged, it does"
    launch: int | None
    kernel: str


@dataclass
class Editor(Probe):
    kernels: frozenset[str]
    changes: Changes
    repeat: int = 0
    spoilable: dict[int, list[int]] = field(default_factory=dict)  # keys of operands, by call
    alters_results = True

    _builders: VariantBuilders = field(default_factory=VariantBuilders)
    _applied: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _watched: Bench | None = None
    _timed: set[str] = field(default_factory=set)
    _idle: dict[str, int | None] = field(default_factory=dict)  # None once it has written anything

    def before(self, run: Run, launch: Launch) -> None:
        call, name = launch.call, launch.call.kernel or ""
        if name not in self.kernels:
            return
        changed = self._builders.variant(launch, self.changes)
        is_untimed = self.repeat and name not in self._timed and not run.is_confirmation
        is_unproven = self.changes and self._idle.get(name, 0) is not None
        if is_untimed or is_unproven:
            with contextlib.suppress(UnreplayableError):  # held back: a later launch may do
                self._watched = Bench(run, launch)
        if bench := self._watched:
            for key in self.spoilable.get(call.id, ()):
                bench.scrub(self._builders.variant(launch, Changes()), key)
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
            bench.run(self._builders.variant(launch, Changes()))
            if bench.is_as_before():
                self._idle.setdefault(name, call.id)
                return
            bench.restore()
            run.findings.mismatch(call.id, WroteNothing(launch=call.launch, kernel=name))
        self._idle[name] = None

    def finish(self, run: Run) -> None:
        for call in self._idle.values():
            if call is not None and not run.is_confirmation:
                run.send(Idle(call))

    def _time(self, run: Run, launch: Launch, bench: Bench, changed: Variant) -> None:
        call = launch.call
        self._timed.add(call.kernel or "")
        unchanged = [self._builders.variant(launch, Changes())] if self.changes else []
        times = map(Times.of, bench.race([changed, *unchanged], self.repeat))
        run.send(Timing.of(call, *times))
