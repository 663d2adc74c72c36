"""The kinds of finding. Whether one is a mismatch, a skip or a note is up to whoever reports it.

A tool or a backend may define more of its own. Code tests a finding's kind, never its message.
"""

import re
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(kw_only_default=True)
class Finding:
    """A subclass declares its fields, which are plain data, and a template for its message."""

    kind: ClassVar[str]  # NotReplayed has "not-replayed"
    template: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.kind = re.sub(r"\B(?=[A-Z])", "-", cls.__name__).lower()

    def __init__(self, **fields: Any) -> None:  # a dataclass for each kind would slow start-up
        vars(self).update(fields)

    def __str__(self) -> str:
        return self.template.format_map({**vars(type(self)), **vars(self)})


class Gap(Finding):
    """Something that the recording lacks."""

    template = "{text}"
    text: str


class NotReplayed(Finding):
    template = "{function}: {why}"
    function: str
    why: str


class NotCompared(Finding):
    template = "{what} was not compared: {why}"
    what: str
    why: str


class OtherResult(Finding):
    template = "{function} returned {replayed}, and {recorded} in the recording{log}"
    function: str
    replayed: str
    recorded: str
    log: str = ""


class CommandFailed(Finding):
    template = "{what} ended in {status}"
    what: str
    status: str


class Deadlock(Finding):
    template = "the replay stalled: this call waits for {event}, a user event that is not set"
    event: str


class Lacks(Finding):
    """The replay's device cannot do something that the program asked for."""

    template = "{device} {lack}"
    device: str
    lack: str


class Adapted(Finding):
    """The replay does something in another way than the program did."""

    template = "{how}"
    how: str


class Remark(Finding):
    """For a note that no code acts on."""

    template = "{text}"
    text: str


class Breakdown(Finding):
    template = "the replay {what} in {where}{advice}"
    what: str
    where: str
    advice: str


class Died(Finding):
    template = "the program died{how} {when}, and the replay did not"
    how: str
    when: str


class NothingCompared(Finding):
    template = (
        "{launches} ran, but no result of theirs came back to be compared; "
        "record with --keep-outputs to compare what each launch writes"
    )
    launches: str


class OnlyUnderTool(Finding):
    template = "{what} under {tool}, and a replay without {tool} does not confirm that"
    what: str
    tool: str


class Differs(Finding):
    template = "{name} differs {detail}"
    name: str
    detail: str


class UnknownType(Differs):
    template = "{name} differs {detail}. To apply the tolerance, name its type with --dtype"


class Uncaptured(Differs):
    """An input that the trace lacks may explain the difference."""

    template = "{name} differs {detail}. Likely cause: {cause}"
    cause: str


class DiffersAfterGap(Finding):
    template = "{name} differs, which may follow from what is missing at call {gap}"
    name: str
    gap: int


class NonDeterministic(Finding):
    template = (
        "{name} is non-deterministic: it changes from one replay to the next, {detail}. "
        "Look for a race, or for a read of memory that nobody wrote"
    )
    name: str
    detail: str


class Rounding(Finding):
    name: str
    rtol: float
    atol: float

    def __str__(self) -> str:
        flags = f"--rtol {self.rtol:g}" + f" --atol {self.atol:g}" * bool(self.atol)
        return (
            f"{self.name} differs only by rounding, in sums whose order is not fixed; "
            f"it would pass with {flags}"
        )


class Accumulated(Differs):
    template = (
        "{name} differs {detail}. It comes from several sums whose order is not fixed, and their "
        "rounding may have grown this far"
    )


class Unwritten(Finding):
    template = (
        "{name}: the replay left {count:,} of {size:,} bytes unwritten, from {place}. The trace "
        "cannot tell whether {writer} wrote them in the recording, and {why}"
    )
    name: str
    count: int
    size: int
    place: str
    writer: str
    why: str
