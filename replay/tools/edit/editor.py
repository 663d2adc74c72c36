"""In the worker: gives launches their changes, and holds each against the unchanged kernel."""

import contextlib
from dataclasses import dataclass, field
from typing import NamedTuple

from offtrace.replay.backends.ordering import is_unordered
from offtrace.replay.backends.protocols import Variant
from offtrace.replay.backends.registry import backend_of
from offtrace.replay.backends.shared.changes import Changes, UnfitError
from offtrace.replay.engine.heartbeat import RESULTS
from offtrace.replay.engine.judging import Judge
from offtrace.replay.engine.kinds import Differs, Finding, NonDeterministic, NotCompared, Remark
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.pixels import places_in, position_namer
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.run import Probe, Run, UnreplayableError
from offtrace.replay.engine.timings import Times, Timing
from offtrace.replay.tools.edit.bench import Bench, Contents, differing_keys
from offtrace.replay.tools.edit.idle import Idle
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.symbols import short_name


class RunningUnchanged(NamedTuple):
    """If the worker now dies, this kernel's unchanged version is the cause. None once it ran."""

    kernel: str | None


class UnsteadyOriginal(Finding):
    template = (
        "{name} differs from the unchanged {kernel}'s, but that is non-deterministic: it changes "
        "from one run to the next"
    )
    name: str
    kernel: str | None


class _Reference(NamedTuple):
    bench: Bench
    original: Variant
    outputs: Contents


class _Unchecked(NamedTuple):
    """A changed launch that could not be held against the unchanged one."""

    call: Call
    why: str
    outputs: set[Provenance]


@dataclass
class Editor(Probe):
    kernels: frozenset[str]
    changes: Changes
    repeat: int = 0
    scrubbable: dict[int, list[int]] = field(default_factory=dict)  # keys of operands, by call
    broken: dict[str, str] = field(default_factory=dict)  # how an unchanged kernel fails
    alters_results = True

    _builders: VariantBuilders = field(default_factory=VariantBuilders)
    _applied: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _reference: _Reference | None = None
    _unchecked: dict[str, _Unchecked] = field(default_factory=dict)  # by kernel
    _begun: set[str] = field(default_factory=set)
    _settled: set[str] = field(default_factory=set)  # kernels that have a finding
    _timed: set[str] = field(default_factory=set)
    _idle: dict[str, int | None] = field(default_factory=dict)  # None once it has written anything

    @property
    def replaces_code(self) -> bool:
        return bool(self.changes.source)

    def before(self, run: Run, launch: Launch) -> None:
        call, name = launch.call, launch.call.kernel or ""
        if name not in self.kernels:
            return
        changed = self._builders.variant(launch, self.changes)
        if self.changes and name not in self._begun:
            self._announce(run, call)
        wants_time = self.repeat and name not in self._timed and not run.is_confirmation
        wants_reference = self.changes and name not in self._settled and not run.is_confirmation
        if wants_time or wants_reference or call.id in self.scrubbable:
            try:
                bench = Bench(run, launch)
            except UnreplayableError as error:  # held back: a later launch may be timed
                self._leave_unchecked(launch, str(error))
            else:
                self._reference = self._run_original(run, launch, bench) if self.changes else None
                if wants_time:
                    self._time(run, call, bench, changed)
                bench.load(bench.inputs)
        self._applied.enter_context(changed.applied())

    def _announce(self, run: Run, call: Call) -> None:
        name, source = call.kernel or "", self.changes.source
        self._begun.add(name)
        run.conditions.change(f"kernel {name}")
        # The file is source text or a compiled program, and each backend takes what it knows.
        forms = (source.data, source.data.decode(errors="replace")) if source else ()
        if forms and backend_of(call).is_unordered(forms, name):
            run.conditions.is_unordered[name] = True

    def _run_original(self, run: Run, launch: Launch, bench: Bench) -> _Reference | None:
        call, name = launch.call, launch.call.kernel or ""
        if name in self.broken:
            self._leave_unchecked(launch, f"unchanged, it {self.broken[name]}")
            return None
        run.send(RunningUnchanged(name))
        try:
            original = self._builders.variant(launch, Changes())
            for key in self.scrubbable.get(call.id, ()):
                bench.scrub(original, key)
            outputs = bench.outputs_of(original)
        except (UnreplayableError, UnfitError) as error:
            self._leave_unchecked(launch, f"the unchanged kernel does not run ({error})")
            return None
        finally:
            run.send(RunningUnchanged(None))
        if differing_keys(outputs, bench.inputs):
            self._idle[name] = None
        else:
            self._idle.setdefault(name, call.id)
        return _Reference(bench, original, outputs)

    def _leave_unchecked(self, launch: Launch, why: str) -> None:
        if self.changes:
            outputs = {op.provenance for op in launch.operands() if op.declared_access != "read"}
            self._unchecked[launch.call.kernel or ""] = _Unchecked(launch.call, why, outputs)

    def _time(self, run: Run, call: Call, bench: Bench, changed: Variant) -> None:
        self._timed.add(call.kernel or "")
        unchanged = [self._reference.original] if self._reference else []
        times = map(Times.of, bench.race([changed, *unchanged], self.repeat))
        run.send(Timing.of(call, *times))

    def after(self, run: Run, launch: Launch) -> None:
        self._applied.close()
        reference, self._reference = self._reference, None
        if not reference:
            return
        launch.wait()
        run.heartbeat[RESULTS] += 1
        found = reference.bench.contents()
        if keys := differing_keys(reference.outputs, found):
            again = reference.bench.outputs_of(reference.original)
            reference.bench.load(found)
            for key in keys:
                self._judge(run, launch.call, reference, key, found, again)

    def _judge(
        self,
        run: Run,
        call: Call,
        reference: _Reference,
        key: int,
        found: Contents,
        again: Contents,
    ) -> None:
        """Only the unchanged kernel's noise can excuse a difference."""
        operand, tolerance = reference.bench.operands[key], run.options.tolerance
        dtype = tolerance.dtype or operand.dtype()
        judge = Judge(dtype, tolerance, is_unordered=is_unordered(run, call))
        judge.add(0, found[key], reference.outputs[key], again[key])
        context = f"; written by launch {call.launch} ({short_name(call.kernel)})"
        sides, place = ("changed", "unchanged"), position_namer(places_in(operand))
        match judge.finding(operand.name, operand.size, place, context, sides):
            case None:
                return
            case Differs() as finding if type(finding) is Differs:
                run.findings.mismatch(call.id, finding)
            case NonDeterministic():  # it may have state that the extra runs have changed
                run.findings.skip(call.id, UnsteadyOriginal(name=operand.name, kernel=call.kernel))
            case finding:
                run.findings.skip(call.id, finding, taints=False)
                return
        self._settled.add(call.kernel or "")

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        for name, (_, why, outputs) in list(self._unchecked.items()):
            if read_back.source.provenance in outputs:
                del self._unchecked[name]
                text = f"the changed {name} is checked only against the recorded results: {why}"
                run.findings.note(Remark(text=text))

    def finish(self, run: Run) -> None:
        for call, why, _ in self._unchecked.values():
            what = f"the output of the changed launch {call.launch} ({short_name(call.kernel)})"
            run.findings.skip(call.id, NotCompared(what=what, why=why), taints=False)
        for call_id in self._idle.values():
            if call_id is not None:
                run.send(Idle(call_id))
