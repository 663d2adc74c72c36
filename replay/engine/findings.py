"""Sends a replay's findings to the parent as they are made."""

from collections import Counter

from offtrace.replay.engine.kinds import Finding, Remark
from offtrace.replay.engine.messages import RanOn, Send, Tainted
from offtrace.replay.engine.report import Mismatch, Note, Skipped

_MOST_OF_A_KIND = 1000


class Findings:
    def __init__(self, send: Send, *, silent: bool) -> None:
        self.send = send
        self._silent = silent
        self._counts: Counter[type] = Counter()
        self._notes: set[Note] = set()
        # The first call whose effects are missing. It taints all later results.
        self.first_gap: int | None = None

    def mismatch(self, call: int, finding: Finding, *, taints: bool = False) -> None:
        """After a gap it is only a skip, since the gap may be its cause."""
        self._add((Mismatch if self.first_gap is None else Skipped).of(call, finding), taints)

    def skip(self, call: int, finding: Finding, *, taints: bool = True) -> None:
        self._add(Skipped.of(call, finding), taints)

    def note(self, finding: Finding) -> None:
        note = Note.of(finding)
        if not self._silent and note not in self._notes:
            self._notes.add(note)
            self.send(note)

    def ran_on(self, device: str) -> None:
        self.send(RanOn(device))

    def report(self, finding: Mismatch | Skipped) -> None:
        """Even in the confirmation pass, which is otherwise silent."""
        self._counts[type(finding)] += 1
        if self._counts[type(finding)] <= _MOST_OF_A_KIND:
            self.send(finding)
        elif self._counts[type(finding)] == _MOST_OF_A_KIND + 1:
            kind = "mismatches" if isinstance(finding, Mismatch) else "skipped calls"
            text = f"only the first {_MOST_OF_A_KIND:,} {kind} of a process are listed"
            self.send(Note.of(Remark(text=text)))

    def taint(self, call: int) -> None:
        """From this call on, results may still match, but a difference is no mismatch."""
        if self.first_gap is None:
            self.first_gap = call
            self.send(Tainted(call))

    def _add(self, finding: Mismatch | Skipped, taints: bool) -> None:
        if taints:
            self.taint(finding.call)
        if not self._silent:
            self.report(finding)
