"""Writes one process's CUDA calls as C."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from offtrace.replay.backends.cuda.address_space import reservations
from offtrace.replay.backends.cuda.driver import status_name
from offtrace.replay.backends.cuda.launches import Shape
from offtrace.replay.backends.cuda.lowering import Inputs, Lowering, has_work
from offtrace.replay.backends.cuda.repro.code import CCode
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program, shape_of
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import Probe, UnreplayableError
from offtrace.tracer.api import notes as shared_notes
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.model.ranges import RangeMap
from offtrace.tracer.trace.call import Annotation, Call
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.symbols import short_name

_LARGEST_SPELLED_BYTES = 16  # a longer argument comes from inputs.bin
_LARGEST_SPELLED_INTEGER = 1 << 23  # 32 bits above that are more likely a float


class _Memory(NamedTuple):
    variable: str
    module: str = ""  # the variable of the one that it is a global of


class CudaReproWriter(Lowering):
    header: ClassVar[Path] = Path(__file__).with_name("cuda_driver.h")
    probes: ClassVar[Sequence[Probe]] = ()

    def __init__(self, program: Program) -> None:
        super().__init__(program.trace)
        self._program, self._code = program, CCode(program)
        self._functions: dict[int, notes.Function] = {}
        self._memory: RangeMap[_Memory] = RangeMap()
        self._physical: dict[int, int | str] = {}  # its size, until a map gives it a variable
        self._has_work, self._is_open = has_work(program.trace), False

    def libraries(self) -> str:
        return "LDLIBS += -ldl"

    def step(self, step: int, call: Call) -> None:
        if self._has_work and not call.inner:
            if not self._is_open:
                self._open()
            super().step(step, call)

    def _open(self) -> None:
        program, trace, self._is_open = self._program, self._trace, True
        names = (each["name"] for each in trace.facts(shared_notes.DEVICE) if each["api"] == "cuda")
        program.add(f"open_gpu({c.string(next(names, ''))})")
        ranges = ((each["address"], each["size"]) for each in trace.notes(notes.ALLOCATION))
        for start, end in reservations(ranges):
            program.add(f"reserve({start:#x}, {end - start:#x})")
        program.add("make_context()")

    def annotation(self, annotation: Annotation) -> None:
        pass

    def finish(self) -> None:
        pass

    def add_code(self, code: notes.Code) -> None:
        self._code.modules.images[code["module"]] = code["data"]

    def describe(self, function: notes.Function) -> None:
        self._functions[function["kernel"]] = function

    def add_global(self, about: notes.Global) -> None:
        program, address, size = self._program, about["address"], about["size"]
        module = self._code.modules.get(about["module"], about["context"])
        known = self._memory.find(address)
        if not size or (known and known.value.module == module):
            return
        name = self._new("global", address, size, module)
        program.add(f"CU(cuModuleGetGlobal_v2, &{name}, NULL, {module}, {c.string(about['name'])})")
        program.add(f"relocate({address:#x}, {c.number(size)}, {name})")

    def set_limit(self, limit: int, value: int) -> None:
        self._program.add(f"CU(cuCtxSetLimit, {c.number(limit)}, {c.number(value)})")

    def _new(self, stem: str, address: int, size: int, module: str = "") -> str:
        self.free(address, size)
        name = self._program.new_name("char *", stem)
        self._memory.add(address, size, _Memory(name, module))
        return name

    def allocate(self, call: Call, address: int, size: int) -> None:
        if size:
            name = self._new("memory", address, size)
            self._program.add(f"{name} = allocate({address:#x}, {c.number(size)})")

    def free(self, address: int, size: int) -> None:
        for each in self._memory.overlapping(address, size):
            self._memory.remove(each)
            if each.value.module:
                self._program.add(f"stop_relocating({each.start:#x})")
            else:
                self._program.add(f"release({each.value.variable}, {c.number(each.size)})")

    def create_physical(self, handle: int, size: int) -> None:
        self._physical[handle] = size

    def release_physical(self, handle: int) -> None:
        if isinstance(physical := self._physical.pop(handle, 0), str):
            self._program.add(f"CU(cuMemRelease, {physical})")

    def map(self, address: int, size: int, handle: int, offset: int) -> None:
        program = self._program
        if (known := self._physical.get(handle)) is None:
            raise UnreplayableError("its physical memory comes from no recorded call")
        name = self._new("memory", address, size)
        if isinstance(known, int):
            self._physical[handle] = program.new_name("uint64_t", "physical")
            program.add(f"{self._physical[handle]} = create_physical({c.number(known)})")
        rest = f"{c.number(size)}, {self._physical[handle]}, {c.number(offset)}"
        program.add(f"{name} = map({address:#x}, {rest})")
        if isinstance(known, int):
            program.add(f"poison({name}, {c.number(size)})")

    def _pointer(self, address: int) -> str | None:
        found = self._memory.find(address)
        return found and c.plus(found.value.variable, address - found.start)

    def _start_of(self, region: Region) -> str:
        for address in (region.address, region.address + region.extent - 1):
            if not self._memory.find(address):
                raise UnreplayableError(f"the address {address:#x} comes from no recorded call")
        return self._pointer(region.address) or ""

    def upload(self, target: Region, data: Data) -> None:
        start, program = self._start_of(target), self._program
        program.add(f"upload({start}, {program.inputs.pointer_to(data)}, {shape_of(target)})")

    def download(self, call: Call, host: Region, device: Region) -> None:
        """The result is compared at once, though the program may have got it later."""
        found = f"download({self._start_of(device)}, {shape_of(device)})"
        later = (self._later_outputs.get(n["command"]) for n in call.notes(shared_notes.PENDING))
        for output in filter(None, (*call.notes(shared_notes.OUTPUT), *later)):
            if output["address"] == host.address:
                self._program.compare(call.id, output, found, f"BYTES({device.size})")

    @cached_property
    def _later_outputs(self) -> dict[int, shared_notes.HostBytes]:
        outputs = self._trace.notes(shared_notes.OUTPUT)
        return {each["command"]: each for each in outputs if "command" in each}

    def copy(self, target: Region, source: Region) -> None:
        is_flat = target.extent == source.extent == source.size
        ends = (
            f"{self._start_of(each)}, {shape_of(each) if is_flat else _rows(each)}"
            for each in (target, source)
        )
        self._program.add(f"copy({', '.join(ends)})")

    def fill(self, target: Region, pattern: bytes) -> None:
        start, value = self._start_of(target), hex(int.from_bytes(pattern, "little"))
        count, bits = c.number(target.width // len(pattern)), 8 * len(pattern)
        if bits == 64:
            self._program.add(f"CU(cuMemcpy, {start}, &(uint64_t){{{value}}}, 8)")
        elif target.rows == 1:
            self._program.add(f"CU(cuMemsetD{bits}_v2, {start}, {value}, {count})")
        else:
            rest = f"{c.number(target.row_pitch)}, {value}, {count}, {c.number(target.rows)}"
            self._program.add(f"CU(cuMemsetD2D{bits}_v2, {start}, {rest})")

    def launch(self, call: Call, arguments: notes.Arguments, host_memory: Inputs) -> None:
        program, about, shape = self._program, self._functions[call.args["f"]], Shape.of(call)
        site = self._trace.site(call)
        title = f"Launch {call.launch}: {short_name(call.kernel)}"
        program.remark(title + f", at {site}" * bool(site), apart=True)
        kernel = self._code.kernel(about, arguments["context"], shape)
        for region, data in host_memory:
            self.upload(region, data)
        packed = bytes(arguments["data"])
        places = zip(about["offsets"], about["sizes"], strict=True)
        values = ", ".join(self._argument(packed[at : at + size]) for at, size in places)
        program.add(f"LAUNCH({kernel}, {_config(shape)}, {values or 'NULL'})")
        for region, _ in host_memory:
            self.download(call, region, region)

    def _argument(self, data: bytes) -> str:
        """C for a pointer to it."""
        whole = int.from_bytes(data, "little", signed=True)
        if len(data) == 8 and (pointer := self._pointer(whole)):
            return f"POINTER({pointer})"
        words = np.frombuffer(data, np.uint64, len(data) // 8).tolist()
        ends = (self._memory.find(word - back) for word in words if word for back in (0, 1))
        if any(each and each.value.module for each in ends):
            return self._program.copy_of_bytes(data)
        if len(data) > _LARGEST_SPELLED_BYTES:
            return self._program.inputs.pointer_to(data)
        if len(data) == 4 and abs(whole) >= _LARGEST_SPELLED_INTEGER:
            return c.pointer_to(data, "float32")
        return c.pointer_to(data, "uint64" if len(data) % 8 == 0 else "")

    def allow_for(self, hidden_input: str) -> None:
        self._program.remark(f"A result may differ from here on: {hidden_input}")

    def outlived_fault(self, call: Call) -> None:
        recorded = f"{status_name(call.status)} in the recording"
        self._program.caveats.append(f"a kernel ended in {recorded}, and none did here")


def _rows(region: Region) -> str:
    pitched = region._replace(row_pitch=max(region.row_pitch, region.width))
    return f"ROWS({', '.join(map(c.number, pitched[1:]))})"


def _config(shape: Shape) -> str:
    sizes = [*map(c.number, shape.sizes)]
    fields = [f".grid = {{{', '.join(sizes[:3])}}}", f".block = {{{', '.join(sizes[3:6])}}}"]
    fields += [f".shared_bytes = {sizes[6]}"] * bool(shape.sizes[6])
    if attributes := [np.frombuffer(each, np.int32, 5).tolist() for each in shape.attributes]:
        listed = (f"{{{kind}, {{{x}, {y}, {z}}}}}" for kind, _, x, y, z in attributes)
        fields.append(f".attributes = {c.array('Attribute', listed)}")
        fields.append(f".attribute_count = {len(attributes)}")
    return f"CONFIG({', '.join(fields)})"
