"""The notes and facts that all APIs share. docs/format.md says what each one means.

A note is a plain dict. Its `TypedDict` serves both mypy and the reader's validation.
"""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Generic, NotRequired, Self, TypedDict, TypeGuard, TypeVar

Fields = TypeVar("Fields", bound=Mapping[str, Any])

_MOST_LABELS = 1 << 22

# An integer's annotation gives its range, and a list's gives its length.
Unsigned = Annotated[int, range(1 << 64)]
Count = Annotated[int, range(1 << 62)]  # leaves room to add two of them in NumPy
Data = Annotated[Any, "data"]  # bytes, or a `Blob` or `Omitted` of trace/data.py


class Kind(str, Generic[Fields]):
    """The name of a note or fact, which also gives its type: `call.note(LOG)` is a `Log`."""

    key = "note"
    fields: type[Fields]
    is_valid: Callable[[Fields], object] | None  # what the types cannot express

    def __new__(
        cls, name: str, fields: type[Fields], is_valid: Callable[[Fields], object] | None = None
    ) -> Self:
        kind = super().__new__(cls, name)
        kind.fields, kind.is_valid = fields, is_valid
        return kind

    def __getnewargs__(self) -> tuple[Any, ...]:
        return str(self), self.fields

    def matches(self, note: Mapping[str, Any]) -> TypeGuard[Fields]:
        return bool(note.get(self.key) == self)

    def new(self, fields: Fields) -> dict[str, Any]:
        return {self.key: str(self), **fields}


class Fact(Kind[Fields]):
    key = "fact"


def kinds_in(namespace: Mapping[str, object]) -> tuple[Kind[Any], ...]:
    return tuple(value for value in namespace.values() if isinstance(value, Kind))


class Region(TypedDict):
    address: Unsigned
    shape: Annotated[list[Unsigned], 5]  # width, rows, row pitch, slices, slice pitch


class HostBytes(Region):
    data: Data
    command: NotRequired[Unsigned]
    object: NotRequired[Unsigned]


class Awaited(Region):
    command: Unsigned
    object: NotRequired[Unsigned]


class Done(TypedDict):
    command: Unsigned


class Text(TypedDict):
    text: str


class Kept(TypedDict):
    data: Data
    object: NotRequired[Unsigned]
    address: NotRequired[Unsigned]


class Operand(TypedDict):
    name: str
    argument: str
    dtype: str | None
    layout: list[Unsigned]
    shape: NotRequired[list[Unsigned]]
    data: Data


class Times(TypedDict):
    queue: Unsigned
    device: Unsigned
    rows: bytes


class Label(TypedDict):
    number: Annotated[int, range(1, _MOST_LABELS + 1)]
    text: str


class Hooked(TypedDict):
    library: str
    functions: str


class Device(TypedDict):
    api: str
    name: str
    platform: str
    version: str
    driver: str
    object: NotRequired[Unsigned]


class Process(TypedDict):
    stack: Unsigned
    thread_stack: Unsigned
    float_mode: Unsigned
    cpus: Annotated[int, range(1 << 31)]
    machine_cpus: Count


class Counted(TypedDict):
    calls: Count


class Fork(TypedDict):
    process: Count
    parent: Count


class Segment(TypedDict):
    process: Count
    follows: Count


class RunNumbers(TypedDict):
    starts: list[tuple[Count, Count]]


class Stop(Text):
    cause: str


class Named(TypedDict):
    name: str


class Caveat(Text):
    unless: NotRequired[str]


class Capsule(TypedDict):
    trace: str
    launches: list[Unsigned]
    outputs: str


class Fault(TypedDict):
    kind: str
    call: Count
    message: str
    expected: str
    got: str
    kernel: str | None
    other_call: Count | None
    argument: int | None
    memory: str | None
    key: Unsigned | None
    dtype: str | None
    element: Count | None
    access: str | None
    is_warning: bool
    needs_tool: bool
    device: str
    origin: str
    runs: Annotated[int, range(1, 1 << 24)]
    seconds: Annotated[int, range(1 << 31)]


class StackNumber(TypedDict):
    number: Annotated[int, range(1 << 32)]


# Its number, function, source file, line and module, and whether it is the user's own code.
StackFrame = tuple[Unsigned, str | None, str | None, Unsigned | None, str, bool]


class Stacks(TypedDict):
    frames: list[StackFrame]
    stacks: list[tuple[Unsigned, bytes]]


class Provides(TypedDict):
    key: str


def _starts_ascend(fact: RunNumbers) -> bool:
    here = [launch for launch, _ in fact["starts"]]
    return here[:1] == [0] and here == sorted(set(here))


def _size_of(data: Data) -> int:
    return len(data) if isinstance(data, bytes) else int(data.size)


def _fills_its_region(note: HostBytes) -> bool:
    width, rows, _, slices, _ = note["shape"]
    return width * rows * slices == _size_of(note["data"])


INPUT = Kind("input", HostBytes, _fills_its_region)
OUTPUT = Kind("output", HostBytes, _fills_its_region)
CONTENTS = Kind("contents", HostBytes, _fills_its_region)
PENDING = Kind("pending", Awaited)
HELD = Kind("held", Awaited)
DONE = Kind("done", Done)
MISSING = Kind("missing", Text)
MAPPED = Kind("mapped", Region)
LOG = Kind("log", Text)
KEPT = Kind("kept", Kept, lambda note: note.get("object") or "address" in note)
OPERAND = Kind(
    "operand",
    Operand,
    lambda note: note["layout"] and math.prod(note["layout"]) == _size_of(note["data"]),
)
TIMES = Kind("times", Times, lambda note: len(note["rows"]) % 32 == 0)
STACK = Kind("stack", StackNumber)

LABEL = Fact("label", Label)
HOOKED = Fact("hooked", Hooked)
DEVICE = Fact("device", Device)
DEVICE_SEEN = Fact("device seen", Device)
PROCESS = Fact("process", Process)
COUNTED = Fact("counted", Counted)
FORK = Fact("fork", Fork)
SEGMENT = Fact("segment", Segment)
RUN_NUMBERS = Fact("run numbers", RunNumbers, _starts_ascend)
STOP = Fact("stop", Stop)
UNKNOWN_FUNCTION = Fact("unknown function", Named)
GAP = Fact("gap", Caveat)
WARNING = Fact("warning", Caveat)
CAPSULE = Fact("capsule", Capsule)
FAULT = Fact("fault", Fault)
PROVIDES = Fact("provides", Provides)
STACKS = Fact("stacks", Stacks, lambda fact: all(len(row[1]) % 4 == 0 for row in fact["stacks"]))

KINDS = kinds_in(globals())
