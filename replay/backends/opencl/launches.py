"""Launches kernels, and shows them to the run's probes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from offtrace.replay.backends.opencl import commands, contents
from offtrace.replay.backends.opencl.completions import expect
from offtrace.replay.backends.opencl.driver import check
from offtrace.replay.backends.opencl.held_launches import HeldLaunch
from offtrace.replay.backends.opencl.kernels import values_of
from offtrace.replay.backends.opencl.objects import Gates, Kernel, Memory, Writer
from offtrace.replay.backends.opencl.signatures import Parameter
from offtrace.replay.backends.opencl.state import Handler, State
from offtrace.replay.backends.opencl.svm import INDIRECT, allocation_of
from offtrace.replay.engine.heartbeat import LAUNCHES
from offtrace.replay.engine.launch import Access, Value
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes, Region
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call


@dataclass(slots=True)
class OpenclOperand:
    s: State
    memory: Memory
    parameter: Parameter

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
        if not (pixels := self.memory.pixels):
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
        return contents.download(self.s, self.memory)

    def write(self, data: Bytes) -> None:
        contents.upload(self.s, self.memory.context.own_queue, self.memory, data)
        check(self.s.cl.clFinish(self.memory.context.own_queue))


@dataclass(slots=True)
class OpenclLaunch:
    """A probe may change `args` before it is issued."""

    s: State
    call: Call
    kernel: Kernel
    gates: Gates
    args: dict[str, Any]

    def wait(self) -> None:
        queue = self.s.queue_of(self.call)
        commands.require_ungated(self.s, self.gates | queue.gates)
        commands.finish_all(self.s)

    def operands(self) -> Sequence[OpenclOperand]:
        return [OpenclOperand(self.s, *each) for each in reached_by(self.s, self.kernel)]

    def values(self) -> Sequence[Value]:
        return values_of(self.kernel)


def reached_by(s: State, kernel: Kernel) -> Iterator[tuple[Memory, Parameter]]:
    for index, memory_id in kernel.bound.items():
        yield s.objects[memory_id], kernel.signature[index]
    for index, allocations in kernel.shared.items():
        yield from ((memory, kernel.signature[index]) for memory in allocations)


def _launch(s: State, call: Call) -> None:
    kernel = s.objects[call.args["kernel"]]
    for note in call.entry_notes:
        if note.get("note") == "input":  # fine-grained shared memory
            live = s.host.locate(Region.of(note))
            s.host.write(live, note["data"], s.filling.overlapping(live))
    queue = None if s.run.probes else s.queue_of(call)
    for memory, parameter in reached_by(s, kernel):
        if parameter.is_constant:
            contents.touch(s, memory, queue)
            # A kernel can cast `const` away, so unwritten bytes there may be its missing results.
            if not memory.store.poisoned or contents.last_writer(memory, None):
                continue
        writer = Writer(call.kernel, call.launch, call.id, parameter)
        contents.written(s, memory, None, writer, queue)
    if not (s.run.probes or s.unset or call.return_notes):
        commands.enqueue(s, call)
        s.run.heartbeat[LAUNCHES] += 1
        return
    launch = OpenclLaunch(s, call, kernel, commands.gates_of(s, call), call.args)
    is_held = s.is_gated(launch.gates | s.queue_of(call).gates)
    later = [probe for probe in s.run.probes if is_held and probe.waits_for(call)]
    now = [probe for probe in s.run.probes if probe not in later]
    for probe in now:
        probe.before(s.run, launch)
    if later:
        event = HeldLaunch(launch, later).event
    else:
        _, event = commands.followed(s, replace(call, args=launch.args))
    s.run.heartbeat[LAUNCHES] += 1
    if launch.gates:
        s.gated_launches.append(launch.gates)
    for note in call.notes("pending"):
        memory, _ = allocation_of(s, note["address"])
        source = contents.source_of(s, memory, (0, memory.size), "offset {}".format)
        expect(s, call, note, event, s.host.locate(Region.of(note)), source)
    for probe in now:
        probe.after(s.run, launch)
    s.run_held_launches()


HANDLERS: dict[str, Handler] = {"clEnqueueNDRangeKernel": _launch, "clEnqueueTask": _launch}
