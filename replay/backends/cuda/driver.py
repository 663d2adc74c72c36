"""libcuda, called by the rows of its table."""

import ctypes
from collections.abc import Callable
from typing import Any

from offtrace.replay.backends.shared.devices import Device
from offtrace.replay.engine import ffi
from offtrace.replay.engine.run import DeviceError
from offtrace.tracer.api.cuda import CUDA
from offtrace.tracer.api.cuda.constants import CONSTANTS

LIBRARY = "libcuda.so.1"
STATUS = CONSTANTS["CUresult"]
FUNCTIONS = {function.name: function for function in CUDA.functions}
_STATUS_NAMES = {number: name for name, number in STATUS.items()}
_MAJOR, _MINOR = 75, 76


def status_name(status: int) -> str:
    return _STATUS_NAMES.get(status, f"error {status}")


class DriverError(DeviceError):
    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} returned {status_name(status)}")
        self.function, self.status = function, status


class Driver:
    """Each attribute is a function of the driver's, which raises DriverError if it fails."""

    def __init__(self) -> None:
        """Raises OSError if there is no driver."""
        self._library = ctypes.CDLL(LIBRARY)
        self.cuInit(0)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if not (address := ffi.address_in(self._library, name)):
            raise DriverError(name, STATUS["CUDA_ERROR_NOT_SUPPORTED"])
        function = ffi.bound(FUNCTIONS[name], address)

        def checked(*arguments: Any) -> None:
            if status := function(*arguments):
                raise DriverError(name, status)

        setattr(self, name, checked)
        return checked

    def ask(self, function: str, *arguments: Any) -> int:
        """For a function whose first parameter receives a handle or a number."""
        answer = ctypes.c_uint64()
        getattr(self, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def devices(self) -> list[Device]:
        return [self._device(number) for number in range(self.ask("cuDeviceGetCount"))]

    def _device(self, number: int) -> Device:
        name = ctypes.create_string_buffer(256)
        self.cuDeviceGetName(name, len(name), number)
        major, minor = (self.ask("cuDeviceGetAttribute", each, number) for each in (_MAJOR, _MINOR))
        release = self.ask("cuDriverGetVersion")
        driver = f"{release // 1000}.{release % 1000 // 10}"
        title = name.value.decode(errors="replace")
        return Device(number, "cuda", title, "CUDA", "GPU", f"sm_{major}{minor}", driver)


def found() -> list[Device]:
    try:
        return Driver().devices()
    except (OSError, DriverError):  # no driver, or a driver with no GPU
        return []
