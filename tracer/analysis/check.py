"""Errors, leaks and wasted work."""

import numpy as np

from offtrace.tracer.analysis.findings import Finding, Findings
from offtrace.tracer.analysis.followers import followers_of
from offtrace.tracer.analysis.lifetimes import LateUse, Lives
from offtrace.tracer.analysis.listing import arguments_text
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.analysis.waste import Waste
from offtrace.tracer.trace.batch import Batch, Group, batches
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace

_SHORT = 60  # characters
_KEEP_ALIVE = "release it after its last use, and only as often as it was made or retained"


def findings_of(trace: Trace) -> list[Finding]:
    """Errors first, and then the most bytes first."""
    return _Check(trace).run()


def limits_of(trace: Trace) -> list[str]:
    """What could not be checked in this trace."""
    limits = []
    if trace.meta.get("calls_only"):
        limits.append("without data, duplicate transfers and round trips cannot be found")
    if not _is_whole_run(trace):
        limits.append("the trace does not reach the program's own exit, so leaks cannot be found")
    return limits


def _is_whole_run(trace: Trace) -> bool:
    return trace.index.ending == "exit"


class _Check:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._names = trace, Names(trace.table)
        self._findings, self._lives, self._waste = Findings(), Lives(with_uses=True), Waste()
        self._followers = followers_of(trace, self._waste)
        self._synthetic: list[Column] = [np.empty(0, np.int64)]

    def run(self) -> list[Finding]:
        for batch in batches(self._trace):
            self._synthetic.append(batch.columns.id[batch.synthetic])
            self._add_failures(batch)
            for use in self._lives.advance(batch):
                self._add_late_use(batch, use)
            for follower in self._followers.values():
                follower.follow(batch)
        self._add_dangling_arguments()
        if self._trace.index.ending == "signal":
            self._add_unfinished_calls()
        if _is_whole_run(self._trace):
            self._add_leaked_objects()
            self._add_leaked_memory()
        self._findings.merge(self._waste.finish(whole_run=_is_whole_run(self._trace)))
        return self._findings.in_order()

    def _add_failures(self, batch: Batch) -> None:
        calls = batch.columns
        for name, group in batch.groups.items():
            faults = self._faults(batch, group)
            statuses = calls.status[faults]
            for status in np.unique(statuses).tolist():
                failed = faults[statuses == status]
                if (name, status) not in self._findings:
                    self._findings[name, status] = self._failure(batch, failed[:1])
                ids, time = calls.id[failed], int(calls.duration_ns[failed].sum())
                self._findings[name, status].add(ids[:16].tolist(), len(ids), time_ns=time)

    def _faults(self, batch: Batch, group: Group) -> Column:
        """The positions of the failed calls, without those that only probed."""
        failed: Column = group.positions[batch.columns.status[group.positions] != 0]
        if not len(failed):
            return failed
        follower = self._followers[self._trace.table.apis[batch.columns.function[failed[0]]]]
        return failed[[not follower.is_probe(call) for call in batch.calls(failed)]]

    def _failure(self, batch: Batch, position: Column) -> Finding:
        call = next(batch.calls(position))
        arguments = arguments_text(self._names, call)
        about = arguments * (len(arguments) <= _SHORT) + f" for {call.kernel}" * bool(call.kernel)
        status = self._names.status(call.function, call.status)
        message = f"{call.function}{about} failed with {status}"
        if (log := call.note("log")) and (lines := log["text"].strip().splitlines()):
            message += f": {next((line for line in lines if 'error' in line), lines[0])}"
            return Finding("failed-call", call.id, message, "mend the source; `view` has the log")
        advice = f"mend or drop the call; `offtrace dump --calls {call.id}` shows its arguments"
        return Finding("failed-call", call.id, message, advice)

    def _add_late_use(self, batch: Batch, use: LateUse) -> None:
        table, calls = self._trace.table, batch.columns
        function, call = table.functions[calls.function[use.position]], int(calls.id[use.position])
        key = "late", function.name, table.object_kind(use.object_id)
        if key not in self._findings:
            name = table.object_name(use.object_id)
            when = f"call {use.released}" if use.released < call else "an earlier call"
            message = f"{function.name} is given {name}, which {when} released"
            self._findings[key] = Finding("use-after-release", call, message, _KEEP_ALIVE)
        self._findings[key].add([call])

    def _add_dangling_arguments(self) -> None:
        for memory, call in self._waste.dangling.items():
            message = f"a kernel is launched with {memory.title}, which has been released"
            finding = Finding("use-after-release", call, message, _KEEP_ALIVE)
            self._findings.setdefault("dangling", finding).add([call], size=memory.size)

    def _add_unfinished_calls(self) -> None:
        for call in map(self._trace.call, self._trace.index.unfinished):
            if not call.inner:
                message = f"{call.function} had not returned when a signal ended the program"
                advice = "`offtrace replay --sync` shows whether it ends there again"
                finding = Finding("unfinished-call", call.id, message, advice)
                self._findings.setdefault(("unfinished", call.function), finding).add([call.id])

    def _add_leaked_objects(self) -> None:
        table = self._trace.table
        sizes = {memory.key: memory.size for memory in self._waste.live}
        synthetic = np.concatenate(self._synthetic)
        for kind in self._lives.kinds.values():
            leaked = (kind.references > 0) & (kind.made >= 0)
            leaked[leaked] = ~np.isin(kind.made[leaked], synthetic)
            for maker in np.unique(kind.maker[leaked]).tolist():
                chosen = leaked & (kind.maker == maker)
                ids, made = kind.id[chosen], kind.made[chosen]
                first, more = int(ids[0]), len(ids) - 1
                others = f", nor {counted(more, f'more {table.object_kind(first)}')}" * (more > 0)
                finding = self._findings["leak", first] = Finding(
                    "leak",
                    int(made[0]),
                    f"{table.functions[maker].name} makes {table.object_name(first)}, "
                    f"which is never released{others}",
                    "release it once for its making and once for each retain",
                )
                size = sum(sizes[key] for key in np.intersect1d(ids, list(sizes)).tolist())
                finding.add(made[:16].tolist(), len(ids), size)

    def _add_leaked_memory(self) -> None:
        for memory, origin in self._waste.live.items():
            if not memory.key and not origin.synthetic:
                where = origin.line or origin.function
                message = f"{where} allocates {memory.title} on the device, and nothing frees it"
                finding = Finding("leak", origin.call, message, "free it after its last use")
                key = "leak", where, memory.variable
                self._findings.setdefault(key, finding).add([origin.call], size=memory.size)
