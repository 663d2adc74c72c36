"""Each kind of finding, with its fields. A finding's message and advice are made from these.

Advice must be safe to follow: it may rest only on what the trace shows.
"""

from dataclasses import dataclass
from typing import ClassVar

from offtrace.tracer.analysis.findings import Case
from offtrace.tracer.analysis.text import counted, size_text

_KEEP_ALIVE = "release it after its last use, and only as often as it was made or retained"


@dataclass
class Unfinished(Case):
    rule, advice = "unfinished-call", "{command} shows whether it ends there again"
    says = "{function} had not returned when a signal ended the program"
    function: str
    command: str


@dataclass
class Failed(Case):
    rule, says = "failed-call", "{function}{about} failed with {status}"
    advice = "fix or remove the call; {command} shows its arguments"
    function: str
    about: str  # its arguments if they are short, and its kernel
    status: str
    command: str


@dataclass
class FailedBuild(Failed):
    says, advice = Failed.says + ": {error}", "fix the source; {command} shows the whole log"
    error: str


@dataclass
class UsedAfterRelease(Case):
    rule, advice = "use-after-release", _KEEP_ALIVE
    function: str
    object: str
    released: int | None  # by this call

    def message(self) -> str:
        when = "an earlier call" if self.released is None else f"call {self.released}"
        return f"{self.function} is given {self.object}, which {when} released"


@dataclass
class ReleasedArgument(Case):
    rule, advice = "use-after-release", _KEEP_ALIVE
    says = "a kernel is launched with {memory}, which has been released"
    memory: str


@dataclass
class Race(Case):
    rule, advice = "queue-race", "make the later command wait for the earlier one's event"
    function: str
    writes: bool
    memory: str
    size: int
    other: int
    other_writes: bool

    def message(self) -> str:
        does, did = ("writes" if each else "reads" for each in (self.writes, self.other_writes))
        return (
            f"{self.function} {does} {size_text(self.size)} of {self.memory} that call "
            f"{self.other} {did}, and nothing orders the two"
        )


@dataclass
class LeakedObjects(Case):
    rule, advice = "leak", "release it once for its creation and once for each retain"
    function: str
    object: str
    others: int  # of the same kind, from the same function

    def message(self) -> str:
        more = f", nor {counted(self.others, 'more ' + self.object.partition('#')[0])}"
        first = f"{self.function} makes {self.object}, which is never released"
        return first + more * bool(self.others)


@dataclass
class LeakedMemory(Case):
    rule, advice = "leak", "free it after its last use"
    says = "{where} allocates {memory} on the device, and nothing frees it"
    where: str  # a source line, or else a function
    memory: str


@dataclass
class Waste(Case):
    # For a directive whose other runs send new data, or data that is used. Empty: no finding.
    advice_if_sometimes: ClassVar[str | None] = None
    where: str
    memory: str
    size: int
    other: int  # the call that makes this one needless

    def message(self) -> str:
        return f"{self.where} " + self.says.format_map(vars(self) | {"size": size_text(self.size)})


class SentAgain(Waste):
    rule, says = "duplicate-transfer", "sends {memory} the {size} that call {other} sent already"
    advice = "send the data once, and keep it on the device"
    advice_if_sometimes = "send it only when the host has changed it"


class MappedAgain(SentAgain):
    """A kernel may write what is mapped with `to`, and rely on the next map to restore it."""

    advice = "keep it on the device; if a kernel changes it, restore it from a copy there"


class FetchedAgain(Waste):
    rule = "duplicate-transfer"
    says = "fetches from {memory} the {size} that call {other} fetched already"
    advice = "keep the host's copy until the device changes the data"


class SentBack(Waste):
    rule, says = "round-trip", "sends {memory} the {size} that call {other} fetched, unchanged"
    advice = "keep the data on the device, and fetch it only where the host reads it"
    advice_if_sometimes = SentAgain.advice_if_sometimes


class FetchedBack(Waste):
    rule, says = "round-trip", "fetches from {memory} the {size} that call {other} sent, unchanged"
    advice = "keep the host's copy, and do not copy back what kernels only read"


class Overwritten(Waste):
    rule, advice, advice_if_sometimes = "unused-transfer", "skip this one transfer", ""
    says = "sends {memory} {size} that call {other} overwrites before anything uses them"


class NeverUsed(Overwritten):
    says = "sends {memory} {size} that nothing uses afterwards"


class AllocatedAgain(Waste):
    rule, advice = "repeated-allocation", "allocate once, outside the loop, and reuse it"
    says = "allocates {size} for {memory}, after call {other} freed just such a block"


class MappedRepeatedly(AllocatedAgain):
    """Once a block stays mapped, `to` and `from` no longer copy it."""

    advice = "map it once around the loop, and use `target update` where its data must move"


class BuiltAgain(Waste):
    rule, advice = "repeated-build", "build once, and keep the program"
    says = "builds the source that call {other} built, with the same options and devices"
