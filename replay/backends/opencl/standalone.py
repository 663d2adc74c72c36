"""Describes a launch as plain data, so that another process can run it on another driver."""

from collections.abc import Iterator
from typing import NamedTuple

from offtrace.replay.backends.opencl import guards
from offtrace.replay.backends.opencl.includes import included_by
from offtrace.replay.backends.opencl.kernels import INDIRECT, pointee
from offtrace.replay.backends.opencl.objects import Memory
from offtrace.replay.backends.opencl.operands import OpenclLaunch, OpenclOperand
from offtrace.replay.backends.opencl.recorded import calls_making
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.model.arguments import Argument
from offtrace.tracer.model.opencl.builds import Builds, source_in
from offtrace.tracer.trace.call import Note

_SAMPLER_SETTINGS = "NORMALIZED_COORDS", "ADDRESSING_MODE", "FILTER_MODE"
_IMAGE_SIZES = "WIDTH", "HEIGHT", "DEPTH", "ARRAY_SIZE"


class Unit(NamedTuple):
    """A source that is compiled on its own."""

    source: str
    options: str
    includes: Note | None
    headers: dict[str, str]  # those given to clCompileProgram, by name


class Image(NamedTuple):
    format: int  # a cl_image_format, as one word
    shape: list[int]  # the first five members of a cl_image_desc
    extent: tuple[int, int, int]


class Contents(NamedTuple):
    """A buffer, an image or an SVM allocation, as the launch found it."""

    name: str
    argument: str
    position: int
    allocated_by: int | None
    data: bytes
    image: Image | None
    is_output: bool  # it is not declared read-only


class Pointer(NamedTuple):
    memory: int  # its place in `StandaloneLaunch.memories`
    offset: int = 0


class Sampler(NamedTuple):
    settings: tuple[int, ...]


Value = bytes | int | Pointer | Sampler  # a number is the size of local memory


class StandaloneLaunch(NamedTuple):
    kernel: str
    units: list[Unit]
    arguments: dict[int, Value]
    memories: list[Contents]
    global_size: list[int]
    local_size: list[int] | None
    offset: list[int] | None


def describe(launch: OpenclLaunch) -> StandaloneLaunch:
    """Call it after `launch.wait()`. Raises UnreplayableError if more than that would be needed."""
    s, call, reached = launch.s, launch.call, launch.operands()
    if why := guards.why_not_rerun(launch):
        raise UnreplayableError(why)
    kernel = s.builds.advance(call.id).kernels[call.args["kernel"]]
    units = list(_units(s.builds, kernel.program, kernel.made))
    is_indirect = any(each.parameter.index == INDIRECT for each in reached)
    if is_indirect or (s.svm and guards.pointed_to(launch, reached)):
        raise UnreplayableError("it follows stored pointers to SVM")
    # Of two arguments with the same memory, the one that may be written names it.
    by_memory = {o.memory: o for o in sorted(reached, key=lambda o: o.declared_access != "read")}
    arguments = {
        index: _value(launch, index, argument, list(by_memory))
        for index, argument in launch.kernel.arguments.items()
        if index >= 0
    }
    return StandaloneLaunch(
        kernel.name,
        units,
        arguments,
        [_contents(each) for each in by_memory.values()],
        call.args.get("global_work_size") or [1],
        call.args.get("local_work_size", [1]),
        call.args.get("global_work_offset"),
    )


def _units(builds: Builds, program: int, before: int) -> Iterator[Unit]:
    calls = calls_making(builds, program, before)
    maker, build = calls[0], calls[-1]
    if parts := maker.args.get("input_programs"):
        for part in parts:
            yield from _units(builds, part, maker.id)
    elif source := source_in(maker):
        names = build.args.get("header_include_names") or ()
        texts = map(builds.source, build.args.get("input_headers") or ())
        headers = dict(zip(names, texts, strict=True))
        yield Unit(source, build.args.get("options") or "", included_by(build), headers)
    else:
        hint = "; if that came from a cache, record with --no-kernel-cache"
        raise UnreplayableError("the trace lacks its source" + hint * ("binaries" in maker.args))


def _value(launch: OpenclLaunch, index: int, argument: Argument, memories: list[Memory]) -> Value:
    s, value = launch.s, argument.value
    if argument.size is None:
        found = pointee(s, value) if value else None
        return Pointer(memories.index(found[0]), found[1]) if found else bytes(8)
    if value is None:
        is_null = argument.size == 8 and not launch.kernel.parameters[index].is_local
        return bytes(8) if is_null else argument.size
    if not isinstance(value, list):
        return bytes(value)
    kind, given = s.run.trace.table.object_kind(value[0]), s.objects[value[0]]
    if kind == "sampler":
        query = "clGetSamplerInfo", given.handle
        return Sampler(tuple(s.cl.number(*query, of=f"CL_SAMPLER_{n}") for n in _SAMPLER_SETTINGS))
    if given not in memories:
        raise UnreplayableError(f"argument {index} is a {kind}")
    return Pointer(memories.index(given))


def _contents(operand: OpenclOperand) -> Contents:
    cl, memory, image = operand.s.cl, operand.memory, None
    if memory.pixels:
        format_, *sizes = (
            cl.number("clGetImageInfo", memory.handle, of=f"CL_IMAGE_{name}")
            for name in ("FORMAT", *_IMAGE_SIZES)
        )
        kind = cl.number("clGetMemObjectInfo", memory.handle, of="CL_MEM_TYPE")
        image = Image(format_, [kind, *sizes], memory.pixels.extent)
    about = operand.name, operand.argument, operand.parameter.index, guards.maker_of(memory)
    return Contents(*about, operand.read().tobytes(), image, operand.declared_access != "read")
