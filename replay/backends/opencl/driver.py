"""The machine's OpenCL loader."""

import ctypes
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from offtrace.replay.engine.ffi import address_in, bound
from offtrace.replay.engine.process_state import in_float_mode
from offtrace.replay.engine.run import DeviceError, UnreplayableError
from offtrace.tracer.api.opencl import OPENCL
from offtrace.tracer.api.opencl.constants import CL, CONSTANTS
from offtrace.tracer.api.opencl.types import ExtensionFunction

FUNCTIONS = {function.name: function for function in OPENCL.functions}
EXTENSIONS = {name: row for name, row in FUNCTIONS.items() if isinstance(row, ExtensionFunction)}
NO_EVENTS = (0, None, None)  # the end of a command that waits for nothing and gives no event

COMPILER_FAILURES = {CL[f"CL_{verb}_PROGRAM_FAILURE"] for verb in ("BUILD", "COMPILE", "LINK")}
# How a device reports that a kernel went wrong, or cannot run.
FAULTS = {
    -9999,  # NVIDIA's, for a wild access
    CL["CL_OUT_OF_RESOURCES"],
    CL["CL_MEM_OBJECT_ALLOCATION_FAILURE"],
    CL["CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"],
}

_STATUS_NAMES = {value: name for name, value in CONSTANTS["cl_status"].items()}


def status_name(status: int) -> str:
    return _STATUS_NAMES.get(status, str(status))


class RefusedError(DeviceError):
    """The driver returned an error."""

    def __init__(self, status: int, detail: str = "") -> None:
        super().__init__(status_name(status))
        self.status, self.detail = status, detail


def check(status: int) -> None:
    if status:
        raise RefusedError(status)


def words(values: Iterable[int]) -> bytes:
    """An array of sizes, handles or pointers."""
    return array("Q", values).tobytes()


def pointers(items: list[Any]) -> Any:
    """An array that keeps the bytes that it points to alive."""
    return (ctypes.c_char_p * (len(items) + 1))(*items)


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Driver:
    """Its attributes are OpenCL's functions. Raises OSError if there is no loader."""

    def __init__(self) -> None:
        # Names resolve as in a linked program, so a preloaded library such as Oclgrind's wins.
        ctypes.CDLL("libOpenCL.so.1", ctypes.RTLD_GLOBAL)
        self._library = ctypes.CDLL(None)
        self.float_mode: int | None = None  # for the functions that are first used from now on
        self.extensions: set[str] = set()  # that all the devices in use have
        self._platforms: set[int] = set()
        # The commonest call. Without types to convert to, ctypes makes it three times as fast.
        self.set_argument_bytes = self._library.clSetKernelArg

    def use(self, devices: Iterable[int]) -> None:
        """Their platforms will give the extensions' functions."""
        lists = []
        for device in devices:
            platform = self.number("clGetDeviceInfo", device, of="CL_DEVICE_PLATFORM")
            self._platforms.add(platform)
            names = self.text("clGetDeviceInfo", device, of="CL_DEVICE_EXTENSIONS")
            lists.append(set(names.split()))
        self.extensions = set.intersection(*lists)

    def _extension_function(self, name: str) -> Callable[..., Any]:
        """Each platform has its own. All objects of one driver start with the same pointer."""
        found = {
            ctypes.c_size_t.from_address(platform).value: bound(FUNCTIONS[name], address)
            for platform in self._platforms
            if (address := self.clGetExtensionFunctionAddressForPlatform(platform, name.encode()))
        }
        if not found:
            raise UnreplayableError(f"this driver lacks {EXTENSIONS[name].extension}")
        first, *others = found.values()

        def by_platform(handle: int, *more: Any) -> Any:
            driver = handle and ctypes.c_size_t.from_address(handle).value
            return found.get(driver, first)(handle, *more)

        return by_platform if others else first

    def address_of(self, name: str) -> int | None:
        """Of one of the loader's own functions."""
        return address_in(self._library, name)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in EXTENSIONS:
            function = self._extension_function(name)
        elif address := address_in(self._library, name):
            function = bound(FUNCTIONS[name], address)
        else:
            raise UnreplayableError(f"this machine's OpenCL loader lacks {name}")
        if self.float_mode is not None:
            function = partial(in_float_mode, self.float_mode, function)
        setattr(self, name, function)
        return function

    def create(self, name: str, *arguments: Any) -> int:
        status = ctypes.c_int32()
        made = getattr(self, name)(*arguments, ctypes.byref(status))
        check(status.value)
        return int(made)

    def answer(self, query: str, *subject: int, of: str) -> bytes:
        """Empty if the driver refuses."""
        ask, size = getattr(self, query), ctypes.c_size_t()
        if ask(*subject, CL[of], 0, None, ctypes.byref(size)) or not size.value:
            return b""
        answer = ctypes.create_string_buffer(size.value)
        return b"" if ask(*subject, CL[of], size.value, answer, None) else answer.raw

    def number(self, query: str, *subject: int, of: str) -> int:
        return int.from_bytes(self.answer(query, *subject, of=of), "little")

    def text(self, query: str, *subject: int, of: str) -> str:
        return self.answer(query, *subject, of=of).split(b"\0")[0].decode(errors="surrogateescape")

    def listed(self, query: str, *subject: int) -> list[int]:
        """The 8-byte items of a function that ends in (room, items, count)."""
        ask, count = getattr(self, query), ctypes.c_uint32()
        if ask(*subject, 0, None, ctypes.byref(count)) or not count.value:
            return []
        items = (ctypes.c_uint64 * count.value)()
        check(ask(*subject, count.value, items, None))
        return list(items)
