"""Errors, leaks and wasted work."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from offtrace.tracer.analysis import cases
from offtrace.tracer.analysis.findings import Finding, Findings
from offtrace.tracer.analysis.listing import arguments_text
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.races import bytes_in_both, candidates_in
from offtrace.tracer.analysis.text import counted, suggested
from offtrace.tracer.analysis.waste import Waste
from offtrace.tracer.api import effects as declared
from offtrace.tracer.api import notes
from offtrace.tracer.model.declared import effects_of, functions_with
from offtrace.tracer.model.effects import Transfers
from offtrace.tracer.model.lifetimes import LateUse, Lifetimes
from offtrace.tracer.model.model import Detail, Model
from offtrace.tracer.model.order import is_in_order
from offtrace.tracer.model.references import uncounted_kinds
from offtrace.tracer.model.snapshots import has_snapshot, holds_snapshot
from offtrace.tracer.trace.batch import Batch, Group, batches
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import plain_site
from offtrace.tracer.trace.symbols import short_name

_SHORT = 60  # characters
_COMMANDS = {*functions_with(declared.Enqueue), *functions_with(declared.Directive)}
_FETCHES = {
    name
    for name, copy in functions_with(declared.Copy).items()
    if isinstance(copy.target, declared.Host)
} | {name for name, each in functions_with(declared.Described).items() if each.subject == "memory"}
_TRANSFERS = {
    name: enqueue
    for name, enqueue in functions_with(declared.Enqueue).items()
    if any(
        isinstance(each, declared.Copy | declared.Fill | declared.Map) for each in effects_of(name)
    )
}
_MODES = functions_with(declared.QueueMode)
# Until a user event is set, commands need not run in the order of their calls.
_GATES = {
    **dict.fromkeys(functions_with(declared.UserEvent), 1),
    **dict.fromkeys(functions_with(declared.Signal), -1),
}
_FOR_GOOD = 1 << 62


@dataclass(frozen=True)
class CheckReport:
    """The fields are the keys of `check --json`."""

    status: Literal["clean", "faulty", "incomplete"]
    findings: list[Finding]
    unchecked: list[str]


def findings_of(trace: Trace) -> list[Finding]:
    """Errors first, and then the most bytes first."""
    return check(trace).findings


def check(trace: Trace) -> CheckReport:
    return _Check(trace).run()


def first_gap(trace: Trace) -> float:
    """The first call before which others may be missing. A gap in no record may be anywhere."""
    places = dict.fromkeys((gap["text"] for gap in trace.facts(notes.GAP)), math.inf)
    for batch in batches(trace) if places else ():
        for call, gap in batch.notes_by_call(notes.GAP):
            places[gap["text"]] = min(places.get(gap["text"], call), call)
    return min((0 if call == math.inf else call for call in places.values()), default=math.inf)


class _Check:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._names = trace, Names(trace.table)
        self._findings = Findings()
        # Only counted objects can leak or be used too late. Most queries then stay packed.
        self._lifetimes = Lifetimes(with_uses=True, ignored_kinds=uncounted_kinds(trace))
        self._model, self._waste = Model(trace, Detail.CHANGES), Waste()
        self._synthetic: list[Column] = [np.empty(0, np.int64)]
        self._gap, self._past_gap = first_gap(trace), False
        self._met_snapshot = False  # in the batches so far
        self._has_gates = self._out_of_order = False
        self._transfer_queues, self._all_block = set[int](), len(trace.index.threads) == 1

    def run(self) -> CheckReport:
        trace = self._trace
        for batch in batches(trace):
            self._synthetic.append(batch.columns.id[batch.synthetic])
            self._met_snapshot |= holds_snapshot(trace, batch.columns)
            missing = [] if self._past_gap else [c for c, _ in batch.notes_by_call(notes.MISSING)]
            if missing and self._has_snapshot:  # as after an attach
                self._gap = min(self._gap, *missing)
            self._add_failures(batch)
            self._note_queues(batch)
            for use in self._lifetimes.advance(batch):
                self._add_late_use(batch, use)
            self._find_waste(batch)
        if self._waste.first_unknown is not None:
            self._gap = min(self._gap, self._waste.first_unknown)
        self._add_dangling_arguments()
        self._add_races()
        if trace.index.ending == "signal":
            self._add_unfinished_calls()
        whole_run = trace.index.ending == "exit" and self._gap == math.inf
        whole_run &= not trace.facts(notes.SEGMENT)
        if whole_run:
            self._add_leaked_objects()
            self._add_leaked_memory()
        self._findings.merge(self._waste.finish(whole_run=whole_run))
        findings, unchecked = self._findings.in_order(), self._unchecked()
        for finding in findings:
            finding.site = plain_site(trace.site(finding.call))
        if findings:
            return CheckReport("faulty", findings, unchecked)
        return CheckReport("incomplete" if self._gap < math.inf else "clean", findings, unchecked)

    @cached_property
    def _has_snapshot(self) -> bool:
        """In any batch, later ones too. Few traces raise the question, so it may take a pass."""
        return self._met_snapshot or has_snapshot(self._trace)

    def _unchecked(self) -> list[str]:
        trace, said = self._trace, []
        if trace.truncated:
            said.append("the trace is truncated, so its last calls are missing")
        said += (f"the trace has a gap: {gap['text']}" for gap in trace.facts(notes.GAP))
        if (unknown := self._waste.first_unknown) is not None:
            said.append(f"the device and the transfers of call {unknown} are unknown")
        if self._gap < math.inf:
            said.append(
                f"calls or their effects are missing from call {self._gap} on, so leaks, and "
                "later wasted transfers and uses after release, cannot be found"
            )
        if self._met_snapshot or trace.index.ending == "detach":
            said.append("the trace holds only a part of the run, and the other calls are missing")
        if trace.facts(notes.SEGMENT):
            said.append(
                "each segment of a --last recording starts afresh, so leaks cannot be found"
            )
        elif trace.index.ending != "exit":
            said.append("the trace does not reach the program's own exit, so leaks cannot be found")
        if trace.meta.get("calls_only"):
            said.append("without data, duplicate transfers and round trips cannot be found")
        if self._has_gates:
            said.append("transfers are not judged while a user event is unset")
        if undecided := self._waste.undecided:
            said.append(
                f"{counted(undecided, 'transfer')} sent the same bytes again, but the trace does "
                "not show whether a kernel had changed them"
            )
        return list(dict.fromkeys(said))

    def _interruptions(self, batch: Batch) -> list[tuple[float, int]]:
        """The calls from which on `Waste` must forget what it knows, the last one first."""
        found: list[tuple[float, int]] = []
        for name, group in batch.groups.items():
            if name in _GATES:
                self._has_gates = True
                found += ((call, _GATES[name]) for call in group.ids[group.succeeded].tolist())
            elif name in _COMMANDS:  # once it is fixed, it will use what was sent for it
                found += ((call, 0) for call in group.ids[~group.succeeded].tolist())
        if not self._past_gap and len(ids := batch.columns.id) and self._gap <= ids[-1] + 1:
            self._past_gap = True
            found.append((self._gap, _FOR_GOOD))
        return sorted(found, reverse=True)

    def _find_waste(self, batch: Batch) -> None:
        waste, ahead = self._waste, self._interruptions(batch)
        waste.begin(batch, fetches=not _FETCHES.isdisjoint(batch.groups))
        for effect in self._model.scan(batch):
            if ahead and not isinstance(effect, Transfers):
                call = effect.call if isinstance(effect.call, int) else effect.call.id
                while ahead and ahead[-1][0] <= call:
                    waste.interrupt(ahead.pop()[1])
            waste.take(effect)
        for _, pauses in reversed(ahead):
            waste.interrupt(pauses)

    def _add_failures(self, batch: Batch) -> None:
        calls = batch.columns
        for name, group in batch.groups.items():
            faults = self._faults(batch, group)
            if not len(faults):
                continue
            # The same failure on another line is another finding.
            causes = calls.status[faults].astype(np.int64) << 32 | calls.stack[faults]
            for first in np.sort(np.unique(causes, return_index=True)[1]).tolist():
                failed = faults[causes == causes[first]]
                site = self._trace.stacks.site(int(calls.stack[failed[0]]))
                line = (site.path, site.line) if site and site.line else None
                key = name, int(calls.status[failed[0]]), line
                if key not in self._findings:
                    self._findings[key] = self._failure(batch, failed[:1])
                ids, time = calls.id[failed], int(calls.duration_ns[failed].sum())
                self._findings[key].add(ids[:16].tolist(), len(ids), time_ns=time)

    def _faults(self, batch: Batch, group: Group) -> Column:
        """The positions of the failed calls, without those that only probed."""
        failed: Column = group.positions[batch.columns.status[group.positions] != 0]
        if not len(failed):
            return failed
        api = self._model.api_of(group.function.name)
        return failed[[not api.is_probe(call) for call in batch.calls(failed)]]

    def _failure(self, batch: Batch, position: Column) -> Finding:
        call = next(batch.calls(position))
        arguments = arguments_text(self._names, call)
        about = arguments * (len(arguments) <= _SHORT) + f" for {short_name(call.kernel)}" * bool(
            call.kernel
        )
        status = self._names.status(call.function, call.status)
        if (log := call.note(notes.LOG)) and (lines := log["text"].strip().splitlines()):
            error = next((line for line in lines if "error" in line), lines[0])
            view = suggested("view", self._trace.path)
            return Finding.of(call.id, cases.FailedBuild(call.function, about, status, view, error))
        dump = suggested("dump", self._trace.path, "--calls", call.id)
        return Finding.of(call.id, cases.Failed(call.function, about, status, dump))

    def _add_late_use(self, batch: Batch, use: LateUse) -> None:
        table, calls = self._trace.table, batch.columns
        function, call = table.functions[calls.function[use.position]], int(calls.id[use.position])
        kind = table.object_kind(use.object_id)
        # A missing call may have made a new object at the same address. After an attach, calls
        # through extension pointers are missing with no gap, and any of them can give an event.
        may_be_new = call >= self._gap or (kind == "event" and self._has_snapshot)
        if may_be_new and not calls.status[use.position]:
            return
        key = "late", function.name, kind
        if key not in self._findings:
            name, released = table.object_name(use.object_id), use.released
            case = cases.UsedAfterRelease(
                function.name, name, released if released < call else None
            )
            self._findings[key] = Finding.of(call, case)
        self._findings[key].add([call])

    def _add_dangling_arguments(self) -> None:
        for memory, call in self._waste.dangling.items():
            if call < self._gap:
                finding = Finding.of(call, cases.ReleasedArgument(memory.title))
                self._findings.setdefault("dangling", finding).add([call], size=memory.size)

    def _add_races(self) -> None:
        """Only between transfers: which bytes a kernel uses, `sanitize` finds by running it."""
        trace = self._trace
        if self._all_block or not (len(self._transfer_queues) > 1 or self._out_of_order):
            return
        for process in trace.index.processes:
            for first, second in candidates_in(
                trace, process, self._gap, with_launches=False
            ).pairs:
                if not (size := bytes_in_both(first, second)):
                    continue
                call, title = second.command.call, second.section.memory.title
                if (key := ("race", title, first.writes, second.writes)) not in self._findings:
                    function, other = trace.call(call).function, first.command.call
                    case = cases.Race(function, second.writes, title, size, other, first.writes)
                    self._findings[key] = Finding.of(call, case)
                self._findings[key].add([call], size=size)

    def _note_queues(self, batch: Batch) -> None:
        """Enough to spare most traces the search for races."""
        for name, group in batch.groups.items():
            if enqueue := _TRANSFERS.get(name):
                self._transfer_queues.update(group.parameter(enqueue.queue).values)
                self._all_block &= bool(enqueue.blocking) and all(group[enqueue.blocking])
            elif mode := _MODES.get(name):
                calls = batch.calls(group.positions)
                self._out_of_order |= any(is_in_order(call, mode) is False for call in calls)

    def _add_unfinished_calls(self) -> None:
        for call in map(self._trace.call, self._trace.index.unfinished):
            if not call.inner:
                replay = suggested("replay", self._trace.path, "--sync")
                finding = Finding.of(call.id, cases.Unfinished(call.function, replay))
                self._findings.setdefault(("unfinished", call.function), finding).add([call.id])

    def _add_leaked_objects(self) -> None:
        table = self._trace.table
        sizes = {memory.key: memory.size for memory in self._waste.live}
        synthetic = np.concatenate(self._synthetic)
        for kind in self._lifetimes.kinds.values():
            leaked = (kind.references > 0) & (kind.made >= 0)
            leaked[leaked] = ~np.isin(kind.made[leaked], synthetic)
            for maker in np.flatnonzero(np.bincount(kind.maker[leaked])).tolist():
                if self._model.api_of(table.functions[maker].name).frees_at_exit:
                    continue
                chosen = leaked & (kind.maker == maker)
                ids, made = kind.id[chosen], kind.made[chosen]
                first = int(ids[0])
                case = cases.LeakedObjects(
                    table.functions[maker].name, table.object_name(first), len(ids) - 1
                )
                finding = self._findings["leak", first] = Finding.of(int(made[0]), case)
                sized = np.intersect1d(ids, list(sizes), assume_unique=True)
                size = sum(sizes[key] for key in sized.tolist())
                finding.add(made[:16].tolist(), len(ids), size)

    def _add_leaked_memory(self) -> None:
        for memory, origin in self._waste.live.items():
            if memory.key or origin.synthetic:
                continue
            if not self._model.api_of(origin.function).frees_at_exit:
                finding = Finding.of(origin.call, cases.LeakedMemory(origin.where, memory.title))
                key = "leak", origin.where, memory.variable
                self._findings.setdefault(key, finding).add([origin.call], size=memory.size)
