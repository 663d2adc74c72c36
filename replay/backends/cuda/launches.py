"""Launches kernels, and shows them to the run's probes."""

import ctypes
import struct
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from offtrace.replay.backends.cuda.changes import Watch
from offtrace.replay.backends.cuda.kernels import Kernel, pointers_to
from offtrace.replay.backends.cuda.lowering import Inputs, is_usual_launch
from offtrace.replay.backends.cuda.operands import Operand, Reach
from offtrace.replay.backends.cuda.state import State
from offtrace.replay.backends.cuda.transfers import Transfers
from offtrace.replay.engine import ffi
from offtrace.replay.engine.heartbeat import LAUNCHES
from offtrace.replay.engine.launch import Value
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.api.cuda.launches import ATTRIBUTE_BYTES, CONFIG, SHAPE
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.symbols import short_name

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

    @property
    def has_clusters(self) -> bool:
        return any(attribute[0] == _CLUSTER for attribute in self.attributes)

    def config(self) -> Any:
        attributes = ctypes.create_string_buffer(b"".join(self.attributes))
        given = ctypes.addressof(attributes), len(self.attributes)
        config = ffi.c_type(CONFIG)(*self.sizes, None, *given)
        config.owned = attributes
        return config


@dataclass
class Launch:
    """A probe may change `kernel`, `shape` and `arguments` before it is issued."""

    s: State
    call: Call
    kernel: Kernel
    shape: Shape
    arguments: Bytes  # packed, with recorded addresses
    has_run: bool = False  # a probe has its results already

    @property
    def is_bare(self) -> bool:
        return is_usual_launch(self.call)

    def wait(self) -> None:
        """Each command is waited for as it is issued."""

    @cached_property
    def reach(self) -> Reach:
        about, memory = self.kernel.about, self.s.memory
        pointers: dict[int, str] = {}
        for at, address in memory.pointers_in(self.arguments).items():
            pointers.setdefault(address, f"argument {bisect_right(about['offsets'], at) - 1}")
        module, context = about["module"], self.kernel.context
        for name, live, size in self.s.kernels.new_variables(self.kernel):
            place: notes.Allocation = {"address": 0, "size": size}
            memory.add_hidden_global(
                {**place, "module": module, "context": context, "name": name}, live
            )
        for each in memory.globals_of(module) if memory.globals else ():
            pointers.setdefault(each.address, "a global")
        return Reach(self.s.driver, memory, pointers, about["name"], self.issue)

    def operands(self) -> list[Operand]:
        return self.reach.operands

    def watch(self) -> Watch:
        return Watch(self.s.driver, self.s.memory, self.operands())

    def values(self) -> list[Value]:
        """All but plain pointers. A struct may hold pointers too."""
        pointers = self.s.memory.pointers_in(self.arguments)
        places = zip(self.kernel.about["offsets"], self.kernel.about["sizes"], strict=True)
        return [
            Value(position, "", None, self.arguments[offset : offset + size].tobytes())
            for position, (offset, size) in enumerate(places)
            if size > 8 or offset not in pointers
        ]

    def issue(self, timed_by: tuple[int, int] | None = None) -> None:
        """`timed_by` has the events to record around it."""
        if self.has_run:
            return
        s, shape = self.s, self.shape
        s.kernels.allow(self.kernel, shape.sizes[-1], has_clusters=shape.has_clusters)
        config = shape.config()
        live = s.memory.globals.translated(self.arguments)
        pointers = pointers_to(live.ctypes.data, self.kernel)
        if timed_by:
            s.driver.cuEventRecord(timed_by[0], None)
        s.driver.cuLaunchKernelEx(ctypes.byref(config), self.kernel.handle, pointers, None)
        if timed_by:
            s.driver.cuEventRecord(timed_by[1], None)
        s.driver.cuCtxSynchronize()


def writer_text(launch: Call) -> str:
    return f"kernel {short_name(launch.kernel)} (launch {launch.launch}, call {launch.id})"


def launch(
    s: State, transfers: Transfers, call: Call, arguments: notes.Arguments, inputs: Inputs
) -> None:
    kernel = s.kernels.get(call.args["f"], arguments["context"])
    packed = np.frombuffer(bytes(arguments["data"]), np.uint8)
    this = Launch(s, call, kernel, Shape.of(call), packed)
    host_memory = [(region, np.frombuffer(bytes(data), np.uint8)) for region, data in inputs]
    for region, data in host_memory:
        transfers.upload(region, data)
    for probe in s.run.probes:
        probe.before(s.run, this)
    s.run.heartbeat[LAUNCHES] += 1
    this.issue()
    s.last_writer = writer_text(call)
    for allocation in s.memory.pointed_to(packed):
        allocation.writer = s.last_writer
    for probe in s.run.probes:
        probe.after(s.run, this)
    for region, before in host_memory:
        s.memory.under(region)[0].writer = s.last_writer
        transfers.expect(call, region, region, s.memory.read(region), before)
