"""A trace's fault: what tells it from others, and how a reduced trace stores it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from operator import attrgetter
from typing import Self, cast

from offtrace.tracer.api import notes
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import short_name

ANY_CALL = -1


@dataclass(frozen=True)
class Fault:
    """The fields are the keys of the `fault` fact, which docs/format.md describes."""

    kind: str  # "crash", "hang", "mismatch", "nan", or a rule of `sanitize`
    call: int
    message: str
    expected: str
    got: str
    kernel: str | None = None
    other_call: int | None = None
    argument: int | None = None
    memory: str | None = None
    key: int | None = None  # of that memory, as an operand
    dtype: str | None = None
    element: int | None = None
    access: str | None = None
    is_warning: bool = False
    needs_tool: bool = False  # only Oclgrind or compute-sanitizer shows it
    device: str = ""
    origin: str = ""
    runs: int = 1
    seconds: int = 0

    @classmethod
    def of(cls, trace: Trace) -> Self | None:
        """The fault that a reduced trace remembers."""
        for fact in trace.facts(str(notes.FAULT)):
            return cls(**{field.name: fact[field.name] for field in fields(cls)})
        return None

    def to_fact(self) -> Note:
        return notes.FAULT.new(cast(notes.Fault, asdict(self)))

    @property
    def title(self) -> str:
        return f"{self.kind} in {short_name(self.kernel)}" if self.kernel else self.kind

    @property
    def calls(self) -> list[int]:
        return sorted({self.call, self.call if self.other_call is None else self.other_call})

    @property
    def is_breakdown(self) -> bool:
        return self.kind in ("crash", "hang")

    @property
    def is_wrong_result(self) -> bool:
        """Only the trace's expected results show it, so they must stay right."""
        return self.kind == "mismatch" and self.element is not None

    @property
    def is_rule(self) -> bool:
        return self.kind not in ("crash", "hang", "mismatch", "nan")

    def moved(self, ids: Mapping[int, int]) -> Self:
        """For a trace in which the calls have these new ids."""
        other = None if self.other_call is None else ids[self.other_call]
        return replace(self, call=ids[self.call], other_call=other)

    def is_shown_by(self, seen: "Fault") -> bool:
        if seen.kind != self.kind or (seen.is_warning and not self.is_warning):
            return False
        if self.is_wrong_result:
            is_same_element = seen.element == self.element or self.runs > 1
            return self.call == ANY_CALL or (seen.call == self.call and is_same_element)
        if self.is_rule:
            is_same_pair = self.other_call is None or seen.calls == self.calls
            about = attrgetter("kernel", "argument", "access")
            return is_same_pair and about(seen) == about(self)
        is_same_place = seen.kernel == self.kernel and (
            seen.element == self.element or self.runs > 1
        )
        return is_same_place and (self.kind == "hang" or seen.got == self.got)
