"""OpenCL's own notes. docs/format.md says what each one means."""

from typing import Annotated, TypedDict

from offtrace.tracer.api.notes import Count, Kind, Region, Unsigned, kinds_in

# For each operand of an #include: the names it may stand for, with their positions in `files`.
Directives = dict[str, dict[str, Count]]

_CAUSES = "changed", "freed", "limit"


class Context(TypedDict):
    devices: list[Unsigned]


class Kernel(TypedDict):
    object: Unsigned
    name: str


class IncludedFile(TypedDict):
    path: str
    text: str
    includes: Directives


class Includes(TypedDict):
    includes: Directives
    files: list[IncludedFile]


class Notified(TypedDict):
    event: Unsigned


class Native(TypedDict):
    commands: list[Unsigned]


class Shared(TypedDict):
    type: Count
    order: Count
    channel_type: Count
    size: Annotated[list[Count], 3]


class DeviceAddress(TypedDict):
    address: Unsigned


class Unread(TypedDict):
    pass


class Watched(Region):
    watch: Unsigned
    sends: bool


class WatchEnded(TypedDict):
    watch: Unsigned
    cause: str


class Lent(TypedDict):
    object: Unsigned
    part: Annotated[int, range(1 << 48)]
    hashes: bytes


def _names_its_files(note: Includes) -> bool:
    directives = [note["includes"], *(file["includes"] for file in note["files"])]
    numbers = (n for each in directives for names in each.values() for n in names.values())
    return all(number < len(note["files"]) for number in numbers)


CONTEXT = Kind("context", Context)
KERNEL = Kind("kernel", Kernel)
INCLUDES = Kind("includes", Includes, _names_its_files)
NOTIFIED = Kind("notified", Notified)
NATIVE = Kind("native", Native)
SHARED = Kind("shared", Shared)
DEVICE_ADDRESS = Kind("device address", DeviceAddress)
UNREAD = Kind("unread", Unread)
WATCHED = Kind("watched", Watched)
WATCH_ENDED = Kind("watch ended", WatchEnded, lambda note: note["cause"] in _CAUSES)
LENT = Kind("lent", Lent, lambda note: len(note["hashes"]) % 8 == 0)

KINDS = kinds_in(globals())
