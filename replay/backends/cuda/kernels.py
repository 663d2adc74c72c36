"""Loads the recorded code, and finds its kernels and globals."""

import contextlib
import ctypes
import re
from collections.abc import Iterator
from dataclasses import dataclass

from offtrace.replay.backends.cuda.driver import STATUS, Driver, DriverError, status_name
from offtrace.replay.backends.cuda.modules import Modules
from offtrace.replay.backends.cuda.unordered import UnorderedKernels
from offtrace.replay.backends.shared.devices import Device
from offtrace.replay.engine.run import Run
from offtrace.tracer.api import notes as shared_notes
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.api.cuda.images import DamagedImageError, parts_for, variables_in
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.symbols import demangled

_MOST_SHARED_BYTES, _CLUSTER_WIDTH, _ANY_CLUSTER_SIZE = 8, 11, 14
# Constants and empty objects that headers put in every module.
_HEADERS_VARIABLE = re.compile("__cudart|_INTERNAL_.*(thrust|cuda3std)")
_CANNOT_RUN = {
    STATUS[f"CUDA_ERROR_{name}"]
    for name in ("NO_BINARY_FOR_GPU", "UNSUPPORTED_PTX_VERSION", "INVALID_SOURCE", "INVALID_PTX")
}


@dataclass(slots=True)
class Kernel:
    about: notes.Function
    handle: int
    shared_bytes: int = 0  # the most that it has been allowed
    allows_any_cluster: bool = False
    context: int = 0  # as recorded


class Kernels:
    def __init__(self, run: Run, driver: Driver, device: Device) -> None:
        self._run, self._driver, self._device = run, driver, device
        self.modules = Modules(run.trace, lambda image: self.load(bytes(image)))
        self._functions: dict[int, notes.Function] = {}
        self._unordered: dict[int, UnorderedKernels] = {}
        self._kernels: dict[tuple[int, str, int], Kernel] = {}
        self._listed: set[int] = set()  # live modules whose variables have been given out

    def describe(self, function: notes.Function) -> bool:
        """Says whether its handle stood for another kernel before."""
        old = self._functions.get(function["kernel"], function)
        self._functions[function["kernel"]] = function
        return old != function

    def load(self, image: bytes) -> int:
        try:
            return self._driver.ask("cuModuleLoadData", image)
        except DriverError as error:
            if error.status not in _CANNOT_RUN:
                raise
            devices = self._run.trace.facts(shared_notes.DEVICE)
            kinds = ", ".join(dict.fromkeys(f"{d['name']}, {d['version']}" for d in devices))
            raise OfftraceError(
                f"{self._device.name} ({self._device.version}) cannot run the code in "
                f"{self._run.trace.path}: {status_name(error.status)}. Replay it on a GPU like "
                f"the recorded one ({kinds}), with a driver that is at least as new"
            ) from None

    def global_address(self, about: notes.Global) -> int:
        module = self.modules.get(about["module"], about["context"])
        return self._driver.ask("cuModuleGetGlobal_v2", None, module, about["name"].encode())

    def get(self, recorded: int, context: int) -> Kernel:
        about = self._functions[recorded]
        key = about["module"], about["name"], context
        if key not in self._kernels:
            self._kernels[key] = self.find(self.modules.get(about["module"], context), about)
            self._kernels[key].context = context
            if self._run.is_confirmation:
                self._tell_order(about)
        return self._kernels[key]

    def _tell_order(self, about: notes.Function) -> None:
        """The pass would otherwise unpack each image for each kernel, and for every kind of GPU."""
        if (module := about["module"]) not in self._unordered:
            architecture = int(self._device.version.removeprefix("sm_"))
            parts = parts_for(bytes(self.modules.images[module]), architecture)
            self._unordered[module] = UnorderedKernels(parts)
        if (answer := self._unordered[module].is_unordered(about["name"])) is not None:
            self._run.conditions.is_unordered[demangled(about["name"])] = answer

    def new_variables(self, kernel: Kernel) -> Iterator[tuple[str, int, int]]:
        """The name, live address and size of each one in its module. Once for each module."""
        module = self.modules.get(kernel.about["module"], kernel.context)
        if module in self._listed:
            return
        self._listed.add(module)
        names, image = list[str](), bytes(self.modules.images[kernel.about["module"]])
        with contextlib.suppress(DamagedImageError):
            names = variables_in(image, int(self._device.version.removeprefix("sm_")))
        for name in (each for each in names if not _HEADERS_VARIABLE.search(each)):
            size = ctypes.c_uint64()
            with contextlib.suppress(DriverError):  # the driver's compiler may have dropped it
                query = ctypes.byref(size), module, name.encode()
                yield name, self._driver.ask("cuModuleGetGlobal_v2", *query), size.value

    def find(self, module: int, about: notes.Function) -> Kernel:
        handle = self._driver.ask("cuModuleGetFunction", module, about["name"].encode())
        for axis, blocks in enumerate(about["cluster"]):
            attribute = _CLUSTER_WIDTH + axis
            if blocks and not self._driver.ask("cuFuncGetAttribute", attribute, handle):
                self._driver.cuFuncSetAttribute(handle, attribute, blocks)
        return Kernel(about, handle)

    def allow(self, kernel: Kernel, shared_bytes: int, *, has_clusters: bool) -> None:
        """The recorded launch succeeded, so the program had raised these limits."""
        if shared_bytes > kernel.shared_bytes:
            self._driver.cuFuncSetAttribute(kernel.handle, _MOST_SHARED_BYTES, shared_bytes)
            kernel.shared_bytes = shared_bytes
        if (has_clusters or any(kernel.about["cluster"])) and not kernel.allows_any_cluster:
            self._driver.cuFuncSetAttribute(kernel.handle, _ANY_CLUSTER_SIZE, 1)
            kernel.allows_any_cluster = True


def pointers_to(arguments: int, kernel: Kernel) -> "ctypes.Array[ctypes.c_void_p]":
    """`kernelParams` for packed arguments at this address."""
    offsets = kernel.about["offsets"]
    return (ctypes.c_void_p * len(offsets))(*(arguments + offset for offset in offsets))
