"""Runs one launch on Oclgrind, a simulator that checks each access. It writes faults to a log."""

import contextlib
import ctypes
import math
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal, get_args

from offtrace.replay.backends.opencl.devices import open_driver
from offtrace.replay.backends.opencl.driver import (
    NO_EVENTS,
    Driver,
    RefusedError,
    check,
    encoded,
    pointers,
    words,
)
from offtrace.replay.backends.opencl.includes import IncludedFiles
from offtrace.replay.backends.opencl.standalone import (
    Contents,
    Pointer,
    Sampler,
    StandaloneLaunch,
    Unit,
    Value,
)
from offtrace.tracer.api.opencl.constants import CL

UNIT_NAME = "offtrace-unit-{}.cl"  # in the log, by its place among the launch's units

Check = Literal["DATA_RACES", "UNINITIALIZED"]  # that of addresses is always on

# No limit of the simulator's may refuse what the real device took.
_SETTINGS = {
    "MAX_ERRORS": 1 << 30,
    "MAX_WGSIZE": 1 << 16,
    "LOCAL_MEM_SIZE": 1 << 26,
    "CONSTANT_MEM_SIZE": 1 << 31,
    "GLOBAL_MEM_SIZE": 1 << 34,
    "NUM_THREADS": 1,
}
_USUAL_GROUP = 256
_VENDORS_OPTIONS = re.compile(
    r"(^|\s)(-cl-(nv|intel|amd|arm|qcom|opt-disable|no-subgroup|uniform)\S*|-f\S+|-O\d|-g|-Werror)"
    r"(?=\s|$)"
)
# Oclgrind lets a write past the end of a row land in the next one. This moves it far outside.
_IMAGE_CHECKS = """
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
#define OFFTRACE_AT(image, at, outside) static __attribute__((overloadable)) \\
    at offtrace_at(write_only image i, at c) { return (outside) ? (at)(1 << 20) : c; }
#define OFFTRACE_X(x) ((uint)(x) >= (uint)get_image_width(i))
#define OFFTRACE_XY (OFFTRACE_X(c.x) || (uint)c.y >= (uint)get_image_height(i))
OFFTRACE_AT(image1d_t, int, 0)
OFFTRACE_AT(image1d_buffer_t, int, 0)
OFFTRACE_AT(image1d_array_t, int2, OFFTRACE_X(c.x))
OFFTRACE_AT(image2d_t, int2, OFFTRACE_XY)
OFFTRACE_AT(image2d_array_t, int4, OFFTRACE_XY)
OFFTRACE_AT(image3d_t, int4, OFFTRACE_XY)
#define write_imagef(i, c, ...) write_imagef(i, offtrace_at(i, c), __VA_ARGS__)
#define write_imagei(i, c, ...) write_imagei(i, offtrace_at(i, c), __VA_ARGS__)
#define write_imageui(i, c, ...) write_imageui(i, offtrace_at(i, c), __VA_ARGS__)
"""
_FULL_FENCES = "#define barrier(flags) barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)\n"


def load(library: str) -> Driver:
    """Call it in a process that has loaded no other driver."""
    for name in [name for name in os.environ if name.startswith("OCLGRIND_")]:
        del os.environ[name]
    os.environ.update({f"OCLGRIND_{name}": str(value) for name, value in _SETTINGS.items()})
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    return open_driver()


def _switch(name: str, *, on: bool) -> None:
    os.environ[f"OCLGRIND_{name}"] = str(int(on))


class Simulation:
    """Its methods raise RefusedError. Oclgrind numbers the memories from 1, in their order."""

    def __init__(self, cl: Driver, launch: StandaloneLaunch, *, full_fences: bool) -> None:
        """With `full_fences`, each barrier orders both local and global memory."""
        self._cl, self._launch, self._prelude = cl, launch, _FULL_FENCES * full_fences
        self._releases = contextlib.ExitStack()
        self._memories: list[int] = []
        self._context = self._queue = self._device = self._kernel = 0
        self.local_size: list[int] = []

    @contextlib.contextmanager
    def prepared(self, log: Path, extra: Check | None, read_only: int | None) -> Iterator[None]:
        """A write to the memory in the place `read_only` is a fault too."""
        cl, launch = self._cl, self._launch
        os.environ["OCLGRIND_LOG"] = str(log)
        for name in get_args(Check):
            _switch(name, on=name == extra)
        [platform] = cl.listed("clGetPlatformIDs")
        [self._device] = cl.listed("clGetDeviceIDs", platform, CL["CL_DEVICE_TYPE_ALL"])
        with self._releases:
            devices = words([self._device])
            self._context = self._make("Context", "clCreateContext", None, 1, devices, None, None)
            where = self._context, self._device
            self._queue = self._make("CommandQueue", "clCreateCommandQueue", *where, 0)
            self._memories = [
                self._memory(each, CL["CL_MEM_READ_ONLY"] * (place == read_only))
                for place, each in enumerate(launch.memories)
            ]
            name = encoded(launch.kernel)
            self._kernel = self._make("Kernel", "clCreateKernel", self._program(), name)
            for index, value in launch.arguments.items():
                check(cl.clSetKernelArg(self._kernel, index, *self._argument(value)))
            self.local_size = launch.local_size or self._likely_local_size()
            yield

    @property
    def groups(self) -> int:
        sizes = zip(self._launch.global_size, self.local_size, strict=True)
        return math.prod(-(-whole // part) for whole, part in sizes)

    def run(self, *, first_and_last: bool) -> float:
        """Gives the kernel's seconds. `first_and_last` leaves out the other work-groups."""
        cl, launch = self._cl, self._launch
        for handle, memory in zip(self._memories, launch.memories, strict=True):
            target = self._queue, handle, True
            if memory.image:
                box = words([0, 0, 0]), words(memory.image.extent), 0, 0
                check(cl.clEnqueueWriteImage(*target, *box, memory.data, *NO_EVENTS))
            else:
                check(
                    cl.clEnqueueWriteBuffer(*target, 0, len(memory.data), memory.data, *NO_EVENTS)
                )
        _switch("QUICK", on=first_and_last)
        sizes = launch.offset, launch.global_size, self.local_size
        shape = len(self.local_size), *(words(each) if each else None for each in sizes)
        start = time.process_time()
        check(cl.clEnqueueNDRangeKernel(self._queue, self._kernel, *shape, *NO_EVENTS))
        check(cl.clFinish(self._queue))
        return time.process_time() - start

    def _make(self, kind: str, function: str, *arguments: Any) -> int:
        made = self._cl.create(function, *arguments)
        self._releases.callback(getattr(self._cl, f"clRelease{kind}"), made)
        return made

    def _memory(self, memory: Contents, flags: int) -> int:
        if not (image := memory.image):
            what = self._context, flags, len(memory.data), None
            return self._make("MemObject", "clCreateBuffer", *what)
        kind, *sizes = image.shape
        if kind == CL["CL_MEM_OBJECT_IMAGE1D_BUFFER"]:
            kind = CL["CL_MEM_OBJECT_IMAGE1D"]  # the same to a kernel here, and it needs no buffer
        about = words([image.format]), words([kind, *sizes, 0, 0, 0, 0])
        return self._make("MemObject", "clCreateImage", self._context, 0, *about, None)

    def _argument(self, value: Value) -> tuple[int, bytes | None]:
        match value:
            case Pointer(place, 0):
                handle = self._memories[place]
            case Pointer(place, offset):
                region = words([offset, len(self._launch.memories[place].data) - offset])
                part = self._memories[place], 0, CL["CL_BUFFER_CREATE_TYPE_REGION"], region
                handle = self._make("MemObject", "clCreateSubBuffer", *part)
            case Sampler(settings):
                handle = self._make("Sampler", "clCreateSampler", self._context, *settings)
            case int():
                return value, None
            case _:
                return len(value), value
        return 8, words([handle])

    def _source(self, text: str) -> int:
        what = self._context, 1, pointers([encoded(text)]), None
        return self._make("Program", "clCreateProgramWithSource", *what)

    def _program(self) -> int:
        units = [self._compiled(*each) for each in enumerate(self._launch.units)]
        if len(units) == 1:
            return units[0]
        what = self._context, 0, None, None, len(units), words(units), None, None
        return self._make("Program", "clLinkProgram", *what)

    def _compiled(self, number: int, unit: Unit) -> int:
        cl, source, headers = self._cl, unit.source.removeprefix("\ufeff"), unit.headers
        options = _VENDORS_OPTIONS.sub(" ", unit.options).replace("=CL3.0", "=CL2.0")
        if unit.includes:
            files = IncludedFiles(unit.includes, Path(mkdtemp(dir=".")).resolve())
            source = files.source(source)
            headers = {name: files.source(text) for name, text in headers.items()}
            options = files.options(options)
        writes_images = any(each.image and each.is_output for each in self._launch.memories)
        prelude = self._prelude + _IMAGE_CHECKS * (writes_images and "read_write" not in source)
        program = self._source(f'{prelude}#line 1 "{UNIT_NAME.format(number)}"\n{source}')
        start = program, 0, None, encoded(options)
        if len(self._launch.units) == 1 and not headers:
            status = cl.clBuildProgram(*start, None, None)
        else:
            texts, names = words(map(self._source, headers.values())), map(encoded, headers)
            given = (len(headers), texts, pointers(list(names))) if headers else (0, None, None)
            status = cl.clCompileProgram(*start, *given, None, None)
        if status:
            log = cl.text("clGetProgramBuildInfo", program, self._device, of="CL_PROGRAM_BUILD_LOG")
            raise RefusedError(status, log)
        return program

    def _likely_local_size(self) -> list[int]:
        """Oclgrind would choose groups of one, and a GPU something like this."""
        query = "clGetKernelWorkGroupInfo", self._kernel, self._device
        required = memoryview(self._cl.answer(*query, of="CL_KERNEL_COMPILE_WORK_GROUP_SIZE"))
        sizes = required.cast("Q").tolist()[: len(self._launch.global_size)]
        if math.prod(sizes) > 1:
            return sizes
        sizes = []
        for whole in self._launch.global_size:
            most = _USUAL_GROUP // math.prod(sizes)
            sizes.append(next(size for size in range(most, 0, -1) if whole % size == 0))
        return sizes
