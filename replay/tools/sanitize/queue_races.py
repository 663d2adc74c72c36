"""queue-race: two commands use the same bytes, one writes them, and nothing orders the two.

The trace gives the pairs that nothing orders. A first replay finds the bytes that their launches
write, and a second one whether the other launch of each pair uses those.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from offtrace.replay.backends.omp.unordered import may_have_atomics
from offtrace.replay.backends.registry import backend_of
from offtrace.replay.engine.run import Probe
from offtrace.replay.tools.sanitize.cuda_transfers import first_on_second_stream
from offtrace.replay.tools.sanitize.race_probes import (
    Answer,
    Question,
    UseFinder,
    WriteFinder,
    Written,
)
from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.analysis.cases import Race
from offtrace.tracer.analysis.check import first_gap
from offtrace.tracer.analysis.races import (
    ByteSet,
    Pair,
    Use,
    bytes_in_both,
    candidates_in,
    may_overlap_commands,
)
from offtrace.tracer.analysis.text import counted

_MOST_PAIRS = 256  # with a launch, since each may run it several times


def check_queue_races(session: Session) -> None:
    trace = session.trace
    if second := first_on_second_stream(trace):
        why = "the order of CUDA's streams is not modelled"
        session.leave_unchecked(["queue-race"], f"the stream of call {second.id}", why)
    if not may_overlap_commands(trace):
        return
    for process in trace.index.processes:
        found = candidates_in(trace, process, first_gap(trace), with_launches=True)
        races = _Races(session, process)
        races.examine([pair for pair in found.pairs if _is_chosen(session, pair)])
        if calls := found.deferred:
            why = "only `record --sanitize` keeps `depend` clauses, so just overlaps were examined"
            session.leave_unchecked(["queue-race"], f"nowait call {calls[0]}", why, len(calls))
        for call in dict.fromkeys(found.left_out):
            session.leave_unchecked(["queue-race"], f"call {call}", "too many others overlap it")


def _is_chosen(session: Session, pair: Pair) -> bool:
    launches = [use.command.call for use in pair if use.is_launch]
    return not launches or not session.chosen.isdisjoint(launches)


def _key(use: Use) -> int:
    return use.section.memory.key or use.section.memory.address


class _Races:
    def __init__(self, session: Session, process: int) -> None:
        self._session, self._process, self._trace = session, process, session.trace
        self._written: dict[tuple[int, int], Written] = {}
        self._answers: dict[int, Answer] = {}
        self._reported: set[tuple[int, int]] = set()

    def examine(self, pairs: Sequence[Pair]) -> None:
        with_launches = []
        for first, second in pairs:
            if not first.strides or not second.strides:
                self._leave((first, second), "the trace does not give the bytes of a transfer")
            elif first.is_launch or second.is_launch:
                with_launches.append((first, second))
            elif size := bytes_in_both(first, second):
                self._report((first, second), _verb(first), _verb(second), size)
        ranked = self._by_variety(with_launches)
        if chosen := sorted(ranked[:_MOST_PAIRS], key=lambda pair: pair[1].command.call):
            self._replay(chosen)
        for pair in ranked[_MOST_PAIRS:]:
            self._leave(pair, f"only {_MOST_PAIRS} pairs of commands are examined")

    def _by_variety(self, pairs: Sequence[Pair]) -> list[Pair]:
        """The first of each kind, then the second of each, and so on: loops repeat theirs."""
        seen: Counter[object] = Counter()

        def rank(pair: Pair) -> int:
            kind = tuple((_key(use), use.argument, use.is_launch, use.writes) for use in pair)
            seen[kind] += 1
            return seen[kind]

        return sorted(pairs, key=rank)

    def _run(self, probe: Probe) -> str:
        """Gives the reason for any result that is missing afterwards."""

        def receive(message: object) -> None:
            if isinstance(message, Written):
                self._written[message.call, message.key] = message
            elif isinstance(message, Answer):
                self._answers.setdefault(message.number, message)

        ending = self._session.replay(self._process, [probe], receive)
        return f"the replay {ending.breakdown or 'could not run a launch'}"

    def _writes_of(self, use: Use) -> ByteSet | None:
        """None if that is not known."""
        memory = use.section.memory
        if not use.is_launch:
            return use.bytes() if use.writes else ByteSet(0, np.zeros(0, bool))
        if not (written := self._written.get((use.command.call, _key(use)))):
            return None
        return ByteSet(memory.offset, np.unpackbits(written.bits, count=memory.size).view(bool))

    def _replay(self, pairs: Sequence[Pair]) -> None:
        wanted: dict[int, set[int]] = defaultdict(set)
        for use in (use for pair in pairs for use in pair if use.is_launch):
            wanted[use.command.call].add(_key(use))
        why = self._run(WriteFinder(dict(wanted)))
        asked: list[tuple[Pair, Use]] = []
        questions: dict[int, list[Question]] = defaultdict(list)
        for pair in pairs:
            first, second = map(self._writes_of, pair)
            if first is None or second is None:
                self._leave(pair, why)
            elif size := first.shared_with(second):
                self._report(pair, "writes", "writes", size)
            else:
                for use, others in zip(pair, (second, first), strict=True):
                    memory = use.section.memory
                    if not use.is_launch and (size := others.shared_with(use.bytes())):
                        self._report(pair, *_verbs(pair, use, "reads"), size)
                    elif (
                        use.is_launch and (mask := others.within(memory.offset, memory.size)).any()
                    ):
                        question = Question(len(asked), _key(use), np.packbits(mask))
                        questions[use.command.call].append(question)
                        asked.append((pair, use))
        why = self._run(UseFinder(dict(questions))) if asked else why
        for number, (pair, use) in enumerate(asked):
            answer = self._answers.get(number, Answer(number, why_unknown=why))
            if answer.verb:
                self._report(pair, *_verbs(pair, use, answer.verb))
            elif answer.why_unknown:
                self._leave(pair, answer.why_unknown)

    def _title(self, use: Use) -> str:
        call = self._trace.call(use.command.call)
        return title_of_launch(call) if use.is_launch else f"{call.function} (call {call.id})"

    def _leave(self, pair: Pair, why: str) -> None:
        what = f"calls {pair[0].command.call} and {pair[1].command.call}"
        self._session.leave_unchecked(["queue-race"], what, why)

    def _may_use_atomics(self, use: Use) -> bool:
        if not use.is_launch or use.has_plain_store:
            return False
        call = self._trace.call(use.command.call)
        code = backend_of(call).launch_config(self._trace, call).code
        return not code or any(
            "atom" in each if isinstance(each, str) else may_have_atomics(each) for each in code
        )

    def _report(self, pair: Pair, first_does: str, second_does: str, size: int = 0) -> None:
        first, second = pair
        if (calls := (first.command.call, second.command.call)) in self._reported:
            return
        self._reported.add(calls)
        memory, other = second.section.memory, self._trace.call(calls[0])
        part = f"{counted(size, 'byte')} of" if size else "bytes of"
        through = f" (argument {second.argument})" * (second.argument >= 0)
        message = (
            f"{self._title(second)} {second_does} {part} {memory.title}{through} that "
            f"{self._title(first)} {first_does}, and nothing orders the two"
        )
        advice = Race.advice if not memory.variable else "order them with `depend` or `taskwait`"
        # Kernels may update one counter at the same time on purpose.
        is_benign = first_does == second_does and all(map(self._may_use_atomics, pair))
        finding = Finding(
            "queue-race",
            "warning" if is_benign else "error",
            calls[1],
            message,
            f"unless both use atomics there, {advice}" if is_benign else advice,
            argument=second.argument if second.argument >= 0 else None,
            object=memory.name,
            other_call=calls[0],
        )
        self._session.add(finding, same=other.kernel or other.function)
        # In the replay, the reader may have run before the bytes were written.
        for each in (known := self._session.findings):
            is_unwritten = each.rule == "uninitialised-read" and each.object == memory.name
            if is_unwritten and each.call == calls[0] and finding in known:
                self._session.fold(each, finding)


def _verb(transfer: Use) -> str:
    return "writes" if transfer.writes else "reads"


def _verbs(pair: Pair, use: Use, verb: str) -> tuple[str, str]:
    """`use` does this to bytes that the other one writes."""
    return (verb, "writes") if use is pair[0] else ("writes", verb)
