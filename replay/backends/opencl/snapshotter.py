"""OpenCL's part of a capsule. Objects keep their ids, and shared memory its addresses."""

from collections.abc import Hashable, Iterator
from typing import Any

from offtrace.replay.backends.opencl.launches import OpenclLaunch, OpenclOperand
from offtrace.replay.backends.opencl.memory import svm_at
from offtrace.replay.backends.opencl.objects import Memory
from offtrace.replay.backends.opencl.origins import Origins
from offtrace.replay.backends.opencl.svm import INDIRECT
from offtrace.replay.backends.shared.capsule_calls import STAGING, copy_of, memory_note
from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.composer import made_up
from offtrace.tracer.trace.data import Data

_NO_EVENTS = {"num_events_in_wait_list": 0, "event_wait_list": None, "event": None}
_SYNCHRONOUS = {"pfn_notify": 0, "user_data": 0}
_HOST_FLAGS = sum(
    CL[f"CL_MEM_{name}"]
    for name in (
        "USE_HOST_PTR", "COPY_HOST_PTR", "HOST_WRITE_ONLY", "HOST_READ_ONLY", "HOST_NO_ACCESS",
    )
)  # fmt: skip
_POINTER_LIST = CL["CL_KERNEL_EXEC_INFO_SVM_PTRS"]


class Snapshotter:
    def __init__(self, launch: OpenclLaunch) -> None:
        self._s, self._table = launch.s, launch.s.run.trace.table
        self._origins = Origins(launch.s.run.trace)
        self._made: set[int] = set()
        self._devices: dict[int, list[int]] = {}  # by context
        self._svm: dict[int, tuple[Memory, int]] = {}  # with its context's id, by address
        self._operands: list[OpenclOperand] = []
        self._recorded = AddressMap()  # leads back from live addresses
        self._queue = self._context = self._device = 0

    def reach(self, launch: OpenclLaunch) -> list[OpenclOperand]:
        s, found = self._s, {}
        for operand in sorted(launch.operands(), key=lambda each: each.declared_access != "read"):
            if operand.memory.is_svm or self._table.object_kind(operand.key) != "pipe":
                found[operand.key] = operand
        operands = sorted(found.values(), key=lambda each: each.parameter.index % (1 << 32))
        self._recorded = AddressMap(Span(m.handle, m.size, key) for key, m in s.svm.items())

        def follow(live: Bytes) -> None:
            for span in self._recorded.pointed_to(live):
                if span.live not in found:
                    stored = launch.kernel.signature[INDIRECT]
                    found[span.live] = OpenclOperand(s, s.svm[span.live], stored)
                    operands.append(found[span.live])

        if s.svm:
            for setting in launch.kernel.settings.values():
                if isinstance(value := setting.args.get("arg_value"), Data):
                    follow(s.host.pointers.translated(as_bytes(value)))
            for operand in operands:
                follow(operand.read())
        self._operands = operands
        return operands

    def make(self, launch: OpenclLaunch) -> Iterator[Call]:
        call, origins = launch.call, self._origins
        origins.advance(call.id)
        self._queue = call.args["command_queue"]
        queue = origins.maker(self._queue).args
        self._context, self._device = queue["context"], queue["device"]
        yield from self._object(self._context, call.id)
        yield from self._queue_in_order()
        yield from self._kernel(call)
        for operand in self._operands:
            if operand.memory.is_svm:
                yield from self._allocation(operand.memory)
        for index, setting in launch.kernel.settings.items():
            value = setting.args.get("arg_value")
            if isinstance(value, list) and not launch.kernel.signature[index].is_value:
                yield from self._object(value[0], call.id)

    def _queue_in_order(self) -> Iterator[Call]:
        if self._queue not in self._made:
            self._made.add(self._queue)
            devices = self._devices[self._context]
            device = self._device if self._device in devices else devices[0]
            args = {"context": self._context, "device": device, "properties": 0}
            yield made_up("clCreateCommandQueue", args | {"errcode_ret": None}, self._queue)

    def _kernel(self, launch: Call) -> Iterator[Call]:
        kernel = launch.args["kernel"]
        if kernel not in self._made:
            self._made.add(kernel)
            program, built_by = self._origins.program_of(kernel)
            yield from self._object(program, built_by)
            args = {"program": program, "kernel_name": launch.kernel, "errcode_ret": None}
            note = {"note": "kernel", "object": kernel, "name": launch.kernel}
            yield made_up("clCreateKernel", args, kernel, return_notes=[note])

    def _object(self, object_id: int, before: int) -> Iterator[Call]:
        if object_id in self._made:
            return
        self._made.add(object_id)
        for call in self._origins.own_calls(object_id, before):
            for parent in self._origins.parents(object_id, call):
                yield from self._object(parent, call.id)
            if note := call.note("context"):
                self._devices[object_id] = note["devices"]
                devices = {"num_devices": len(note["devices"]), "devices": note["devices"]}
                args = {"properties": None, **devices, **_SYNCHRONOUS, "errcode_ret": None}
                yield made_up("clCreateContext", args, object_id, return_notes=[note])
            elif "host_ptr" in call.args:
                yield from self._memory(call)
            elif "Queue" in call.function or "binaries" in call.args:
                yield copy_of(call)
            else:
                flags = call.args.get("flags", 0) & ~_HOST_FLAGS
                on_all = (
                    {} if "kernel_names" in call.args else {"num_devices": 0, "device_list": None}
                )
                yield copy_of(call, "includes", "shared", flags=flags, **on_all, **_SYNCHRONOUS)

    def _memory(self, call: Call) -> Iterator[Call]:
        """Made empty, and open to the host. One that lies in shared memory stays there."""
        args = call.args
        changed: dict[str, Any] = {"flags": args["flags"] & ~_HOST_FLAGS}
        in_place = args["flags"] & CL["CL_MEM_USE_HOST_PTR"]
        if in_place and (shared := svm_at(self._s, args["host_ptr"])):
            yield from self._allocation(shared[0])
            changed["flags"] |= in_place
        else:
            changed |= {"host_ptr": 0, "image_row_pitch": 0, "image_slice_pitch": 0}
            if (desc := args.get("image_desc")) and not desc[-1]:
                changed["image_desc"] = [*desc[:5], 0, 0, *desc[7:]]
        yield copy_of(call, **changed)

    def _allocation(self, memory: Memory) -> Iterator[Call]:
        for start, (old, context) in list(self._svm.items()):
            overlaps = start < memory.key + memory.size and memory.key < start + old.size
            if overlaps and old is not memory:
                del self._svm[start]
                yield made_up("clSVMFree", {"context": context, "svm_pointer": start}, None)
        if memory.key not in self._svm:
            self._svm[memory.key] = memory, self._context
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
            function = "clEnqueueSVMMemcpy"
            args = {"blocking_copy": 1, "dst_ptr": to, "src_ptr": source, "size": memory.size}
        elif memory.pixels:
            function, prefix = f"clEnqueue{verb}Image", "input_" * (verb == "Write")
            args |= {"image": memory.key, "origin": [0, 0, 0], "region": [*memory.pixels.extent]}
            args |= {f"{prefix}row_pitch": 0, f"{prefix}slice_pitch": 0}
        else:
            function = f"clEnqueue{verb}Buffer"
            args |= {"buffer": memory.key, "offset": 0, "size": memory.size}
        return made_up(function, {"command_queue": self._queue, **args, **_NO_EVENTS})

    def launch(self, launch: OpenclLaunch) -> Iterator[Call]:
        kernel = launch.call.args["kernel"]
        for index, setting in sorted(launch.kernel.settings.items()):
            value = setting.args.get("arg_value")
            if isinstance(value, list) and launch.kernel.signature[index].is_value:
                value = value[1]
            if index != ~_POINTER_LIST:
                yield copy_of(setting, kernel=kernel, arg_value=value)
        if stored := [each.key for each in self._operands if each.parameter.index == INDIRECT]:
            pointers = {"param_value_size": 8 * len(stored), "param_value": stored}
            args = {"kernel": kernel, "param_name": _POINTER_LIST, **pointers}
            yield made_up("clSetKernelExecInfo", args)
        itself = copy_of(launch.call, **_NO_EVENTS)
        itself.result = 0
        yield itself

    def wait(self) -> Iterator[Call]:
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
