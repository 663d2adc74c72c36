"""The words in which a table row says what its function does. tracer/model applies them.

Each string names a parameter, or is "result"; an empty one means that there is none.
Making, retaining and releasing an object follow from the row's types.
"""

from typing import Literal, NamedTuple

# Where a command reads or writes.


class Span(NamedTuple):
    """Bytes of a buffer. With no size, as many as the other side of the copy has."""

    memory: str
    offset: str
    size: str = ""


class Rectangle(NamedTuple):
    memory: str
    origin: str
    region: str
    row_pitch: str
    slice_pitch: str


class Pixels(NamedTuple):
    memory: str
    origin: str
    region: str


class Pointer(NamedTuple):
    """Bytes at an address, on a device or on the host. With no `device`, the address tells."""

    address: str
    size: str
    offset: str = ""
    device: str = ""


class Volume(NamedTuple):
    """Part of an array at an address: `extents` elements in each dimension."""

    address: str
    element_size: str
    extents: str
    device: str


class Host(NamedTuple):
    """The program's own memory. The call's notes have its shape and its bytes."""

    address: str


Location = Span | Rectangle | Pixels | Pointer | Volume | Host

# Objects. These three are derived from the types, and no row lists them.


class Create(NamedTuple):
    kind: str
    handle: str


class Retain(NamedTuple):
    kind: str
    handle: str


class Release(NamedTuple):
    kind: str
    handle: str


# Memory.


class Allocate(NamedTuple):
    """The result is the address. The host can use `shared` memory with no call."""

    size: str
    device: str = ""
    context: str = ""
    shared: bool = False
    freed_by: str = ""  # a function, where the API has several


class Free(NamedTuple):
    addresses: str  # one, or an array
    device: str = ""
    callback: str = ""  # if the program gives one, that frees them instead


class Copy(NamedTuple):
    source: Location
    target: Location


class Fill(NamedTuple):
    target: Location


class Map(NamedTuple):
    memory: Span | Pixels | Pointer
    flags: str
    address: str = "result"


class Unmap(NamedTuple):
    address: str
    memory: str = ""


class HandOver(NamedTuple):
    """Host code or another API gets these objects, and may do anything with them."""

    memories: str


# Code and kernels.


class Code(NamedTuple):
    """What a new program is made from."""

    form: Literal["source", "binary", "il", "built-in", "programs"]
    value: str


class Build(NamedTuple):
    program: str
    options: str
    devices: str
    headers: str = ""


class Specialize(NamedTuple):
    """Changes what the program's next build gives."""

    program: str


class Export(NamedTuple):
    """May give the program its binaries, as a `provides` fact then says."""

    program: str


class Clone(NamedTuple):
    """The result is a copy of this kernel, with its arguments."""

    kernel: str


class Bind(NamedTuple):
    """Sets a kernel's argument. With no size, the value is an address."""

    kernel: str
    position: str
    value: str
    size: str = ""


class Configure(NamedTuple):
    """Sets a kernel's property. A list of addresses is memory that the kernel may reach."""

    kernel: str
    name: str
    value: str


class Launch(NamedTuple):
    kernel: str
    global_size: str = ""
    local_size: str = ""
    offset: str = ""


# The order of commands.


class Enqueue(NamedTuple):
    """With no wait list, a marker or a barrier waits for all earlier commands of its queue."""

    queue: str
    waits: str = ""
    event: str = ""
    blocking: str = ""
    role: Literal["work", "marker", "barrier"] = "work"


class QueueMode(NamedTuple):
    """With `enable`, it switches the given flags. Without, they are all of a new queue's."""

    queue: str
    flags: str
    out_of_order: int  # the bit
    key: int = 0  # of the flags, if they come in a list of properties
    enable: str = ""


class Finish(NamedTuple):
    queue: str


class Wait(NamedTuple):
    """A successful return means that these events, or this one, are complete."""

    events: str


class Poll(NamedTuple):
    """If `question` is `status`, an answer of zero or less means that the event is complete."""

    event: str
    question: str
    status: int
    answer: str


class UserEvent(NamedTuple):
    event: str


class Signal(NamedTuple):
    """Sets a user event."""

    event: str


# OpenMP.

DirectiveKind = Literal["begin", "end", "update", "launch"]


class Directive(NamedTuple):
    """Takes a list of maps. Its notes say what it did for each."""

    kind: DirectiveKind
    nowait: bool = False  # a launch may say so in its flags too


class Register(NamedTuple):
    """Gives the runtime device images, or takes them back."""

    descriptor: str
    adds: bool = True


class Expose(NamedTuple):
    """Gives the program the device address of mapped memory."""

    device: str


class Associate(NamedTuple):
    """Makes an allocation the device's copy of some host memory."""

    address: str
    device: str
    host: str
    size: str


class Disassociate(NamedTuple):
    host: str


class Pin(NamedTuple):
    """Page-locks host memory. With no size, it unlocks it."""

    address: str
    size: str = ""


# CUDA.


class Described(NamedTuple):
    """The call's notes say what it did."""

    subject: Literal["memory", "launch"]


Effect = (
    Create | Retain | Release | Allocate | Free | Copy | Fill | Map | Unmap | HandOver
    | Code | Build | Specialize | Export | Clone | Bind | Configure | Launch
    | Enqueue | QueueMode | Finish | Wait | Poll | UserEvent | Signal
    | Directive | Register | Expose | Associate | Disassociate | Pin | Described
)  # fmt: skip
