"""OpenCL's memory objects, programs and kernels."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, lru_cache

import numpy as np
import xxhash

from offtrace.tracer.api import effects as declared
from offtrace.tracer.api import notes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.notes import CONTEXT, DEVICE_ADDRESS, INCLUDES, SHARED
from offtrace.tracer.model.api_model import ApiModel, Handler, data_at
from offtrace.tracer.model.arguments import BINDS, Argument, Arguments
from offtrace.tracer.model.declared import as_list, functions_with, value_of
from offtrace.tracer.model.effects import (
    MAPPED,
    NO_ARGUMENT,
    TO_DEVICE,
    Access,
    Allocated,
    Built,
    Effect,
    Freed,
    Launched,
    Operand,
    Runs,
    Transfer,
    Used,
)
from offtrace.tracer.model.loops import (
    LAUNCH,
    RETAIN,
    USE,
    kernel_rows,
    thinned,
    with_single_uses,
    without_plain_values,
)
from offtrace.tracer.model.mappings import Mappings
from offtrace.tracer.model.memory import Box, Device, Memory, Section
from offtrace.tracer.model.opencl.builds import Builds, Kernel
from offtrace.tracer.model.opencl.images import Image, image_made_by
from offtrace.tracer.model.opencl.probes import is_probe
from offtrace.tracer.model.opencl.signatures import KernelSignature
from offtrace.tracer.model.times import runs_in
from offtrace.tracer.trace import packing
from offtrace.tracer.trace.batch import Batch, Group
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace

_MEMORY_KINDS = ("buffer", "image", "pipe")
_BIND_OTHERWISE = {*functions_with(declared.Clone), *(n for n in BINDS if not BINDS[n].size)}
_CONFIGURE = {*functions_with(declared.Configure)}
_LOOP_CALLS = 8  # between two other calls, from which on thinning pays
_UNKNOWN_KERNEL = Kernel("", 0, 0)


class OpenCLModel(ApiModel):
    noun = "svm"

    def __init__(self, trace: Trace, *, with_launches: bool) -> None:
        super().__init__(trace, with_launches=with_launches)
        self.builds, self.arguments = Builds(trace), Arguments()
        self.mappings = Mappings[Used]()
        self.images: dict[int, Image] = {}
        self._shapes: dict[Image, Image] = {}  # so that equal ones are kept once
        self._contexts: dict[int, list[int]] = {}
        self._device = cache(self._new_device)
        # Libraries make a new kernel object for each launch, and give it the same buffers.
        self._operand = lru_cache(1 << 10)(self._new_operand)
        self._device_names = {f.get("object"): f["name"] for f in trace.facts(notes.DEVICE)}

    def handler(self, effect: declared.Effect) -> Handler | None:
        match effect:
            case declared.Create("context"):
                return self._add_context
            case declared.Create(kind) if kind in _MEMORY_KINDS:
                return self._create
            case declared.Retain("buffer") | declared.Release("buffer"):
                return self._count
            case declared.Create("kernel") | declared.Specialize():
                return self._track_code
            case declared.Code(form) if form != "programs":  # a link is a build
                return self._track_code
            case declared.Build():
                return self._build
            case declared.Map():
                return self._map
        if self.with_launches:
            match effect:
                case declared.Bind() | declared.Configure() | declared.Clone():
                    return self._track_arguments
                case declared.Retain("kernel") | declared.Release("kernel"):
                    return self._track_arguments
                case declared.Launch():
                    return lambda call, launch: [self._launch(call.id, call.args[launch.kernel])]
                case declared.Unmap():
                    return self._unmap
                case declared.HandOver():
                    return self._hand_over
        return super().handler(effect)

    def _add_context(self, call: Call, _: object) -> Iterable[Effect]:
        note = call.note(CONTEXT)
        self._contexts[call.result] = note["devices"] if note else as_list(call.args.get("devices"))
        return ()

    def _new_device(self, key: int) -> Device:
        label = self.trace.table.object_name(key) if key else "device"
        return Device(label, self._device_names.get(key, label))

    def device(self, call: Call, parameter: str) -> Device:
        """The first of a context's devices."""
        return self._device(next(iter(self._contexts.get(call.args.get(parameter, 0), ())), 0))

    def _create(self, call: Call, effect: declared.Create) -> Iterator[Effect]:
        args, key = call.args, call.result
        flags, shared = args["flags"], call.note(SHARED)
        parent, offset = self.objects.get(args["image_desc"][-1] if "image_desc" in args else 0), 0
        kind: Hashable = flags
        if effect.kind == "image":
            image = image_made_by(call)
            self.images[key] = image = self._shapes.setdefault(image, image)
            size, kind = image.size, (flags, image)
        elif "buffer_create_info" in args:
            parent, (offset, size) = self.objects.get(args["buffer"]), args["buffer_create_info"]
        else:
            packets = args.get("pipe_packet_size", 0) * args.get("pipe_max_packets", 0)
            size = shared["size"][0] if shared else args.get("size", packets)
        device = parent.device if parent else self.device(call, "context")
        memory = Memory(key, self.trace.table.object_name(key), size, device)
        memory.read_only = bool(flags & CL["CL_MEM_READ_ONLY"])
        memory.hidden_uses = bool(shared or flags & CL["CL_MEM_USE_HOST_PTR"])
        memory.hidden_uses |= bool(call.note(DEVICE_ADDRESS))
        if parent:
            memory.parent, memory.offset = parent.storage, parent.offset + offset
            memory.hidden_uses |= parent.hidden_uses
            memory.read_only |= parent.read_only
        self.objects.add(memory)
        if not parent and "buffer_create_info" not in args:
            memory.kind = ("memory", kind)
            yield Allocated(call, memory)
            if flags & CL["CL_MEM_COPY_HOST_PTR"]:
                data = data_at(call, notes.INPUT)
                yield Transfer(call, TO_DEVICE, self.whole(memory), None, args["host_ptr"], data)

    def _count(self, call: Call, effect: declared.Retain | declared.Release) -> Iterable[Freed]:
        if isinstance(effect, declared.Retain):
            self.objects.retain(call.args[effect.handle])
            return ()
        ended = self.objects.release(call.args[effect.handle])
        return [Freed(call, memory) for memory in ended if memory.kind is not None]

    def whole(self, memory: Memory) -> Section:
        if image := self.images.get(memory.key):
            return Section(memory, _box(memory.key, (0, 0, 0), image.extent), memory.size)
        return Section.span(memory, 0, memory.size)

    def section(self, call: Call, where: declared.Location) -> Section | None:
        if not isinstance(where, (declared.Rectangle, declared.Pixels)):
            return super().section(call, where)
        args = call.args
        if not (memory := self.objects.get(args[where.memory])):
            return None
        origin, region = args[where.origin], args[where.region]
        if isinstance(where, declared.Pixels):
            pixel_bytes = self.images[memory.key].pixel_bytes if memory.key in self.images else 1
            size = math.prod(region) * pixel_bytes
            x, y, z, *level = origin  # the levels of a mipmapped image lie far apart in depth
            origin = x, y, z + (sum(level) << 32)
            return Section(memory, _box(memory.key, origin, region), size)
        row_pitch = args[where.row_pitch] or region[0]
        frame = memory.key, row_pitch, args[where.slice_pitch] or row_pitch * region[1]
        return Section(memory, _box(frame, origin, region), math.prod(region))

    def _map(self, call: Call, effect: declared.Map) -> Iterator[Effect]:
        if section := self.section(call, effect.memory):
            yield Transfer(call, MAPPED, section, address=value_of(call, effect.address))
            if self.with_launches:
                reads = call.args[effect.flags] == CL["CL_MAP_READ"]
                use = Used(call.id, section.memory, Access.READS if reads else Access.WRITES)
                self.mappings.open(call, use)
                yield use

    def _unmap(self, call: Call, _: object) -> Iterator[Used]:
        if use := self.mappings.close(call):
            yield use._replace(call=call.id)

    def _hand_over(self, call: Call, effect: declared.HandOver) -> Iterator[Used]:
        for key in as_list(call.args[effect.memories]):
            if memory := self.objects.get(key):
                yield Used(call.id, memory, Access.WRITES)

    def _track_code(self, call: Call, _: object) -> Iterable[Effect]:
        self.builds.apply(call)
        return ()

    def _build(self, call: Call, effect: declared.Build) -> Iterator[Built]:
        self.builds.apply(call)
        key = value_of(call, effect.program)
        program = self.builds.programs.get(key)
        if not self.with_launches or not program or program.parts or call.id in program.failed:
            return
        if source := self.builds.source(key):
            devices = as_list(call.args[effect.devices]) or self._contexts.get(program.context, [])
            included = call.notes(INCLUDES), call.args.get(effect.headers)
            recipe = call.function, call.process, source, call.args[effect.options] or "", devices
            yield Built(call, xxhash.xxh3_128_intdigest(packing.pack([recipe, included])))

    def _track_arguments(self, call: Call, effect: declared.Effect) -> Iterable[Effect]:
        if (argument := self.arguments.apply(call)) is None:
            return ()
        if isinstance(effect, declared.Bind) and effect.size:
            handle = argument.value[0] if isinstance(argument.value, list) else 0
            memories = [self.objects.get(handle)]
        else:
            memories = [
                self.blocks.find(call.process, at, or_end=True) for at in as_list(argument.value)
            ]
        index = call.args[effect.position] if isinstance(effect, declared.Bind) else NO_ARGUMENT
        signature = self.builds.signature(call.args["kernel"])
        argument.operands = [_operand(signature, index, memory) for memory in memories if memory]
        return ()

    def _new_operand(self, program: int, kernel: str, index: int, memory: Memory) -> Operand:
        return _operand(self.builds.signature_of(program, kernel), index, memory)

    def _launch(self, call: int, kernel: int) -> Launched:
        operands: list[Operand] = []
        for argument in self.arguments.of[kernel].values():
            operands += argument.operands
        return Launched(call, operands)

    def loop_rows(self, batch: Batch, groups: list[Group], barriers: Column) -> Column:
        """The `kernel_rows` that matter. `barriers` are the other calls that are followed."""
        rows = kernel_rows(groups)
        if _BIND_OTHERWISE.isdisjoint(batch.groups):
            rows = without_plain_values(rows, self.arguments.of)
            if not self.with_repeats and _CONFIGURE.isdisjoint(batch.groups):
                rows = with_single_uses(rows, barriers, self.arguments.knows)
        stretches = 1 + len(barriers) + np.count_nonzero(rows[:, 2] < LAUNCH)
        is_worth_it = not self.with_repeats and len(rows) > _LOOP_CALLS * stretches
        return thinned(rows, barriers) if is_worth_it else rows

    def follow_loop(self, rows: Iterable[Sequence[int]]) -> Iterator[Effect]:
        """It keeps only the settings that change which memory objects a kernel has."""
        arguments, kernels, find = self.arguments.of, self.builds.kernels, self.objects.get
        used: list[Operand] = []
        for call, kernel, index, handle in rows:
            if index <= USE:
                if memory := find(handle):
                    name, program, _, _ = kernels.get(kernel, _UNKNOWN_KERNEL)
                    used.append(self._operand(program, name, USE - index, memory))
            elif index == LAUNCH:
                yield self._launch(call, kernel)
            elif index < 0:
                self.arguments.count(kernel, 1 if index == RETAIN else -1)
            elif handle and (memory := find(handle)):
                name, program, _, _ = kernels.get(kernel, _UNKNOWN_KERNEL)
                operands = [self._operand(program, name, index, memory)]
                arguments[kernel][index] = Argument(call, [handle, b""], 8, operands)
            else:
                arguments[kernel].pop(index, None)
        if used:
            yield Launched(call, used)

    def runs(self, batch: Batch) -> Iterator[Runs]:
        return runs_in(self.trace, batch, "opencl", self._device)

    def is_probe(self, failed: Call) -> bool:
        return is_probe(failed)


def _operand(signature: KernelSignature, index: int, memory: Memory) -> Operand:
    if not 0 <= index < len(signature.parameters):
        return Operand(memory, Access.MAY_WRITE, index, memory.read_only)
    parameter = signature.parameters[index]
    return Operand(memory, parameter.access, index, memory.read_only or parameter.read_only)


def _box(frame: Hashable, origin: Sequence[int], region: Sequence[int]) -> Box:
    return Box(frame, tuple((at, at + size) for at, size in zip(origin, region, strict=True)))
