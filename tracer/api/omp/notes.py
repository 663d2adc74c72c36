"""OpenMP's own notes. docs/format.md says what each one means."""

from typing import Annotated, NotRequired, TypedDict

from offtrace.tracer.api.notes import INPUT, Count, Data, HostBytes, Kind, Unsigned, kinds_in

# Host address, name, size, flags, data, kind, auxiliary address.
Entry = tuple[int, str | None, int, int, int, int, int]
# Base, begin, size, type, name, effects.
Component = tuple[int, int, int, int, str | None, Count]

# Item, the base that it must have or 0, name, dtype, bytes of an element, lower bounds and extents,
# and the distance from its base to its first element.
Variable = tuple[Count, Unsigned, str, str | None, Count, list[tuple[int, Count]], int]


class Variables(TypedDict):
    variables: list[Variable]


class Images(TypedDict):
    layout: Count
    targets: list[str]
    images: list[Data]
    entries: list[Entry]


class Placement(TypedDict):
    device: int
    host: int


class Lookup(TypedDict):
    item: Count
    host: Unsigned


class Maps(TypedDict):
    effects: list[Count]


class Mapper(TypedDict):
    item: Count
    components: list[Component]


class ItemSize(TypedDict):
    item: Count
    size: Unsigned


class Placed(TypedDict):
    host: Unsigned
    address: Unsigned


class Exposed(Placed):
    item: int
    size: Unsigned
    watched: NotRequired[bool]


class Unwatched(TypedDict):
    pass


class Unified(TypedDict):
    ranges: list[tuple[Unsigned, Unsigned, int, bool]]  # address, size, item, whether a guess


class Thread(TypedDict):
    float_mode: Unsigned
    stack: Unsigned
    controls: Annotated[list[int], 7]


class InTask(TypedDict):
    number: Count


class Task(InTask):
    parent: Count
    team: Count
    target: bool
    undeferred: bool
    reads: list[Unsigned]
    writes: list[Unsigned]


class HostTask(InTask):
    ended: bool


class TaskWait(TypedDict):
    team: Count
    parent: Count


class HostWatch(TypedDict):
    address: Unsigned


class HostChange(HostWatch):
    task: Count
    freed: bool


IMAGES = Kind("images", Images)
PLACEMENT = Kind("placement", Placement)
LOOKUP = Kind("lookup", Lookup)
MAPS = Kind("maps", Maps)
MAPPER = Kind("mapper", Mapper)
STRIDED = Kind("strided", ItemSize)
LONG_MAP = Kind("long map", ItemSize)
BLOCK = Kind("block", Placed)
EXPOSED = Kind("exposed", Exposed)
UNWATCHED = Kind("unwatched", Unwatched)
UNIFIED = Kind("unified", Unified)
REFERENCE = Kind("reference", Placed)
HOST_COPY = Kind("host copy", HostBytes, INPUT.is_valid)
VARIABLES = Kind("variables", Variables)
THREAD = Kind("thread", Thread)
TASK = Kind("task", Task)
IN_TASK = Kind("in task", InTask)
HOST_TASK = Kind("host task", HostTask)
TASK_WAIT = Kind("task wait", TaskWait)
HOST_WATCH = Kind("host watch", HostWatch)
HOST_CHANGE = Kind("host change", HostChange)

KINDS = kinds_in(globals())
