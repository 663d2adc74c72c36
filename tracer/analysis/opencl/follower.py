"""Follows OpenCL's calls."""

from collections.abc import Callable, Iterator

import numpy as np

from offtrace.tracer.analysis.opencl.loops import LAUNCH, telling_rows
from offtrace.tracer.analysis.opencl.memory import Memories
from offtrace.tracer.analysis.opencl.probes import is_probe
from offtrace.tracer.analysis.opencl.programs import SETTERS, Programs
from offtrace.tracer.analysis.opencl.times import runs_in
from offtrace.tracer.analysis.references import handles_in_arguments
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.analysis.work import (
    FROM_DEVICE,
    ON_DEVICE,
    TO_DEVICE,
    Access,
    Device,
    Follower,
    Launch,
    Layout,
    Memory,
    Observer,
    Runs,
    Source,
    Steps,
)
from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.trace.batch import Batch, Group
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace

# The direction of each, and the parameter that makes it wait.
_PLAIN_TRANSFERS = {
    "clEnqueueWriteBuffer": (TO_DEVICE, "blocking_write"),
    "clEnqueueReadBuffer": (FROM_DEVICE, "blocking_read"),
    "clEnqueueCopyBuffer": (ON_DEVICE, ""),
    "clEnqueueFillBuffer": (ON_DEVICE, ""),
}
_LAUNCHES = ("clEnqueueNDRangeKernel", "clEnqueueTask")
_GEOMETRY = {
    "global_work_size": "Global size",
    "local_work_size": "Local size",
    "global_work_offset": "Offset",
}

_LOOP_CALLS = 8  # between two others, from which on thinning pays


class OpenCLFollower(Follower):
    def __init__(self, trace: Trace, observer: Observer) -> None:
        super().__init__(trace, observer)
        self._memories = Memories(trace, observer, self._device_of_context)
        self._programs = Programs(trace)
        self._contexts: dict[int, list[int]] = {}
        self._device_names = {fact.get("object"): fact["name"] for fact in trace.facts("device")}
        self._bound: dict[int, dict[int, tuple[Memory, Access]]] = {}  # by kernel and index
        self._accesses: dict[int, list[Access]] = {}
        self._kernel_references: dict[int, int] = {}
        self._handlers = {
            function.name: handler
            for function, api in zip(trace.table.functions, trace.table.apis, strict=True)
            if api == "opencl" and (handler := self._handler_of(function))
        }

    def _handler_of(self, function: Function) -> Callable[[Call], None] | None:
        memories, made = self._memories, function.result.names * (function.result.effect == "new")
        by_result = {
            "context": self._add_context,
            "program": self._add_program,
            "kernel": self._add_kernels,
            **dict.fromkeys(("buffer", "image", "pipe"), memories.create),
        }
        by_prefix = {
            "clCreateKernelsInProgram": self._add_kernels,
            "clBuildProgram": self._build,
            "clCompileProgram": self._build,
            "clRetainMemObject": memories.retain,
            "clReleaseMemObject": memories.release,
            "clEnqueueWrite": memories.write,
            "clEnqueueRead": memories.read,
            "clEnqueueCopy": memories.copy,
            "clEnqueueFill": memories.copy,
            "clEnqueueMap": memories.map,
            "clEnqueueSVMMap": memories.map,
            "clEnqueueSVMMem": memories.copy_svm,
            "clSVMAlloc": memories.allocate_svm,
            "clSVMFree": memories.free_svm,
            "clEnqueueSVMFree": memories.free_svm,
            "clEnqueueNativeKernel": memories.hand_over,
            "clEnqueueAcquire": memories.hand_over,
            "clEnqueueRelease": memories.hand_over,
        }
        if self.observer.wants_detail:
            by_prefix |= {
                "clSetKernelArgSVMPointer": self._bind_svm,
                "clRetainKernel": self._count_kernel,
                "clReleaseKernel": self._count_kernel,
            }
        named = (each for prefix, each in by_prefix.items() if function.name.startswith(prefix))
        return by_result.get(made) or next(named, None)

    def follow(self, batch: Batch) -> None:
        handled = np.zeros(len(batch.columns.id), bool)
        detail = self.observer.wants_detail
        for name, group in batch.groups.items():
            if name in _PLAIN_TRANSFERS and not detail:
                self._move_in_bulk(batch, group)
            elif name in self._handlers:
                # A build that failed still has a log.
                builds = self._handlers[name] == self._build
                handled[group.positions[group.succeeded | builds]] = True
        barriers, rows = batch.columns.id[handled], np.empty((0, 4), np.int64)
        if detail:
            self._take_outputs(batch)
            rows = _kernel_rows(batch)
        if len(rows) > _LOOP_CALLS * (len(barriers) + 1) and not self.observer.wants_every_use:
            rows = telling_rows(rows, barriers)
        ahead, done = rows.tolist(), 0
        stops = np.searchsorted(rows[:, 0], barriers).tolist()
        for call, stop in zip(batch.calls(np.flatnonzero(handled)), stops, strict=True):
            if stop > done:
                self._follow_kernels(ahead[done:stop])
                done = stop
            self._handlers[call.function](call)
        self._follow_kernels(ahead[done:])
        if not detail:
            self._memories.awaited.clear()

    def _move_in_bulk(self, batch: Batch, group: Group) -> None:
        direction, blocking = _PLAIN_TRANSFERS[group.function.name]
        real = group.succeeded & ~batch.synthetic[group.positions]
        waits = np.array(group[blocking], bool) if blocking else False
        waited = np.where(waits, batch.columns.duration_ns[group.positions], -1)
        sizes = np.array(group["size"], np.uint64).view(np.int64)
        self.observer.moved_in_bulk(direction, group.ids[real], sizes[real], waited[real])

    def _take_outputs(self, batch: Batch) -> None:
        memories = self._memories
        if not memories.awaited and not any(n.startswith("clEnqueueRead") for n in batch.groups):
            return
        memories.outputs = {
            note["command"]: note.get("data")
            for name in ("output", "done")
            for _, note in batch.notes(name)
            if "command" in note
        }
        for command in sorted(memories.outputs.keys() & memories.awaited.keys()):
            move = memories.awaited.pop(command)
            move.data = memories.outputs[command]
            self.observer.arrived(move)

    def _add_context(self, call: Call) -> None:
        note = call.note("context")
        self._contexts[call.result] = note["devices"] if note else call.args.get("devices") or []

    def _device(self, key: int) -> Device:
        label = self.trace.table.object_name(key) if key else "device"
        return Device(label, self._device_names.get(key, label))

    def _device_of_context(self, context: int) -> Device:
        return self._device(next(iter(self._contexts.get(context, ())), 0))

    def _add_program(self, call: Call) -> None:
        self._programs.add_program(call)
        if "options" in call.args:
            self._programs.programs[call.result].builds.append(call.id)

    def _build(self, call: Call) -> None:
        if not (program := self._programs.programs.get(call.args["program"])):
            return
        program.builds.append(call.id)
        if program.digest and not call.status and call.duration_ns is not None:
            devices = call.args["device_list"] or self._contexts.get(program.context, ())
            included = repr([*call.notes("includes"), call.args.get("input_headers")])
            options = call.args["options"] or ""
            recipe = call.process, program.digest, options, tuple(devices), hash(included)
            self.observer.built(call, (call.function, *recipe))

    def _add_kernels(self, call: Call) -> None:
        self._programs.add_kernels(call)
        if self.observer.wants_detail and "source_kernel" in call.args:
            self._bound[call.result] = dict(self._bound.get(call.args["source_kernel"], {}))

    def _count_kernel(self, call: Call) -> None:
        kernel = call.args["kernel"]
        count = self._kernel_references.pop(kernel, 1) + (1 if "Retain" in call.function else -1)
        if count > 0:
            self._kernel_references[kernel] = count
        else:
            self._bound.pop(kernel, None)
            self._accesses.pop(kernel, None)

    def _follow_kernels(self, rows: list[list[int]]) -> None:
        for call, kernel, index, handle in rows:
            if index != LAUNCH:
                self._bind(kernel, index, self._memories.live.get(handle))
            elif bound := self._bound.get(kernel):
                self.observer.used(call, bound.values())

    def _bind_svm(self, call: Call) -> None:
        svm, address = self._memories.svm, call.args["arg_value"]
        memory = svm.at(call.process, address) or svm.at(call.process, address - 1)  # or its end
        self._bind(call.args["kernel"], call.args["arg_index"], memory)

    def _bind(self, kernel: int, index: int, memory: Memory | None) -> None:
        if not memory:
            self._bound.get(kernel, {}).pop(index, None)
            return
        if (accesses := self._accesses.get(kernel)) is None:
            parameters = self._programs.signature(kernel).parameters
            accesses = self._accesses[kernel] = [parameter.access for parameter in parameters]
            self._bound.setdefault(kernel, {})
        if memory.read_only:
            access = Access.READS
        else:
            access = accesses[index] if index < len(accesses) else Access.MAY_WRITE
        self._bound[kernel][index] = memory, access

    def runs(self, batch: Batch) -> Iterator[Runs]:
        return runs_in(self.trace, batch, self._device)

    def launch(self, call: Call) -> Steps[Launch]:
        geometry = [
            (title, " × ".join(map(str, sizes)))  # noqa: RUF001
            for name, title in _GEOMETRY.items()
            if isinstance(sizes := call.args.get(name), list)
        ]
        if "local_work_size" in call.args and call.args["local_work_size"] is None:
            geometry.insert(1, (_GEOMETRY["local_work_size"], "chosen by the driver"))
        return Launch(geometry, (yield from self._programs.arguments(call)))

    def is_probe(self, failed: Call) -> bool:
        return is_probe(failed)

    def source(self, call: Call) -> Source | None:
        return self._programs.source(call)

    def summary(self, object_id: int, made: Call) -> str:
        if image := self._memories.images.get(object_id):
            extent = "×".join(str(side) for side in image.extent if side > 1)  # noqa: RUF001
            return f"{extent or 1} {image.layout.channels} {image.layout.dtype}"
        if kernel := self._programs.kernels.get(object_id):
            return kernel.name
        if self.trace.table.object_kind(object_id) == "buffer":
            size = made.args.get("size") or (made.args.get("buffer_create_info") or [0])[-1]
            return size_text(size) if size else ""
        return made.kernel or ""

    def layout(self, call: Call) -> Layout:
        args = call.args
        key = args.get("image") or args.get("memobj") or call.result
        if type(key) is not int or not (image := self._memories.images.get(key)):
            return Layout()
        region = args.get("region")
        return image.layout._replace(width=region[0]) if isinstance(region, list) else image.layout


def _kernel_rows(batch: Batch) -> Column:
    """Settings and launches as `telling_rows` takes them: too many to make a `Call` of each."""
    parts = [np.empty((0, 4), np.int64)]
    for name in batch.groups.keys() & {SETTERS[0], *_LAUNCHES}:
        group = batch.groups[name]
        rows = np.full((len(group.ids), 4), LAUNCH)
        rows[:, 0], rows[:, 1] = group.ids, group["kernel"]
        if name in SETTERS:
            rows[:, 2], rows[:, 3] = group["arg_index"], handles_in_arguments(group["arg_value"])
        parts.append(rows[group.succeeded])
    rows = np.concatenate(parts)
    return rows.take(np.argsort(rows[:, 0], kind="stable"), axis=0)
