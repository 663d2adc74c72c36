"""OpenCL's part of a capsule. Objects keep their ids, and shared memory its addresses."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from offtrace.replay.backends.opencl.driver import FUNCTIONS
from offtrace.replay.backends.opencl.kernels import INDIRECT, pointee
from offtrace.replay.backends.opencl.objects import Memory
from offtrace.replay.backends.opencl.operands import OpenclLaunch, OpenclOperand
from offtrace.replay.backends.opencl.recorded import ENQUEUES, NO_WAITS, calls_making, rewritten
from offtrace.replay.backends.shared.capsule_calls import STAGING, copy_of, memory_note
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.api.opencl.constants import CL, POINTER_LISTS
from offtrace.tracer.api.opencl.notes import CONTEXT, INCLUDES, KERNEL
from offtrace.tracer.model.arguments import Argument
from offtrace.tracer.model.ranges import RangeMap
from offtrace.tracer.model.references import handles_in
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.composer import made_up
from offtrace.tracer.trace.data import Data

_SPARE = 10**9  # added to serials, for ids that the trace does not have
_SYNCHRONOUS = {"pfn_notify": 0, "user_data": 0}
_HOST_FLAGS = sum(
    CL[f"CL_MEM_{name}"]
    for name in (
        "USE_HOST_PTR", "COPY_HOST_PTR", "HOST_WRITE_ONLY", "HOST_READ_ONLY", "HOST_NO_ACCESS",
    )
)  # fmt: skip
_SVM_LIST, _USM_LIST, _ = POINTER_LISTS


class Snapshotter:
    def __init__(self, launch: OpenclLaunch) -> None:
        self._s, self._table = launch.s, launch.s.run.trace.table
        self._made: set[int] = set()
        self._devices: dict[int, list[int]] = {}  # by context
        self._svm = RangeMap[tuple[Memory, int]]()  # with its context's id
        self._operands: list[OpenclOperand] = []
        self._recorded = self._s.host.pointers.inverse()  # leads back from live addresses
        self._queue = self._context = 0
        self._stand_ins: dict[int, int] = {}  # by mipmapped image: a buffer with all its levels

    def reach(self, launch: OpenclLaunch) -> list[OpenclOperand]:
        s, found = self._s, {}
        for operand in sorted(launch.operands(), key=lambda each: each.declared_access != "read"):
            found[operand.key] = operand
        operands = sorted(found.values(), key=lambda each: each.parameter.index % (1 << 32))

        def follow(live: Bytes) -> None:
            for span in self._recorded.pointed_to(live):
                if span.live in s.svm and span.live not in found:
                    stored = launch.kernel.parameters[INDIRECT]
                    found[span.live] = OpenclOperand(s, s.svm[span.live], stored)
                    operands.append(found[span.live])

        if s.svm:
            for value in launch.values():
                follow(s.host.pointers.translated(as_bytes(value.data)))
            for operand in operands:
                follow(operand.read())
        self._operands = operands
        return operands

    def make(self, launch: OpenclLaunch) -> Iterator[Call]:
        call = launch.call
        self._queue = call.args["command_queue"]
        queue = self._s.objects[self._queue].maker.args
        self._context = queue["context"]
        yield from self._object(self._context, call.id)
        yield from self._queue_in_order(queue["device"])
        yield from self._kernel(call)
        for operand in self._operands:
            if operand.memory.is_svm:
                yield from self._allocation(operand.memory)
        for argument in launch.kernel.arguments.values():
            if argument.size and isinstance(argument.value, list):
                yield from self._object(argument.value[0], call.id)
        for image in self._mipmapped():
            if image.key not in self._stand_ins:
                serial, kind = _SPARE + (image.key >> 8), self._table.objects.index("buffer")
                self._stand_ins[image.key] = buffer = serial << 8 | kind
                args = {"context": self._context, "flags": 0, "size": image.size, "host_ptr": 0}
                yield made_up("clCreateBuffer", args | {"errcode_ret": None}, buffer)

    def _mipmapped(self) -> list[Memory]:
        memories = (each.memory for each in self._operands)
        return [each for each in memories if each.pixels and len(each.pixels.levels) > 1]

    def _copy_levels(self, function: str, buffer_end: str, image_end: str) -> Iterator[Call]:
        for image in self._mipmapped():
            for origin, region, offset in image.pixels.levels if image.pixels else ():
                args = {
                    f"{buffer_end}_buffer": self._stand_ins[image.key],
                    f"{buffer_end}_offset": offset,
                    f"{image_end}_image": image.key,
                    f"{image_end}_origin": origin,
                    "region": region,
                }
                yield rewritten(made_up(function, args | NO_WAITS), command_queue=self._queue)

    def _queue_in_order(self, device: int) -> Iterator[Call]:
        if self._queue not in self._made:
            self._made.add(self._queue)
            devices = self._devices[self._context]
            device = device if device in devices else devices[0]
            args = {"context": self._context, "device": device, "properties": 0}
            yield made_up("clCreateCommandQueue", args | {"errcode_ret": None}, self._queue)

    def _kernel(self, launch: Call) -> Iterator[Call]:
        if (kernel_id := launch.args["kernel"]) not in self._made:
            self._made.add(kernel_id)
            kernel = self._s.builds.advance(launch.id).kernels[kernel_id]
            yield from self._object(kernel.program, kernel.made)
            args = {"program": kernel.program, "kernel_name": kernel.name, "errcode_ret": None}
            note = KERNEL.new({"object": kernel_id, "name": kernel.name})
            yield made_up("clCreateKernel", args, kernel_id, return_notes=[note])

    def _object(self, object_id: int, before: int) -> Iterator[Call]:
        """The calls that make it, after those that make what it is built on."""
        kind = self._table.object_kind(object_id)
        if object_id in self._made or kind in ("platform", "device"):
            return
        self._made.add(object_id)
        if kind == "program":
            calls = calls_making(self._s.builds, object_id, before)
        else:
            calls = [self._s.objects[object_id].maker]
        for call in calls:
            for name, type_ in FUNCTIONS[call.function].params.items():
                for parent in handles_in(type_, call.args[name]):
                    yield from self._object(parent, call.id)
            if kind == "context":
                self._devices[object_id] = call.args["devices"]
                yield copy_of(call, CONTEXT)
            elif "host_ptr" in call.args:
                yield from self._memory(call)
            elif kind == "queue" or "binaries" in call.args:
                yield copy_of(call)
            else:
                flags = call.args.get("flags", 0) & ~_HOST_FLAGS
                on_all = (
                    {} if "kernel_names" in call.args else {"num_devices": 0, "device_list": None}
                )
                yield copy_of(call, INCLUDES, flags=flags, **on_all, **_SYNCHRONOUS)

    def _memory(self, call: Call) -> Iterator[Call]:
        """Made empty, and open to the host. One that lies in shared memory stays there."""
        args = call.args
        changed: dict[str, Any] = {"flags": args["flags"] & ~_HOST_FLAGS}
        in_place = args["flags"] & CL["CL_MEM_USE_HOST_PTR"]
        if in_place and (shared := self._s.svm_at(args["host_ptr"])):
            yield from self._allocation(shared[0])
            changed["flags"] |= in_place
        else:
            changed |= {"host_ptr": 0, "image_row_pitch": 0, "image_slice_pitch": 0}
            if (desc := args.get("image_desc")) and not desc[-1]:
                changed["image_desc"] = [*desc[:5], 0, 0, *desc[7:]]
        yield copy_of(call, **changed)

    def _allocation(self, memory: Memory) -> Iterator[Call]:
        for there in self._svm.overlapping(memory.key, memory.size):
            start, _, (old, context) = there
            if old is memory:
                return
            self._svm.remove(there)
            if old.is_usm:
                yield made_up("clMemFreeINTEL", {"context": context, "ptr": start})
            else:
                yield made_up("clSVMFree", {"context": context, "svm_pointer": start}, None)
        self._svm.add(memory.key, memory.size, (memory, self._context))
        assert memory.maker
        yield copy_of(memory.maker)

    def home(self, operand: OpenclOperand) -> Hashable:
        return operand.memory.store

    def portable(self, operand: OpenclOperand, live: Bytes) -> Bytes:
        return self._recorded.translated(live)

    def key(self, operand: OpenclOperand) -> int:
        return operand.key

    def write(self, operand: OpenclOperand, data: bytes) -> Call:
        call = self._transfer(operand.memory, "Write", operand.key, STAGING)
        call.entry_notes = [memory_note("input", STAGING, data)]
        return call

    def read(self, operand: OpenclOperand, data: bytes) -> Call:
        call = self._transfer(operand.memory, "Read", STAGING, operand.key)
        call.return_notes = [memory_note("output", STAGING, data)]
        return call

    def _transfer(self, memory: Memory, verb: str, to: int, source: int) -> Call:
        args: dict[str, Any] = {f"blocking_{verb.lower()}": 1, "ptr": STAGING}
        if memory.is_svm:
            function, blocking = memory.copy_function, ENQUEUES[memory.copy_function].blocking
            args = {blocking: 1, "dst_ptr": to, "src_ptr": source, "size": memory.size}
        elif memory.pixels and memory.key not in self._stand_ins:
            function, prefix = f"clEnqueue{verb}Image", "input_" * (verb == "Write")
            args |= {"image": memory.key, "origin": [0, 0, 0], "region": [*memory.pixels.extent]}
            args |= {f"{prefix}row_pitch": 0, f"{prefix}slice_pitch": 0}
        else:
            function, buffer = f"clEnqueue{verb}Buffer", self._stand_ins.get(memory.key, memory.key)
            args |= {"buffer": buffer, "offset": 0, "size": memory.size}
        return made_up(function, {"command_queue": self._queue, **args, **NO_WAITS})

    def launch(self, launch: OpenclLaunch) -> Iterator[Call]:
        kernel = launch.call.args["kernel"]
        arguments = {i: a for i, a in launch.kernel.arguments.items() if ~i not in POINTER_LISTS}
        for each in self._operands:
            if each.parameter.index == INDIRECT:
                name = _USM_LIST if each.memory.is_usm else _SVM_LIST
                arguments.setdefault(~name, Argument(launch.call.id, [], None)).value += [each.key]
        for index, argument in sorted(arguments.items()):
            yield replace(self._setter(kernel, index, argument), kernel=launch.call.kernel)
        yield from self._copy_levels("clEnqueueCopyBufferToImage", "src", "dst")
        itself = copy_of(launch.call, **NO_WAITS)
        itself.result = 0
        yield itself

    def wait(self) -> Iterator[Call]:
        yield from self._copy_levels("clEnqueueCopyImageToBuffer", "dst", "src")
        yield made_up("clFinish", {"command_queue": self._queue})

    def results(self, launch: OpenclLaunch) -> dict[int, Data | None]:
        return {}

    def facts(self) -> list[Note]:
        facts = self._s.run.trace.facts("process")[:]
        for device in dict.fromkeys(each for ids in self._devices.values() for each in ids):
            about = self._s.devices[device].about
            names = {key: getattr(about, key) for key in ("name", "platform", "version", "driver")}
            facts.append({"fact": "device", "api": "opencl", "object": device, **names})
        return facts

    def _setter(self, kernel: int, index: int, argument: Argument) -> Call:
        value, args = argument.value, {"kernel": kernel, "arg_index": index}
        if index < 0:
            size = len(value) * (8 if isinstance(value, list) else 1)
            args = {"kernel": kernel, "param_name": ~index, "param_value_size": size}
            return made_up("clSetKernelExecInfo", args | {"param_value": value})
        if argument.size is not None:
            return made_up("clSetKernelArg", args | {"arg_size": argument.size, "arg_value": value})
        found = pointee(self._s, value)
        is_usm = found and found[0].is_usm
        function = "clSetKernelArgMemPointerINTEL" if is_usm else "clSetKernelArgSVMPointer"
        return made_up(function, args | {"arg_value": value})
