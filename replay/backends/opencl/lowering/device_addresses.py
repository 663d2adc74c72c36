"""cl_ext_buffer_device_address. Such a buffer is made on SVM, which more drivers have."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from offtrace.replay.backends.opencl.lowering.executor import Executor, Handler
from offtrace.replay.backends.opencl.recorded import NO_WAITS, as_core, own_note, rewritten
from offtrace.replay.backends.shared.capsule_calls import STAGING
from offtrace.tracer.api import notes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.notes import CONTEXT, DEVICE_ADDRESS
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

CREATOR = "clCreateBufferWithProperties"

_FIRST_SPARE_SERIAL = 2 * 10**9  # for queues that the trace does not have
_PLACEMENT = sum(CL[f"CL_MEM_{each}_HOST_PTR"] for each in ("USE", "COPY", "ALLOC"))


@dataclass
class _Storage:
    context: int
    address: int
    references: int = 1  # to the buffer and its views


class DeviceAddresses:
    def __init__(self, trace: Trace, out: Executor, usual: Mapping[str, Handler]) -> None:
        self._out, self._usual, self._queue_kind = out, usual, trace.table.objects.index("queue")
        self._storages: dict[int, _Storage] = {}  # by memory object
        self._devices: dict[int, int] = {}  # the first of each context
        self._serials = itertools.count(_FIRST_SPARE_SERIAL)
        self.handlers: dict[str, Handler] = {
            **dict.fromkeys(("clCreateContext", "clCreateContextFromType"), self._create_context),
            **dict.fromkeys(("clCreateSubBuffer", "clCreateImage"), self._create_view),
            CREATOR: self._create,
            "clRetainMemObject": partial(self._count, 1),
            "clReleaseMemObject": partial(self._count, -1),
            "clGetMemObjectInfo": self._ask,
            "clSetKernelArgDevicePointerEXT": lambda call: self._lower(as_core(call)),
            "clSetKernelExecInfo": self._configure,
        }

    def _lower(self, call: Call) -> None:
        self._usual[call.function](call)

    def _make(self, like: Call, function: str, result: int = 0, /, **args: Any) -> Call:
        made = rewritten(like, function, **args)
        return replace(made, result=result, entry_notes=(), return_notes=(), synthetic=False)

    def _create_context(self, call: Call) -> None:
        self._lower(call)
        if (note := call.note(CONTEXT)) and note["devices"]:
            self._devices[call.result] = note["devices"][0]

    def _create(self, call: Call) -> None:
        if not (note := call.note(DEVICE_ADDRESS)):
            self._lower(call)
            return
        address, flags = note["address"], call.args["flags"] & ~_PLACEMENT
        self._out.remark("In place of a buffer with a device address:")
        access = CL["CL_MEM_READ_WRITE"]
        self._lower(self._make(call, "clSVMAlloc", address, flags=access, alignment=0))
        if contents := own_note(call, notes.INPUT):
            self._upload(call, address, contents)
        flags |= CL["CL_MEM_USE_HOST_PTR"]
        self._lower(self._make(call, "clCreateBuffer", call.result, flags=flags, host_ptr=address))
        self._storages[call.result] = _Storage(call.args["context"], address)

    def _upload(self, call: Call, address: int, contents: notes.HostBytes) -> None:
        queue = next(self._serials) << 8 | self._queue_kind
        device = self._devices[call.args["context"]]
        self._lower(self._make(call, "clCreateCommandQueue", queue, device=device, properties=0))
        ends = {"command_queue": queue, "dst_ptr": address, "src_ptr": STAGING}
        copy = self._make(call, "clEnqueueSVMMemcpy", blocking_copy=1, **ends, **NO_WAITS)
        self._lower(replace(copy, entry_notes=[{**contents, "address": STAGING}]))
        self._lower(self._make(call, "clReleaseCommandQueue", command_queue=queue))

    def _create_view(self, call: Call) -> None:
        self._lower(call)
        parent = call.args.get("buffer") or call.args["image_desc"][-1]
        if storage := self._storages.get(parent):
            storage.references += 1
            self._storages[call.result] = storage

    def _count(self, change: int, call: Call) -> None:
        self._lower(call)
        if storage := self._storages.get(call.args["memobj"]):
            storage.references += change
            if not storage.references:
                ends = {"context": storage.context, "svm_pointer": storage.address}
                self._lower(self._make(call, "clSVMFree", **ends))

    def _ask(self, call: Call) -> None:
        if call.args["param_name"] != CL["CL_MEM_DEVICE_ADDRESS_EXT"]:
            self._lower(call)

    def _configure(self, call: Call) -> None:
        if call.args["param_name"] == CL["CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT"]:
            call = rewritten(call, param_name=CL["CL_KERNEL_EXEC_INFO_SVM_PTRS"])
        self._lower(call)
