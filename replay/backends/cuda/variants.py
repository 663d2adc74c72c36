"""CUDA's launches with changes: other arguments, sizes or code."""

import contextlib
import ctypes
import itertools
import math
import re
import shlex
import shutil
import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from offtrace.replay.backends.cuda.driver import Driver, DriverError, status_name
from offtrace.replay.backends.cuda.kernels import Kernel
from offtrace.replay.backends.cuda.launches import Launch
from offtrace.replay.backends.cuda.refusals import MOST_THREADS
from offtrace.replay.backends.shared.changes import Changes, SourceFile, UnfitError, sizes_text
from offtrace.replay.backends.shared.values import value_bytes
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.symbols import bare_name, short_name

_MOST_THREADS_IN_A_BLOCK, _STATIC_SHARED_BYTES = 0, 1  # a function's attributes
_WARP, _DEEPEST_BLOCK = 32, 64


def defines(source: SourceFile, kernel: str) -> bool:
    """`kernel` is demangled, so only its plain name is looked for."""
    name = bare_name(kernel)
    after = rb"\s*\(" if source.path.suffix == ".cu" else b""
    return bool(re.search(rb"(?<![A-Za-z_])" + re.escape(name.encode()) + after, source.data))


@dataclass
class Variant:
    original: Launch
    changed: Launch
    changes: Changes
    events: tuple[int, int]
    globals: list[tuple[int, int, int]]  # live addresses in the old code and in the new, and size

    def run(self) -> int:
        driver = self.changed.s.driver
        try:
            with self._globals_shared():
                self.changed.issue(self.events)
            bits = self._elapsed(driver)
        except DriverError as error:
            what = f"{short_name(self.changed.call.kernel)}, {self.changes.text},"
            raise UnfitError(f"{what} ends in {status_name(error.status)}") from None
        (milliseconds,) = struct.unpack("<f4x", struct.pack("<Q", bits))
        return max(1, round(1e6 * milliseconds))

    def _elapsed(self, driver: Driver) -> int:
        try:
            return driver.ask("cuEventElapsedTime_v2", *self.events)
        except DriverError:  # before CUDA 12.8
            return driver.ask("cuEventElapsedTime", *self.events)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        launch, changed = self.original, self.changed
        recorded = launch.kernel, launch.shape, launch.arguments
        launch.kernel, launch.shape, launch.arguments = (
            changed.kernel,
            changed.shape,
            changed.arguments,
        )
        with self._globals_shared():
            yield
        launch.kernel, launch.shape, launch.arguments = recorded

    @contextlib.contextmanager
    def _globals_shared(self) -> Iterator[None]:
        """New code has globals of its own."""
        driver = self.changed.s.driver
        for old, new, size in self.globals:
            driver.cuMemcpy(new, old, size)
        yield
        for old, new, size in self.globals:
            driver.cuMemcpy(old, new, size)

    def settings(self) -> dict[str, Any]:
        sizes = self.changed.shape.sizes
        return {"grid": [*sizes[:3]], "block": [*sizes[3:6]]}

    def advice(self) -> list[str]:
        old, new = (_chevrons(each.shape.sizes) for each in (self.original, self.changed))
        kernel = bare_name(self.changed.call.kernel or "")
        return [f"launch {kernel} with {new} instead of {old}"] * (old != new)


class VariantBuilder:
    def __init__(self, launch: Launch) -> None:
        self._s = s = launch.s
        self._events = s.driver.ask("cuEventCreate", 0), s.driver.ask("cuEventCreate", 0)
        self._modules: dict[tuple[SourceFile, str], int] = {}
        self._kernels: dict[tuple[int, str], Kernel] = {}

    def variant(self, launch: Launch, changes: Changes) -> Variant:
        if not (changes.source and changes.source.path.suffix == ".cu"):
            changes.refuse(
                ("--build-options",),
                "a CUDA trace has only compiled code; they go with `replay --source FILE.cu`",
            )
        shape = replace(launch.shape, sizes=_sizes(launch, changes))
        changed = replace(launch, shape=shape, arguments=_arguments(launch, changes))
        shared: list[tuple[int, int, int]] = []
        if changes.source:
            module = self._module(changes.source, changes.build_options)
            changed.kernel = self._kernel(module, launch.kernel, changes.source)
            shared += self._shared_globals(module, launch.kernel)
        return Variant(launch, changed, changes, self._events, shared)

    def shapes(self, launch: Launch) -> list[Changes]:
        """The same threads in other blocks. Shared memory and clusters fit only one size."""
        about, handle, shape = launch.kernel.about, launch.kernel.handle, launch.shape
        most, shared_bytes = (
            self._s.driver.ask("cuFuncGetAttribute", attribute, handle)
            for attribute in (_MOST_THREADS_IN_A_BLOCK, _STATIC_SHARED_BYTES)
        )
        if shared_bytes or shape.sizes[6] or shape.attributes or any(about["cluster"]):
            return [Changes()]
        grid, block = shape.sizes[:3], shape.sizes[3:6]
        sides = (
            [1 << n for n in range(11) if blocks * threads % (1 << n) == 0]
            for blocks, threads in zip(grid, block, strict=True)
        )
        sizes = [
            each
            for each in itertools.product(*sides)
            if each != block and _WARP <= math.prod(each) <= most and each[2] <= _DEEPEST_BLOCK
        ]
        sizes.sort(key=lambda each: (each[0] < _WARP, abs(math.log2(math.prod(each) / 256))))
        used = max(axis for axis in range(3) if axis == 0 or grid[axis] * block[axis] > 1) + 1
        return [Changes(), *(Changes(local_size=each[:used]) for each in sizes)]

    def _module(self, source: SourceFile, options: str) -> int:
        if (source, options) not in self._modules:
            image = self._compiled(source, options) if source.path.suffix == ".cu" else source.data
            try:
                module = self._s.driver.ask("cuModuleLoadData", image.removeprefix(b"\xef\xbb\xbf"))
            except DriverError as error:
                raise UnfitError(
                    f"the driver refuses {source.path} ({status_name(error.status)}); give a .cu "
                    f"file, or PTX, a cubin or a fatbin for {self._s.device.version}"
                ) from None
            self._modules[source, options] = module
        return self._modules[source, options]

    def _compiled(self, source: SourceFile, options: str) -> bytes:
        if not (nvcc := shutil.which("nvcc")):
            raise OfftraceError(
                f"{source.path} needs nvcc, which was not found; put it on the PATH, or give "
                "--source a cubin or PTX"
            )
        run, words = self._s.run, shlex.split(options)
        if not any(word.startswith(("-arch", "--gpu-architecture", "-gencode")) for word in words):
            words.append(f"-arch={self._s.device.version}")
        cubin = run.scratch / "changed.cubin"
        command = [nvcc, "-cubin", *words, str(source.path.absolute()), "-o", str(cubin)]
        compiler = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
        while True:
            run.beat()  # this process is idle meanwhile, which would look like a hang
            with contextlib.suppress(subprocess.TimeoutExpired):
                log, _ = compiler.communicate(timeout=1)
                break
        if compiler.returncode:
            raise UnfitError(f"{source.path} does not compile:\n{log.rstrip()}")
        return cubin.read_bytes()

    def _kernel(self, module: int, recorded: Kernel, source: SourceFile) -> Kernel:
        about, name = recorded.about, recorded.about["name"]
        if (module, name) not in self._kernels:
            try:
                kernel = self._s.kernels.find(module, about)
            except DriverError:
                raise UnfitError(
                    f"{source.path} has no kernel {name}; keep its name and its parameters' "
                    "types, and instantiate it if it is a template"
                ) from None
            if [*self._parameters(kernel)] != [*zip(about["offsets"], about["sizes"], strict=True)]:
                raise UnfitError(f"the changed {name} has other parameters; keep them as they were")
            self._kernels[module, name] = kernel
        return self._kernels[module, name]

    def _parameters(self, kernel: Kernel) -> Iterator[tuple[int, int]]:
        """The driver refuses the first index that is too high."""
        offset, size = ctypes.c_uint64(), ctypes.c_uint64()
        with contextlib.suppress(DriverError):
            for index in range(len(kernel.about["sizes"]) + 1):
                answers = ctypes.byref(offset), ctypes.byref(size)
                self._s.driver.cuFuncGetParamInfo(kernel.handle, index, *answers)
                yield offset.value, size.value

    def _shared_globals(self, module: int, recorded: Kernel) -> Iterator[tuple[int, int, int]]:
        for each in self._s.memory.globals_of(recorded.about["module"]):
            size = ctypes.c_uint64()
            with contextlib.suppress(DriverError):  # the new code may not have it
                query = ctypes.byref(size), module, each.name.encode()
                address = self._s.driver.ask("cuModuleGetGlobal_v2", *query)
                yield each.live, address, min(each.size, size.value)


def _chevrons(sizes: tuple[int, ...]) -> str:
    dimensions = (
        f"dim3{each}" if math.prod(each[1:]) > 1 else str(each[0])
        for each in (sizes[:3], sizes[3:6])
    )
    return f"<<<{', '.join(dimensions)}>>>"


def _sizes(launch: Launch, changes: Changes) -> tuple[int, ...]:
    """--teams and --threads set the grid's and the block's width. --global counts threads."""
    *sizes, shared_bytes = launch.shape.sizes
    grid, block = sizes[:3], sizes[3:]
    if changes.local_size == ():
        raise UnfitError("CUDA has no automatic block size; give --local a number")
    if changes.global_size or changes.local_size:
        threads = [blocks * each for blocks, each in zip(grid, block, strict=True)]
        threads = [*changes.global_size, 1, 1][:3] if changes.global_size else threads
        block = [*changes.local_size, 1, 1][:3] if changes.local_size else block
        if any(whole % part for whole, part in zip(threads, block, strict=True)):
            raise UnfitError(
                f"blocks of {sizes_text(block)} do not divide the {sizes_text(threads)} threads of "
                f"launch {launch.call.launch}; choose a size that does, or give --global too"
            )
        grid = [whole // part for whole, part in zip(threads, block, strict=True)]
    grid[0], block[0] = changes.teams or grid[0], changes.threads or block[0]
    if math.prod(block) > MOST_THREADS:
        raise UnfitError(f"a block has at most {MOST_THREADS:,} threads; use fewer")
    return *grid, *block, shared_bytes


def _arguments(launch: Launch, changes: Changes) -> Bytes:
    arguments, about = launch.arguments.copy(), launch.kernel.about
    values = {str(value.position): value for value in launch.values()}
    for which, text in changes.args:
        if not (value := values.get(which)):
            raise UnfitError(
                f"launch {launch.call.launch} has no value as argument {which}. CUDA's arguments "
                f"have no names, and its values are at the positions {', '.join(values) or 'none'}"
            )
        start, data = about["offsets"][value.position], value_bytes(which, text, value.data, None)
        arguments[start : start + len(data)] = np.frombuffer(data, np.uint8)
    return arguments
