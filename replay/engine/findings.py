"""Tells the parent what a replay finds, as it finds it."""

from collections import Counter

from offtrace.replay.engine.job import Note, RanOn
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.supervision import Send

_MOST_OF_A_KIND = 1000


class Findings:
    def __init__(self, send: Send, *, silent: bool) -> None:
        self.send = send
        self._silent = silent
        self._counts: Counter[type] = Counter()
        self._notes: set[str] = set()
        # The first call whose effects are missing. Later differences may be no more than that.
        self.doubt: int | None = None

    def mismatch(self, call: int, message: str, *, spoils: bool = False) -> None:
        self._add(Mismatch(call, message), spoils)

    def skip(self, call: int, reason: str, *, spoils: bool = True) -> None:
        self._add(Skipped(call, reason), spoils)

    def note(self, text: str) -> None:
        if not self._silent and text not in self._notes:
            self._notes.add(text)
            self.send(Note(text))

    def ran_on(self, device: str) -> None:
        self.send(RanOn(device))

    def _add(self, finding: Mismatch | Skipped, spoils: bool) -> None:
        if spoils and self.doubt is None:
            self.doubt = finding.call
        self._counts[type(finding)] += 1
        if self._counts[type(finding)] > _MOST_OF_A_KIND:
            kind = "mismatches" if isinstance(finding, Mismatch) else "skipped calls"
            self.note(f"only the first {_MOST_OF_A_KIND:,} {kind} of a process are listed")
        elif not self._silent:
            self.send(finding)
