"""The live objects of a replay, by the ids that they have in the trace."""

import ctypes
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from offtrace.replay.backends.opencl.devices import DeviceChoice, LiveDevice
from offtrace.replay.backends.opencl.driver import Driver, words
from offtrace.replay.backends.opencl.parameters import ParameterInfo, Parameters, TypeProbe
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.table import Table
from offtrace.tracer.model.arguments import Argument
from offtrace.tracer.trace.call import Call


@dataclass(eq=False)
class Object:
    """Refers to other objects only where the driver keeps those alive for it."""

    handle: int
    references: int = field(default=1, kw_only=True)  # the program's
    maker: Call | None = field(default=None, kw_only=True)  # as lowered


@dataclass(eq=False)
class DeviceObject(Object):
    root: LiveDevice


@dataclass(eq=False)
class Context(Object):
    cl: Driver
    devices: list[DeviceObject]
    _own_queue: int | None = None

    @property
    def own_queue(self) -> int:
        """For the replay's own work, which no command of the program's may hold up."""
        if self._own_queue is None:
            device = self.devices[0].handle
            self._own_queue = self.cl.create("clCreateCommandQueue", self.handle, device, 0)
        return self._own_queue

    def __del__(self) -> None:
        if self._own_queue:
            self.cl.clReleaseCommandQueue(self._own_queue)


@dataclass(eq=False)
class Queue(Object):
    context: Context
    in_order: bool
    on_device: bool = False


@dataclass(eq=False)
class Event(Object):
    owner: Queue | Context
    has_callback: bool = False  # which may use it after the program has released it


@dataclass(slots=True, eq=False)
class OwnEvent:
    """A reference of the replay's own, which is released when this goes."""

    cl: Driver
    handle: int
    of: Event | None = None  # if the program has it too

    def wait(self) -> int:
        return int(self.cl.clWaitForEvents(1, words([self.handle])))

    def __del__(self) -> None:
        self.cl.clReleaseEvent(self.handle)


class KernelWrite(NamedTuple):
    """A launch that could write some memory."""

    kernel: str | None
    launch: int | None
    call: int
    parameter: ParameterInfo

    def __str__(self) -> str:
        return f"kernel {self.kernel} (launch {self.launch}, call {self.call})"


@dataclass(eq=False)
class Store:
    """The bytes behind a buffer and all its views."""

    fresh: bool  # nothing has touched it, not even the poison
    poisoned: bool = False  # some of it may hold bytes that nobody wrote
    has_views: bool = False
    # The command that fills it with poison, after the queue on which others may simply follow it.
    poisoning: tuple[Queue | Context, OwnEvent] | None = None
    writers: dict[tuple[int, int], KernelWrite] = field(default_factory=dict)  # oldest first
    provenance: Provenance = field(default_factory=Provenance)


class Level(NamedTuple):
    """Of a mipmapped image, whose bytes are those of all its levels, one after another."""

    origin: list[int]
    region: list[int]
    offset: int


class Pixels(NamedTuple):
    extent: tuple[int, int, int]  # as a region that covers the image
    size: int  # of one
    dtype: str | None
    levels: list[Level]  # one, for a plain image

    @property
    def all_bytes(self) -> int:
        return self.levels[-1].offset + self.size * math.prod(self.levels[-1].region)


@dataclass(eq=False)
class Padding:
    """A larger buffer or shared allocation, with the program's memory in its middle."""

    whole: int  # its handle or address
    margin: int  # bytes on each side
    cl: Driver | None = None  # releases a buffer; shared memory goes when the program frees it

    def __del__(self) -> None:
        if self.cl:
            self.cl.clReleaseMemObject(self.whole)


@dataclass(eq=False)
class Memory(Object):
    """A buffer or an image; or shared virtual memory, whose handle is its live address."""

    name: str
    context: Context
    store: Store
    size: int
    start: int = 0  # within the store
    parent: "Memory | None" = None
    pixels: Pixels | None = None
    is_svm: bool = False  # or USM
    is_usm: bool = False
    read_only: bool = False  # for kernels
    key: int = 0  # its id in the trace; for shared virtual memory, its recorded address
    padding: Padding | None = None

    @property
    def copy_function(self) -> str:
        """Of SVM or USM."""
        return "clEnqueueMemcpyINTEL" if self.is_usm else "clEnqueueSVMMemcpy"

    @property
    def fill_function(self) -> str:
        return "clEnqueueMemFillINTEL" if self.is_usm else "clEnqueueSVMMemFill"


ByteRange = tuple[int, int]  # start and end within a memory object


class Part(NamedTuple):
    """What a command uses of some memory. With no span, that is not all of any one range."""

    memory: Memory
    span: ByteRange | None


class LivePlace(NamedTuple):
    """Host memory in the worker."""

    region: Region
    owner: object = None  # of a private copy
    part: Part | None = None  # that it is a mapping of

    def pointer(self, offset: int = 0) -> int:
        return self.region.address + offset


@dataclass(eq=False)
class Program(Object):
    context: Context
    source: str | None = None
    types: TypeProbe | None = None
    is_edited: bool = False  # it builds here only with the user's changes
    parameters: dict[str, Parameters] = field(default_factory=dict)  # by kernel


@dataclass(eq=False)
class Kernel(Object):
    program: Program
    parameters: Parameters
    arguments: dict[int, Argument]
    declared: int = -1  # `State.svm_changes`, when it was last told of all SVM

    def __post_init__(self) -> None:
        self.pointer = ctypes.c_void_p(self.handle)


class Objects(dict[int, Any]):
    def __init__(self, table: Table, devices: DeviceChoice) -> None:
        super().__init__({0: Object(0)})
        self._table, self._devices = table, devices
        self.memory_kinds = {table.objects.index(kind) for kind in ("buffer", "image")}
        self._released: WeakValueDictionary[int, Object] = WeakValueDictionary()

    def __missing__(self, object_id: int) -> Any:
        if released := self._released.get(object_id):
            return released
        kind, device = self._table.object_kind(object_id), self._devices[object_id]
        if kind == "platform":
            return Object(device.platform)
        if self._devices.knows(object_id):
            return DeviceObject(device.handle, device)
        raise UnreplayableError(
            f"{self._table.object_name(object_id)} does not exist here: it was released, or the "
            "call that made it was not replayed"
        )

    def add(self, maker: Call, made: Object) -> None:
        self[maker.result], made.maker = made, maker

    def retain(self, object_id: int) -> None:
        self[object_id] = retained = self[object_id]
        retained.references += 1

    def release(self, object_id: int) -> None:
        released = self[object_id]
        released.references -= 1
        if not released.references:
            del self[object_id]
            if type(released) is not Event or released.has_callback:
                self._released[object_id] = released
