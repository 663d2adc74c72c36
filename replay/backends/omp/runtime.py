"""Loads the libomptarget that a trace needs."""

import ctypes
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from offtrace.replay.engine import ffi
from offtrace.tracer.api.omp import OMP
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.reader import Trace

FUNCTIONS = {function.name: function for function in OMP.functions}

# Those that shape a kernel's run. Others could write files or load code.
REPLAYED_VARIABLES = (
    "OMP_NUM_THREADS", "OMP_NUM_TEAMS", "OMP_THREAD_LIMIT", "OMP_TEAMS_THREAD_LIMIT",
    "OMP_DYNAMIC", "OMP_SCHEDULE", "OMP_STACKSIZE", "OMP_MAX_ACTIVE_LEVELS", "OMP_WAIT_POLICY",
    "KMP_DEVICE_THREAD_LIMIT", "KMP_TEAMS_THREAD_LIMIT", "KMP_BLOCKTIME",
    "KMP_DETERMINISTIC_REDUCTION", "LIBOMP_NUM_HIDDEN_HELPER_THREADS", "LIBOMPTARGET_STACK_SIZE",
    "LIBOMPTARGET_HEAP_SIZE", "LIBOMPTARGET_SHARED_MEMORY_SIZE",
    "LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS",
)  # fmt: skip


class Runtime:
    def __init__(self, path: Path) -> None:
        os.environ["OMP_TARGET_OFFLOAD"] = "MANDATORY"
        # As in a program, libomp comes first. LLVM 16 needs it without being linked with it.
        beside = sorted(path.parent.glob("libomp.so*")) if path.is_absolute() else []
        ctypes.CDLL(str(beside[-1] if beside else "libomp.so.5"), ctypes.RTLD_GLOBAL)
        self._library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        self.name = path.name
        self._bound: dict[str, Callable[..., Any]] = {}

    def offers(self, name: str) -> bool:
        return ffi.address_in(self._library, name) is not None

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._bound:
            if (address := ffi.address_in(self._library, name)) is None:
                raise OfftraceError(f"this {self.name} lacks {name}; use the recorded runtime")
            self._bound[name] = ffi.bound(FUNCTIONS[name], address)
        return self._bound[name]

    def call(self, name: str, args: Mapping[str, Any]) -> Any:
        """Takes the function's parameters from `args`, which may hold more."""
        return self[name](*(args[param] for param in FUNCTIONS[name].params))

    @property
    def device_count(self) -> int:
        """Also the number that stands for the host."""
        return int(self["omp_get_num_devices"]())


def installed() -> list[Path]:
    """Those of Debian and Ubuntu, oldest first."""
    return sorted(Path("/usr/lib").glob("llvm-*/lib/libomptarget.so.*"))


def recorded_path(trace: Trace) -> Path:
    for fact in trace.facts("hooked"):
        if "__tgt_register_lib" in fact["functions"].split():
            return Path(fact["library"])
    raise OfftraceError(f"{trace.path} does not say which libomptarget it needs; record it again")


def needed_by(trace: Trace) -> Runtime:
    """Images and entries change from one version to the next, so only the recorded one will do."""
    recorded = recorded_path(trace)
    folders = [*map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))]
    folders += [recorded.parent, *(path.parent for path in installed())]
    places = (folder.absolute() / recorded.name for folder in folders)
    try:
        return Runtime(next(filter(os.path.exists, places), Path(recorded.name)))
    except OSError as error:
        version = re.search(r"\.so\.(\d+)", recorded.name)
        needed = recorded.name + (f" (LLVM {version[1]})" if version else "")
        others = ", ".join(path.name for path in installed() if path.name != recorded.name)
        raise OfftraceError(
            f"{trace.path} needs {needed}, which cannot be loaded here ({error})"
            f"{f'; this machine has {others}' if others else ''}. "
            "Install that version, or name its folder in LD_LIBRARY_PATH"
        ) from None


def adopt_environment(recorded: Mapping[str, str]) -> Iterator[str]:
    """Must run before the runtime loads. The user's own values win, and it says where."""
    for name in REPLAYED_VARIABLES:
        if name in recorded and os.environ.setdefault(name, recorded[name]) != recorded[name]:
            yield f"{name} is {os.environ[name]} here, and was {recorded[name]} in the recording"


def remove_image_copies() -> None:
    """The host plugin loads each image from a temporary file, which it leaves behind."""
    maps = Path("/proc/self/maps").read_bytes()
    for path in set(re.findall(rb" (/tmp/tmpfile_\w{6})$", maps, re.MULTILINE)):
        os.unlink(path)
