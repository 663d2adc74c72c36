"""Launches kernels, and shows them to the run's probes."""

import ctypes
import re
import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offtrace.replay.backends.cuda.kernels import Kernel, pointers_to
from offtrace.replay.backends.cuda.memory import Allocation, Memory
from offtrace.replay.backends.cuda.state import State
from offtrace.replay.backends.cuda.transfers import Transfers
from offtrace.replay.engine import ffi
from offtrace.replay.engine.heartbeat import LAUNCHES
from offtrace.replay.engine.launch import Access, Value
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.api.cuda.launches import ATTRIBUTE_BYTES, CONFIG, SHAPE
from offtrace.tracer.trace.call import Call

_NCCL_KERNEL = re.compile("nccl(Dev)?Kernel")
_COOPERATIVE, _CLUSTER = 2, 4
# The others only order or overlap launches, which a replay runs one at a time.
_KEPT_ATTRIBUTES = (_COOPERATIVE, _CLUSTER, 5, 11, 14)


@dataclass(frozen=True)
class Shape:
    sizes: tuple[int, ...]  # of the grid, of a block, and of its dynamic shared memory
    attributes: tuple[bytes, ...]

    @classmethod
    def of(cls, call: Call) -> "Shape":
        if "config" not in call.args:
            cooperative = struct.pack("<Qi", _COOPERATIVE, 1).ljust(ATTRIBUTE_BYTES, b"\0")
            attributes = () if "extra" in call.args else (cooperative,)
            return cls(tuple(call.args[name] for name in SHAPE), attributes)
        *sizes, _stream, packed, _count = call.args["config"]
        packed = bytes(packed or b"")
        each = (packed[at : at + ATTRIBUTE_BYTES] for at in range(0, len(packed), ATTRIBUTE_BYTES))
        return cls(tuple(sizes), tuple(one for one in each if one[0] in _KEPT_ATTRIBUTES))


@dataclass
class Operand:
    _memory: Memory
    allocation: Allocation
    argument: str
    attached: tuple[int, ...] = ()
    writable: bool = True
    declared_access: Access = "both"

    @property
    def name(self) -> str:
        return self.allocation.name

    @property
    def key(self) -> int:
        return self.allocation.address

    @property
    def size(self) -> int:
        return self.allocation.size

    @property
    def layout(self) -> list[int]:
        return [self.size]

    @property
    def provenance(self) -> Provenance:
        return self.allocation.provenance

    def dtype(self) -> str | None:
        return None

    def read(self) -> Bytes:
        return self._memory.read(Region(self.key, self.size))

    def write(self, data: Bytes) -> None:
        self._memory.write(Region(self.key, self.size), data)


@dataclass
class Launch:
    """A probe may change `kernel`, `shape` and `arguments` before it is issued."""

    s: State
    call: Call
    kernel: Kernel
    shape: Shape
    arguments: Bytes  # packed, with recorded addresses

    @cached_property
    def reached(self) -> dict[int, Allocation]:
        """By where in the arguments each is first pointed to."""
        return self.s.memory.pointed_to(self.arguments)

    def wait(self) -> None:
        """Each command is waited for as it is issued."""

    def operands(self) -> list[Operand]:
        offsets = self.kernel.about["offsets"]
        return [
            Operand(self.s.memory, each, f"argument {np.searchsorted(offsets, at, 'right') - 1}")
            for at, each in self.reached.items()
        ]

    def values(self) -> list[Value]:
        places = zip(self.kernel.about["offsets"], self.kernel.about["sizes"], strict=True)
        return [
            Value(position, "", None, self.arguments[offset : offset + size].tobytes())
            for position, (offset, size) in enumerate(places)
            if offset not in self.reached
        ]

    def issue(self) -> None:
        s, shape = self.s, self.shape
        has_clusters = any(attribute[0] == _CLUSTER for attribute in shape.attributes)
        s.kernels.allow(self.kernel, shape.sizes[-1], has_clusters=has_clusters)
        attributes = ctypes.create_string_buffer(b"".join(shape.attributes))
        count = len(shape.attributes)
        config = ffi.c_type(CONFIG)(*shape.sizes, None, ctypes.addressof(attributes), count)
        live = s.memory.globals.translated(self.arguments)
        pointers = pointers_to(live.ctypes.data, self.kernel)
        s.driver.cuLaunchKernelEx(ctypes.byref(config), self.kernel.handle, pointers, None)
        s.driver.cuCtxSynchronize()


def launch(s: State, transfers: Transfers, call: Call) -> None:
    if not (arguments := call.note(notes.ARGUMENTS)):
        raise UnreplayableError("the driver did not tell its parameters, as 12.4 and later do")
    if _NCCL_KERNEL.search(call.kernel or ""):
        raise UnreplayableError("this NCCL kernel waits for other GPUs, and a replay has one")
    kernel = s.kernels.get(call.args["f"], arguments["context"])
    packed = np.frombuffer(bytes(arguments["data"]), np.uint8)
    this = Launch(s, call, kernel, Shape.of(call), packed)
    host_memory = transfers.inputs_of(call)
    for region, data in host_memory:
        transfers.upload(region, data)
    for probe in s.run.probes:
        probe.before(s.run, this)
    s.run.heartbeat[LAUNCHES] += 1
    this.issue()
    s.last_writer = f"kernel {call.kernel} (launch {call.launch}, call {call.id})"
    for allocation in this.reached.values():
        allocation.writer = s.last_writer
    for probe in s.run.probes:
        probe.after(s.run, this)
    for region, before in host_memory:
        s.memory.under(region)[0].writer = s.last_writer
        transfers.expect(call, region, region, s.memory.read(region), before)
