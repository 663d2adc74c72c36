"""In the worker: examines each launch for what it does outside of its rights."""

from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np

from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.replay.tools.sanitize import experiment, guarding, masks
from offtrace.replay.tools.sanitize.experiment import NotChecked, Plan
from offtrace.replay.tools.sanitize.first_nan import has_non_finite
from offtrace.replay.tools.sanitize.guarding_probe import GuardingProbe, stopped_by_a_fault
from offtrace.replay.tools.sanitize.skimming import Skimmer
from offtrace.replay.tools.sanitize.stage import Contents, Stage
from offtrace.replay.tools.sanitize.trials import Trials

_READ_RULES = "out-of-bounds", "uninitialised-read"
_LEAST_TAIL = 16  # bytes; fewer may be the padding of a struct
_SETUPS_A_KERNEL = 16  # after so many, only a kernel's 32nd, 64th... launches get trials
# Every launch is examined in full until so many have been, or so much memory has been compared.
_THOROUGH_LAUNCHES, _THOROUGH_BYTES = 256, 1 << 28


class LaunchProbe(GuardingProbe):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._builders = VariantBuilders()
        self._trials: Trials | None = None
        self._read_only: Contents = {}
        self._launches: Counter[str | None] = Counter()
        self._setups: dict[str | None, set[Hashable]] = defaultdict(set)
        self._known: dict[str | None, set[object]] = defaultdict(set)  # roles, by kernel
        self._saw_non_finite = False
        self._skimmer = Skimmer()
        self._is_due = self._is_skimmed = self._saw_overrun = False
        self._compared_bytes = 0

    @property
    def _is_thorough(self) -> bool:
        is_early = self._launches.total() <= _THOROUGH_LAUNCHES
        return not self._plan.skims or (is_early and self._compared_bytes < _THOROUGH_BYTES)

    def before(self, run: Run, launch: Launch) -> None:
        self._is_due = launch.call.id in self._plan.chosen and self._needs_trials(launch)
        may_skim = not (self._is_due or self._is_thorough or self._saw_overrun)
        with stopped_by_a_fault(run):
            self._is_skimmed = may_skim and self._skimmer.skims(run, launch)
        if not self._is_skimmed:
            super().before(run, launch)

    def after(self, run: Run, launch: Launch) -> None:
        if not self._is_skimmed:
            super().after(run, launch)

    def finish(self, run: Run) -> None:
        with stopped_by_a_fault(run):
            self._skimmer.check(run)

    def _begin(self, run: Run, launch: Launch, stage: Stage) -> None:
        call, plan, self._trials, self._read_only = launch.call, self._plan, None, {}
        self._skimmer.check(run)
        if call.id not in plan.chosen and call.id not in plan.forced:
            return
        for reason in stage.unguarded:
            run.send(NotChecked(call.id, ("out-of-bounds",), reason))
        if why := guarding.why_not_rerun(launch):
            run.send(NotChecked(call.id, _READ_RULES, f"the launch cannot be run again: {why}"))
        elif self._is_due or call.id in plan.forced:
            try:
                self._trials = Trials(stage, self._builders.variant(launch, Changes()).run)
            except UnreplayableError as error:
                run.send(
                    NotChecked(call.id, _READ_RULES, f"the launch cannot be run again: {error}")
                )
        if self._trials:
            stage.save_inputs()
            self._trials.run_ahead(one_by_one=call.id in plan.one_by_one)
        if self._trials or self._is_thorough:
            self._read_only = {
                key: stage.inputs[key] if stage.inputs else stage.operands[key].read()
                for key in stage.read_only
            }
            self._compared_bytes += sum(map(len, self._read_only.values()))
        elif stage.read_only:
            run.send(experiment.Skimmed([call.id]))

    def _needs_trials(self, launch: Launch) -> bool:
        """A repeat has the same memory, values and sizes as before."""
        call, setups = launch.call, self._setups[launch.call.kernel]
        self._launches[call.kernel] += 1
        if self._plan.tries_all:
            return True
        if len(setups) >= _SETUPS_A_KERNEL:
            return self._launches[call.kernel].bit_count() == 1
        shape = [value for name, value in call.args.items() if name.endswith(("size", "offset"))]
        keys = tuple(each.key for each in launch.operands())
        setup = keys, tuple(each.data for each in launch.values()), str(shape)
        is_new = setup not in setups
        setups.add(setup)
        return is_new

    def _end(self, run: Run, stage: Stage) -> None:
        call, trials = stage.call, self._trials
        if call.id in self._plan.chosen:
            stage.check_guards()
            results = stage.read() if trials else {}
            self._check_read_only(run, stage, results)
            if trials:
                self._check_dependences(run, stage, trials, results)
            for overrun in stage.overruns.values():
                run.send(overrun)
            self._saw_overrun |= bool(stage.overruns)
            if self._plan.skims:
                stage.fill_guards({})
                self._skimmer.remember(stage.guarded)
        run.send(experiment.Examined(call.id, bool(trials)))

    def _check_read_only(self, run: Run, stage: Stage, results: Contents) -> None:
        for key, before in self._read_only.items():
            changed = before != (results[key] if results else stage.operands[key].read())
            for zone, (owner, holes) in stage.holes.items():
                if owner == key and stage.usual(zone) != experiment.FILLING:
                    changed &= ~holes
            if changed.any():
                offset = int(np.argmax(changed))
                run.send(experiment.ReadOnlyWrite(stage.call.id, stage.subjects[key], offset))

    def _check_dependences(self, run: Run, stage: Stage, trials: Trials, results: Contents) -> None:
        known = self._known[stage.call.kernel]
        for dependence in trials.dependences(results, known):
            known.add(dependence.zone.role)
            run.send(dependence)
        if trials.is_erratic:
            why = "its results change from run to run, which may hide what they depend on"
            run.send(NotChecked(stage.call.id, _READ_RULES, why))
        for key, operand in stage.operands.items():
            if not self._saw_non_finite and has_non_finite(results[key], operand.dtype):
                self._report_non_finite(run)

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        digest, source = masks.digest_of(masks.comparable(read_back)), read_back.source
        run.send(experiment.CameBack(read_back.call, read_back.address, digest))
        self._check_result(run, read_back)
        is_open = source.writer and not self._saw_non_finite
        if is_open and has_non_finite(np.ascontiguousarray(read_back.found), source.dtype):
            self._report_non_finite(run)

    def _check_result(self, run: Run, read_back: ReadBack) -> None:
        found, source = read_back.found, read_back.source
        tail = (
            0 if source.all_written or found.ndim > 1 else masks.unwritten_tail(found, run.poison)
        )
        # The program's own data may look like the filling.
        if tail >= _LEAST_TAIL and bytes(read_back.expected)[-tail:] != found[-tail:].tobytes():
            about = source.name, len(found), tail, source.writer
            run.send(experiment.UnwrittenResult(read_back.call, *about))

    def _report_non_finite(self, run: Run) -> None:
        self._saw_non_finite = True
        run.send(experiment.SawNonFinite())
