"""The steps that drop launches, calls and objects."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from offtrace.replay.tools.diff.two_runs import between
from offtrace.replay.tools.extract.blanking import write_blanked
from offtrace.replay.tools.extract.draft import write_draft
from offtrace.replay.tools.reduce.dependencies import Cut, Dependencies
from offtrace.replay.tools.reduce.fault import ANY_CALL, Fault
from offtrace.replay.tools.reduce.observer import Observer
from offtrace.replay.tools.reduce.slicing import Additions, write_slice
from offtrace.replay.tools.reduce.splicing import download_after, uploads_for
from offtrace.replay.tools.reduce.trials import Trials
from offtrace.tracer.api import notes
from offtrace.tracer.api.cuda.notes import CHANGED
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_MOST_MISSES = 24  # in a row, after which the remaining commands are taken to be needed


def cut_to_one_launch(trials: Trials) -> Call | None:
    """Tries a capsule, in which uploads replace all that came before. Gives its launch."""
    with Trace(trials.best.path) as trace:
        launch = _culprit(trace, trials)
        is_enough = launch and trials.attempt(partial(_write_capsule, trace, launch, trials))
        return launch if is_enough else None


def _culprit(trace: Trace, trials: Trials) -> Call | None:
    fault, observer = trials.best.fault, trials.observer
    # In a capsule, all memory has been written.
    if fault.other_call is not None or fault.kind == "uninitialised-read":
        return None
    call = trace.call(fault.call)
    if fault.is_wrong_result and not (call.note(notes.KEPT) or call.note(CHANGED)):
        # This device's results for the earlier launches may hold the fault already.
        if not trials.reference:
            return None
        sides = trials.reference.options, observer.options
        found = between((trace, trace), sides, lambda at: observer.on_progress(at / len(trace)))
        # On one device, `diff` takes a difference for a race: it does not see the variables.
        suspects = [each for each in (found.first_difference, *found.skipped) if each]
        call = trace.call(min((each.call for each in suspects), default=call.id))
    return call if call.launch is not None else None


def _write_capsule(trace: Trace, launch: Call, trials: Trials, path: Path) -> Fault:
    fault, observer = trials.best.fault, trials.reference or trials.observer
    draft = write_draft(
        trace,
        [launch],
        trials.new_path(),
        observer.options,
        lambda call: observer.on_progress(call / len(trace)),
        hangs=fault.kind == "hang",
    )
    if fault.is_wrong_result:  # results that are in place already would hide a missing write
        write_blanked(draft, capsule := trials.new_path(), observer.options)
        draft.path.unlink()
    else:
        capsule = draft.path
    with Trace(capsule) as alone:
        (itself,) = alone.calls(where=lambda calls: calls.launch >= 0)
        moved = write_slice(alone, range(len(alone)), replace(fault, call=itself.id), path)
    capsule.unlink()
    return replace(moved, call=ANY_CALL) if fault.is_wrong_result else moved


def keep_one_result(trials: Trials) -> None:
    """Leaves the read-back that shows a NaN or a wrong result, and adds it if it is missing."""
    path, fault = trials.best
    if not (fault.kind == "nan" or fault.is_wrong_result):
        return
    with Trace(path) as trace:
        needs, added = Dependencies(trace, trace.call(fault.call).process), Additions()
        others = {read.call for read in needs.reads} - needs.launches - {fault.call}
        if fault.kind == "nan" and fault.key is not None:
            end = min((each for each in needs.launches if each > fault.call), default=len(trace))
            own = [call for call, key in needs.reads if key == fault.key and call >= fault.call]
            if own and own[0] < end:
                others.discard(own[0])
            else:
                added = download_after(trace, fault.call, fault.key, trials.observer)
        others -= needs.needed_by({*needs.commands} - others)
        if others or added.after:
            kept = {*range(len(trace))} - others
            trials.attempt(lambda path: write_slice(trace, kept, fault, path, added))


def cut_by_dependencies(trials: Trials) -> None:
    """For a fault that one launch alone does not show."""
    with Trace(trials.best.path) as trace:
        slices = _Slices(trace, trials)
        if trials.best.fault.is_wrong_result and not trials.reference:
            slices.keep_all_sources()
        else:
            slices.keep_fewest()


class _Slices:
    def __init__(self, trace: Trace, trials: Trials) -> None:
        self._trace, self._trials, self._fault = trace, trials, trials.best.fault
        self._needs = Dependencies(trace, trace.call(self._fault.call).process)
        self._rejected: set[frozenset[int]] = set()
        self._kept: set[int] | None = None
        self._cuts: set[Cut] = set()
        self._added = Additions()

    def _attempt(self, kept: set[int]) -> bool:
        if kept == self._kept or frozenset(kept) in self._rejected:
            return kept == self._kept
        trace, fault, added = self._trace, self._fault, self._added
        if self._trials.attempt(lambda path: write_slice(trace, kept, fault, path, added)):
            self._kept = kept
        else:
            self._rejected.add(frozenset(kept))
        return kept == self._kept

    def _with(self, roots: Collection[int]) -> bool:
        return self._attempt(self._needs.needed_by(roots, self._cuts))

    def keep_all_sources(self) -> None:
        """Nothing can compute new expected results, so each command that feeds them must stay.

        Memory that the program read back earlier is known to be right, and is uploaded instead.
        """
        needs, fault = self._needs, self._fault
        roots = [fault.call, *(call for call in needs.set_up if call < fault.call)]
        confirmed = {
            (launch, memory)
            for launch in needs.launches
            for memory, contents in needs.inputs[launch]
            if contents.is_computed and contents.is_confirmed
        }
        reached = needs.needed_by(roots, confirmed, with_values=True)
        if cuts := {cut for cut in confirmed if cut[0] in reached}:
            self._added, made = uploads_for(self._trace, cuts, self._trials.observer)
            if made and self._attempt(needs.needed_by(roots, made, with_values=True)):
                return
        self._added = Additions()
        self._attempt(needs.needed_by(roots, with_values=True))

    def keep_fewest(self) -> None:
        needs, fault = self._needs, self._fault
        own = {*fault.calls}
        if fault.kind == "uninitialised-read":  # with fewer writers, other bytes would be unwritten
            own.update(needs.writers_of(fault.call, fault.memory))
        own.update(call for call in needs.registrations if call < fault.call)
        for roots in self._guesses(own):
            if self._with(own | roots):
                break
        else:
            return
        roots = self._fewest(own, sorted(roots - own))
        self._replace_earlier_launches(own | roots)

    def _guesses(self, own: set[int]) -> Iterator[set[int]]:
        """Ever larger sets of the other calls that the fault may need."""
        needs, fault = self._needs, self._fault
        set_up = {call for call in needs.set_up if call < fault.call}
        sequels = needs.sequels_of(fault.call) if fault.is_rule else set()
        yield set_up
        yield (near := set_up | sequels)
        if self._replace_earlier_launches(own | near):
            yield near
        commands = {*needs.commands}
        yield near | (needs.needed_by(own | near, with_values=True) & commands)
        yield near | {call for call in commands if call < fault.call}
        yield {*needs.set_up, *commands}

    def _replace_earlier_launches(self, roots: set[int]) -> bool:
        """Uploads the results of the launches that are not among the roots."""
        needs, observer = self._needs, self._trials.reference or self._trials.observer
        cuts = {
            (launch, memory)
            for launch in roots & needs.launches
            for memory, contents in needs.inputs[launch]
            if contents.is_computed and contents.writer not in roots
        }
        is_smallest = self._kept is not None and self._kept & needs.launches <= roots
        if is_smallest or not cuts or self._cuts:
            return False
        self._added, self._cuts = uploads_for(self._trace, cuts, observer)
        self._rejected.clear()
        if not (self._cuts and self._with(roots)):
            self._added, self._cuts = Additions(), set()
        return bool(self._cuts)

    def _fewest(self, own: set[int], others: Sequence[int]) -> set[int]:
        """Drops ever smaller runs of the other calls."""
        size, misses = len(others), 0
        while others and misses < _MOST_MISSES:
            start = 0
            while start < len(others) and misses < _MOST_MISSES:
                rest = [*others[:start], *others[start + size :]]
                if self._with({*own, *rest}):
                    others, misses = rest, 0
                else:
                    start, misses = start + size, misses + 1
            if size == 1:
                break
            size = (min(size, len(others)) + 1) // 2
        return {*others}


def find_reference(trials: Trials) -> Observer | None:
    """The recorded device and variables, if they are here and give the recorded results."""
    observer, (path, fault) = trials.observer, trials.best
    if not fault.is_wrong_result or fault.runs > 1:
        return None
    reference = replace(observer, options=replace(observer.options, device=None, as_recorded=True))
    with Trace(path) as trace:
        sighting = reference.look_for(trace, fault)
    is_right = not (sighting.doubts or any(each.call <= fault.call for each in sighting.faults))
    return reference if is_right else None
