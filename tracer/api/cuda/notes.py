"""CUDA's own notes. docs/format.md says what each one means."""

from typing import Annotated, TypedDict

from offtrace.tracer.api.notes import Count, Data, Fact, Kind, Region, Text, Unsigned, kinds_in


class Allocation(TypedDict):
    address: Unsigned
    size: Count


class Code(TypedDict):
    module: Unsigned
    data: Data


class Function(TypedDict):
    kernel: Unsigned
    module: Unsigned
    name: str
    offsets: list[Count]
    sizes: list[Count]
    cluster: Annotated[list[Count], 3]


class Global(Allocation):
    module: Unsigned
    context: Unsigned
    name: str


class Arguments(TypedDict):
    context: Unsigned
    data: Data


class Nothing(TypedDict):
    pass


class Changed(TypedDict):
    address: Unsigned
    data: Data


class End(Region):
    on_host: bool


class Copy(TypedDict):
    source: End
    target: End


class Fill(End):
    pattern: bytes


ALLOCATION = Kind("allocation", Allocation)
FREE = Kind("free", Allocation)
CODE = Kind("code", Code)
FUNCTION = Kind("function", Function, lambda note: len(note["offsets"]) == len(note["sizes"]))
GLOBAL = Kind("global", Global)
ARGUMENTS = Kind("arguments", Arguments)
CHANGED = Kind("changed", Changed)
COPY = Kind("copy", Copy)
FILL = Kind("fill", Fill, lambda note: len(note["pattern"]) in (1, 2, 4, 8))
UNCERTAIN = Kind("uncertain", Text)

SEVERAL_GPUS = Fact("several gpus", Nothing)

KINDS = kinds_in(globals())
