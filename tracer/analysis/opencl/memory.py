"""Buffers, images and shared virtual memory: their lives, and the commands that move bytes."""

import math
from collections.abc import Callable
from typing import Any

from offtrace.tracer.analysis.addresses import Addresses
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.opencl.images import Image, image_made_by
from offtrace.tracer.analysis.work import (
    FROM_DEVICE,
    MAPPED,
    ON_DEVICE,
    TO_DEVICE,
    Access,
    Device,
    Memory,
    Move,
    Observer,
    Place,
)
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Blob, Data
from offtrace.tracer.trace.reader import Trace

_MEMORY_PARAMS = ("buffer", "image", "dst_buffer", "dst_image")
_PITCHES = ("buffer_row_pitch", "buffer_slice_pitch", "dst_row_pitch", "dst_slice_pitch")


class Memories:
    def __init__(
        self, trace: Trace, observer: Observer, device_of_context: Callable[[int], Device]
    ) -> None:
        self._table, self._names = trace.table, Names(trace.table)
        self._observer, self._device_of = observer, device_of_context
        self.live: dict[int, Memory] = {}
        self.images: dict[int, Image] = {}
        self._shapes: dict[Image, Image] = {}
        self._references: dict[Memory, int] = {}
        self.svm = Addresses("svm")
        # Transfers from the device by their command's number, and the data of such commands.
        self.awaited: dict[int, Move] = {}
        self.outputs: dict[int, Data | None] = {}

    def create(self, call: Call) -> None:
        args, key = call.args, call.result
        flags, shared = args["flags"], call.note("shared")
        parent = self.live.get(args["image_desc"][-1] if "image_desc" in args else 0)
        offset = 0
        if self._table.object_kind(key) == "image":
            image = image_made_by(call, self._names)
            self.images[key] = image = self._shapes.setdefault(image, image)
            size, kind = image.size, (flags, image)
        elif "buffer_create_info" in args:
            parent, (offset, size) = self.live.get(args["buffer"]), args["buffer_create_info"]
        else:
            packets = args.get("pipe_packet_size", 0) * args.get("pipe_max_packets", 0)
            size, kind = shared["size"][0] if shared else args.get("size", packets), flags
        memory = self.live[key] = Memory(
            key,
            self._table.object_name(key),
            size,
            parent.device if parent else self._device_of(args.get("context", 0)),
            read_only=bool(flags & CL["CL_MEM_READ_ONLY"]),
            hidden_uses=bool(shared or flags & CL["CL_MEM_USE_HOST_PTR"]),
        )
        self._references[memory] = 1
        if parent:
            memory.parent, memory.offset = parent.parent or parent, parent.offset + offset
            memory.hidden_uses |= parent.hidden_uses
            self._references[memory.parent] += 1
        elif "buffer_create_info" not in args:
            memory.kind = ("memory", kind)
            self._observer.allocated(call, memory)
            if flags & CL["CL_MEM_COPY_HOST_PTR"]:
                self._send(call, memory, size, self._whole(memory), args["host_ptr"], None)

    def retain(self, call: Call) -> None:
        if memory := self.live.get(call.args["memobj"]):
            self._references[memory] += 1

    def release(self, call: Call) -> None:
        memory = self.live.get(call.args["memobj"])
        while memory in self._references:
            assert memory
            self._references[memory] -= 1
            if self._references[memory]:
                return
            del self._references[memory], self.live[memory.key]
            memory.freed = True
            if memory.kind is not None:
                self._observer.freed(call, memory)
            memory = memory.parent

    def write(self, call: Call) -> None:
        if target := self._target(call):
            waited = call.duration_ns if call.args["blocking_write"] else None
            self._send(call, *target, call.args["ptr"], waited)

    def read(self, call: Call) -> None:
        if not (source := self._target(call)):
            return
        memory, size, place = source
        move = Move(FROM_DEVICE, size, memory, place, call.args["ptr"])
        if call.args["blocking_read"]:
            move.waited_ns = call.duration_ns
            move.data = _data(call, "output")
        self._observer.moved(call, move)
        if pending := call.note("pending"):
            if pending["command"] not in self.outputs:
                self.awaited[pending["command"]] = move
                return
            move.data = self.outputs[pending["command"]]
        self._observer.arrived(move)

    def copy(self, call: Call) -> None:
        """A fill too."""
        args = call.args
        if source := self.live.get(args.get("src_buffer") or args.get("src_image", 0)):
            self._observer.used(call.id, [(source, Access.READS)])
        if target := self._target(call):
            memory, size, place = target
            self._observer.moved(call, Move(ON_DEVICE, size, memory, place))

    def map(self, call: Call) -> None:
        args = call.args
        if "svm_ptr" in args:
            svm = self.svm.at(call.process, args["svm_ptr"])
            target = svm and (svm, args["size"], self._whole(svm))
        else:
            target = self._target(call)
        if target:
            memory, size, place = target
            self._observer.moved(call, Move(MAPPED, size, memory, place))
            reads = args.get("map_flags", args.get("flags")) == CL["CL_MAP_READ"]
            self._observer.used(call.id, [(memory, Access.READS if reads else Access.WRITES)])

    def hand_over(self, call: Call) -> None:
        """To the host's code or to another API, which may do anything with them."""
        keys = call.args.get("mem_list") or call.args.get("mem_objects") or ()
        uses = [(self.live[key], Access.WRITES) for key in keys if key in self.live]
        self._observer.used(call.id, uses)

    def allocate_svm(self, call: Call) -> None:
        if call.result:
            device = self._device_of(call.args["context"])
            memory = self.svm.add(call.process, call.result, call.args["size"], device)
            memory.hidden_uses = True
            self._observer.allocated(call, memory)

    def free_svm(self, call: Call) -> None:
        if call.args.get("pfn_free_func"):
            return  # the program's own function calls clSVMFree
        for pointer in call.args.get("svm_pointers") or [call.args.get("svm_pointer", 0)]:
            if memory := self.svm.remove(call.process, pointer):
                self._observer.freed(call, memory)

    def copy_svm(self, call: Call) -> None:
        """A fill too."""
        args = call.args
        source = self.svm.at(call.process, args.get("src_ptr", 0))
        target = self.svm.at(call.process, args.get("dst_ptr", args.get("svm_ptr", 0)))
        if not (memory := target or source):
            return
        direction = ON_DEVICE if source or "pattern" in args else TO_DEVICE
        move = Move(direction if target else FROM_DEVICE, args["size"], memory, self._whole(memory))
        move.waited_ns = call.duration_ns if args.get("blocking_copy") else None
        self._observer.moved(call, move)

    def _send(
        self, call: Call, memory: Memory, size: int, place: Place, address: int, waited: int | None
    ) -> None:
        # What a held write sends is not known yet.
        data = None if call.note("held") else _data(call, "input")
        self._observer.moved(call, Move(TO_DEVICE, size, memory, place, address, data, waited))

    def _whole(self, memory: Memory) -> Place:
        if image := self.images.get(memory.key):
            return _box(memory.key, (0, 0, 0), image.extent)
        return Place.span(memory, 0, memory.size)

    def _target(self, call: Call) -> tuple[Memory, int, Place] | None:
        """The memory that the command writes, or else reads; the bytes; and where they are."""
        args = call.args
        memory = self.live.get(next(args[name] for name in _MEMORY_PARAMS if name in args))
        if not memory:
            return None
        offset: Any = args.get("offset", args.get("dst_offset"))
        if "region" not in args:
            return memory, args["size"], Place.span(memory, offset, args["size"])
        image = self.images.get(memory.key) or self.images.get(args.get("src_image", 0))
        size = math.prod(args["region"]) * (image.pixel_bytes if image else 1)
        if offset is not None:
            return memory, size, Place.span(memory, offset, size)
        origin = args.get("origin") or args.get("buffer_origin") or args["dst_origin"]
        frame = memory.key if image else (memory.key, *map(args.get, _PITCHES))
        return memory, size, _box(frame, origin, args["region"])


def _box(frame: Any, origin: Any, region: Any) -> Place:
    return Place(frame, tuple((at, at + size) for at, size in zip(origin, region, strict=True)))


def _data(call: Call, role: str) -> Data | None:
    own = (note["data"] for note in call.notes(role) if "command" not in note)
    data = next(own, None)
    return data if isinstance(data, bytes | Blob) else None
