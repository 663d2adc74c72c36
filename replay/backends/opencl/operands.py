"""A launch and its memory, as probes see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from offtrace.replay.backends.opencl import commands, contents
from offtrace.replay.backends.opencl.kernels import INDIRECT, reached_by
from offtrace.replay.backends.opencl.objects import Kernel, Memory
from offtrace.replay.backends.opencl.parameters import ParameterInfo
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.backends.opencl.whole_copies import download, upload
from offtrace.replay.engine.launch import Access, Value
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data


@dataclass(slots=True)
class OpenclOperand:
    s: State
    memory: Memory
    parameter: ParameterInfo

    @property
    def name(self) -> str:
        return self.memory.name

    @property
    def argument(self) -> str:
        index, name = self.parameter.index, self.parameter.name
        if index == INDIRECT:
            return "a stored pointer"
        return f"argument {index} ({name})" if name else f"argument {index}"

    @property
    def key(self) -> int:
        return self.memory.key

    @property
    def size(self) -> int:
        return self.memory.size

    @property
    def attached(self) -> Sequence[int]:
        return ()

    @property
    def layout(self) -> list[int]:
        if not (pixels := self.memory.pixels) or len(pixels.levels) > 1:
            return [self.size]
        width, *outer = pixels.extent
        return [*(size for size in reversed(outer) if size > 1), width, pixels.size]

    @property
    def writable(self) -> bool:
        return True

    @property
    def declared_access(self) -> Access:
        if self.parameter.is_constant or self.memory.read_only:
            return "read"
        if self.memory.is_svm:
            return "both"
        flags = self.s.cl.number("clGetMemObjectInfo", self.memory.handle, of="CL_MEM_FLAGS")
        return "write" if flags & CL["CL_MEM_WRITE_ONLY"] else "both"

    @property
    def provenance(self) -> Provenance:
        return self.memory.store.provenance

    def dtype(self) -> str | None:
        return self.memory.pixels.dtype if self.memory.pixels else self.parameter.dtype()

    def read(self) -> Bytes:
        contents.touch(self.s, self.memory)
        return download(self.s, self.memory)

    def write(self, data: Bytes) -> None:
        upload(self.s, self.memory, data)


@dataclass(slots=True)
class OpenclLaunch:
    """A probe may change `args` before it is issued."""

    s: State
    call: Call
    kernel: Kernel
    args: dict[str, Any]

    @property
    def is_held(self) -> bool:
        """Whether it, or another command of its queue, waits for a user event."""
        return bool(self.s.user_events.of_queue(self.call.args["command_queue"]))

    @property
    def is_bare(self) -> bool:
        return not (self.call.entry_notes or self.call.return_notes or self.s.user_events.unset)

    def wait(self) -> None:
        if self.is_held:
            raise UnreplayableError("it is held back by a user event that is set only later")
        commands.finish_all(self.s)

    def operands(self) -> Sequence[OpenclOperand]:
        return [OpenclOperand(self.s, *each) for each in reached_by(self.s, self.kernel)]

    def values(self) -> Sequence[Value]:
        given = (
            (self.kernel.parameters[i], a.value) for i, a in self.kernel.arguments.items() if a.size
        )
        return [
            Value(parameter.index, parameter.name, parameter.dtype(), bytes(value))
            for parameter, value in given
            if isinstance(value, Data) and (parameter.is_value or not parameter.type_name)
        ]
