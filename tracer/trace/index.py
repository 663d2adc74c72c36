"""What is known of a trace without decoding its calls: the sum of its blocks' summaries."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.frames import pack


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

    def add_block(self, offset: int, summary: dict[str, Any]) -> None:
        self.closed_in.update((call, len(self.blocks)) for call, _row in summary["closes"])
        self.blocks.append(BlockPlace(offset, self.calls, self.launches_tried, summary["start"]))
        self.calls += summary["calls"]
        self.launches_tried += summary["launches"]
        if summary["rejected"]:
            self.rejected = sorted(self.rejected + summary["rejected"])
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

    def to_plain(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Index":
        index = cls(**{field.name: plain[field.name] for field in fields(cls)})
        index.blocks = [BlockPlace(*place) for place in index.blocks]
        index.functions = {key: FunctionTotals(*row) for key, row in index.functions.items()}
        return index
