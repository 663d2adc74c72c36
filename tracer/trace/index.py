"""What is known of a trace without decoding its calls: the sum of its blocks' summaries."""

from bisect import insort
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Any, NamedTuple

from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.packing import pack

ENDING_KEYS = ("ending", "exit_status", "signal", "facts")


class BlockPlace(NamedTuple):
    offset: int
    first_call: int
    launches_before: int  # with those that the driver rejected
    start_ns: int


class FunctionTotals(NamedTuple):
    calls: int
    failures: int
    total_ns: int


@dataclass
class Index:
    blocks: list[BlockPlace] = field(default_factory=list)
    calls: int = 0
    launches_tried: int = 0
    rejected: list[int] = field(default_factory=list)  # ids of launch calls that failed, sorted
    closed_in: dict[int, int] = field(default_factory=dict)  # calls that outlast their block
    unfinished: list[int] = field(default_factory=list)
    functions: dict[int, FunctionTotals] = field(default_factory=dict)
    threads: dict[int, list[int]] = field(default_factory=dict)  # process, pid, tid
    facts: list[Note] = field(default_factory=list)
    data_bytes: int = 0  # in blobs, before deduplication
    end_ns: int = 0
    ending: str = "truncated"
    exit_status: int | None = None
    signal: int | None = None

    def __post_init__(self) -> None:
        self._known_facts = set(map(pack, self.facts))

    @property
    def launches(self) -> int:
        return self.launches_tried - len(self.rejected)

    @property
    def processes(self) -> list[int]:
        """Those that made calls."""
        return sorted({process for process, _, _ in self.threads.values()})

    def add_block(self, offset: int, summary: dict[str, Any]) -> None:
        self.closed_in.update((call, len(self.blocks)) for call, _row in summary["closes"])
        self.blocks.append(BlockPlace(offset, self.calls, self.launches_tried, summary["start"]))
        self.calls += summary["calls"]
        self.launches_tried += summary["launches"]
        for call in summary["rejected"]:
            insort(self.rejected, call)
        self.unfinished = summary["open"]
        for function, *added in summary["functions"]:
            before = self.functions.get(function, (0, 0, 0))
            self.functions[function] = FunctionTotals(*map(sum, zip(before, added, strict=True)))
        self.threads.update((number, thread) for number, *thread in summary["callers"])
        self.data_bytes += summary["data_bytes"]
        self.end_ns = max(self.end_ns, summary["end"])
        for fact in summary["facts"]:
            self.add_fact(fact)

    def add_fact(self, fact: Note) -> None:
        if (packed := pack(fact)) not in self._known_facts:
            self._known_facts.add(packed)
            self.facts.append(fact)

    def is_consistent(self, function_count: int) -> bool:
        """Whether the totals agree with each other. Each block is checked when it is read."""
        starts = [(place.first_call, place.launches_before) for place in self.blocks]
        starts.append((self.calls, self.launches_tried))
        calls = (*self.rejected, *self.closed_in, *self.unfinished)
        return (
            starts[0] == (0, 0)
            and all(a[0] <= b[0] and a[1] <= b[1] for a, b in pairwise(starts))
            and all(a.offset < b.offset for a, b in pairwise(self.blocks))
            and all(a < b for a, b in pairwise(self.rejected))
            and bool(self.threads) == bool(self.calls)
            and len(self.rejected) <= self.launches_tried <= self.calls
            and sum(totals.calls for totals in self.functions.values()) == self.calls
            and max(calls, default=-1) < self.calls
            and max(self.closed_in.values(), default=-1) < len(self.blocks)
            and max(self.functions, default=-1) < function_count
        )

    def end_as(self, plain: dict[str, Any]) -> None:
        """Takes the fields that only an INDX frame has."""
        self.ending, self.exit_status, self.signal = (plain[key] for key in ENDING_KEYS[:3])
        for fact in plain["facts"]:
            self.add_fact(fact)

    def to_plain(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Index":
        index = cls(**{field.name: plain[field.name] for field in fields(cls)})
        index.blocks = [BlockPlace(*place) for place in index.blocks]
        index.functions = {key: FunctionTotals(*row) for key, row in index.functions.items()}
        return index
