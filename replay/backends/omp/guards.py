"""Gives `sanitize` the operands of a launch with their guard zones."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from offtrace.replay.backends.omp.launches import Launch
from offtrace.replay.backends.omp.operands import Operand
from offtrace.replay.engine.guards import Guarded, Side
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.model.omp.dwarf import path_of
from offtrace.tracer.model.omp.names import variable_of

_SIDES: tuple[Side, ...] = "before", "after"
_UNPADDED = "memory that the program associated, or that a mapper left mapped, has no guard zones"
_GLOBALS = "`declare target` arrays lie in the device image, and have no guard zones"
_UNIFIED = "host memory that a kernel uses in place has no guard zones"
_LARGEST_SCALAR = 16


@dataclass
class _Guard:
    launch: Launch
    side: Side
    address: int
    size: int

    def read(self) -> Bytes:
        data, runtime = np.empty(self.size, np.uint8), self.launch.s.runtime
        devices = runtime.device_count, self.launch.live_device
        runtime["omp_target_memcpy"](data.ctypes.data, self.address, self.size, 0, 0, *devices)
        return data

    def fill(self, byte: int) -> None:
        data, runtime = np.full(self.size, byte, np.uint8), self.launch.s.runtime
        devices = self.launch.live_device, runtime.device_count
        runtime["omp_target_memcpy"](self.address, data.ctypes.data, self.size, 0, 0, *devices)


@dataclass
class _Argument(Operand):
    """An operand that one of the kernel's parameters leads to."""

    position: int
    variable: str

    @property
    def argument(self) -> str:
        return f"argument {self.position}" + f" ({self.variable})" * bool(self.variable)


@contextlib.contextmanager
def guarded(launch: Launch) -> Iterator[Sequence[Guarded]]:
    memory, operands = launch.s.memory, {each.block: each for each in launch.operands()}
    parameters = [item for item in launch.items if item.type & MapType.TARGET_PARAM]
    for position, item in reversed([*enumerate(parameters)]):
        mapped = None if item.is_value else memory.block_at(launch.device, item.begin, item.size)
        if (block := mapped or memory.block_on_device(item.begin)) in operands:
            variable = path_of(variable_of(item) or "")[0]
            operands[block] = _Argument(launch.s, block, launch.live_device, position, variable)
    yield [_with_guards(launch, each) for each in operands.values()]


def _with_guards(launch: Launch, operand: Operand) -> Guarded:
    block = operand.block
    position = operand.position if isinstance(operand, _Argument) else None
    if not block.padding:
        is_exempt = block.images and (block.size <= _LARGEST_SCALAR or not operand.writable)
        why = _GLOBALS if block.images else _UNIFIED if block.is_unified else _UNPADDED
        why *= not is_exempt
        return Guarded(operand, position, block.made_by, (), why)
    whole, margin, _ = block.padding
    starts = whole, whole + margin + block.size
    guards = [_Guard(launch, *each, margin) for each in zip(_SIDES, starts, strict=True)]
    return Guarded(operand, position, block.made_by, guards)
