"""Loads the libomptarget that a trace needs."""

import ctypes
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from offtrace.replay.engine import ffi
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp import OMP
from offtrace.tracer.api.omp.constants import MEMBER_SHIFT, MapType
from offtrace.tracer.api.omp.versions import (
    INTEL,
    INTELS_OWN,
    KNOWN,
    LLVM,
    SUCCESSORS,
    Version,
    llvm_of,
)
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

FUNCTIONS = {function.name: function for function in OMP.functions}
_LOOK_UP = MapType.RETURN_PARAM | 1 << MEMBER_SHIFT  # a member changes no reference count
_REBUILD = "Build the program with one of those, and record it again"


class Runtime:
    def __init__(self, path: Path, version: Version) -> None:
        os.environ["OMP_TARGET_OFFLOAD"] = "MANDATORY"
        # As in a program, libomp comes first. LLVM 16 to 18 need it without being linked with it.
        beside = sorted(path.parent.glob(f"{version.libomp}*")) if path.is_absolute() else []
        elsewhere = version.libomp + ".5" * (version != INTEL)
        ctypes.CDLL(str(beside[-1] if beside else elsewhere), ctypes.RTLD_GLOBAL)
        self._library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        self.name, self.version = path.name, version
        self._bound: dict[str, Callable[..., Any]] = {}

    def _address_of(self, name: str) -> int | None:
        return ffi.address_in(self._library, SUCCESSORS.get(name, (name,))[0])

    def offers(self, name: str) -> bool:
        return self._address_of(name) is not None

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._bound:
            if (address := self._address_of(name)) is None:
                raise OfftraceError(f"this {self.name} lacks {name}; use the recorded runtime")
            self._bound[name] = ffi.bound(FUNCTIONS[name], address)
        return self._bound[name]

    def call(self, name: str, args: Mapping[str, Any]) -> Any:
        """Takes the function's parameters from `args`, which may hold more."""
        return self[name](*map(args.__getitem__, FUNCTIONS[name].params))

    def look_up(self, device: int, on_host: int) -> int:
        """The device address that a kernel gets for a host pointer; the same if it is not mapped.

        This asks as use_device_ptr does, since LLVM 16 has no omp_get_mapped_ptr.
        """
        base, begin = ctypes.c_uint64(on_host), ctypes.c_uint64(on_host)
        item = map(ctypes.byref, (base, begin, ctypes.c_int64(), ctypes.c_uint64(_LOOK_UP)))
        self["__tgt_target_data_begin"](device, 1, *item)
        return base.value or on_host

    @property
    def device_count(self) -> int:
        """Also the number that stands for the host."""
        return int(self["omp_get_num_devices"]())


def installed() -> list[Path]:
    """Those of Debian and Ubuntu, oldest first."""
    return sorted(Path("/usr/lib").glob("llvm-*/lib/libomptarget.so.*"))


def newest() -> Runtime | None:
    known = ((path, LLVM.get(llvm_of(path.name) or 0)) for path in reversed(installed()))
    return next((Runtime(path, version) for path, version in known if version), None)


def recorded(trace: Trace) -> tuple[Path, Version]:
    """Refuses an unknown runtime, whose replay could crash, spin or give wrong results."""
    for fact in trace.facts(notes.HOOKED):
        if "__tgt_register_lib" in (functions := fact["functions"].split()):
            path = Path(fact["library"])
            if INTELS_OWN in functions:
                return path, INTEL
            if not llvm_of(path.name):  # it may be a link to the real one
                used = (each for each in trace.facts(notes.DEVICE) if each["api"] == "omp")
                path = next((path.parent / Path(each["driver"]).name for each in used), path)
            if not (version := LLVM.get(llvm_of(path.name) or 0)):
                raise _unusable(trace, path, f"is unknown to offtrace ({KNOWN})", _REBUILD)
            return path, version
    raise OfftraceError(f"{trace.path} does not say which libomptarget it needs; record it again")


def needed_by(trace: Trace) -> Runtime:
    """Images and entries change from one version to the next, so only the recorded one will do."""
    path, version = recorded(trace)
    folders = [*map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))]
    folders += [path.parent, *(each.parent for each in installed())]
    places = (folder.absolute() / path.name for folder in folders)
    if version == INTEL:  # LLVM's folders have a link of that name
        places = (each for each in places if not llvm_of(each.resolve().name))
    try:
        runtime = Runtime(next(filter(os.path.exists, places), Path(path.name)), version)
        if runtime.offers(INTELS_OWN) != (version == INTEL):
            raise OSError(f"the one that was found is not {version.title}'s")
    except OSError as error:
        remedy = "Install that version, or name its folder in LD_LIBRARY_PATH"
        raise _unusable(trace, path, f"cannot be loaded here ({error})", remedy) from None
    return runtime


def _unusable(trace: Trace, path: Path, why: str, remedy: str) -> OfftraceError:
    needed = path.name + (f" (LLVM {llvm})" if (llvm := llvm_of(path.name)) else "")
    others = ", ".join(each.name for each in installed() if each.name != path.name)
    here = f"; this machine has {others}" if others else ""
    return OfftraceError(f"{trace.path} needs {needed}, which {why}{here}. {remedy}")


def unknown_layout(call: Call, what: str) -> OfftraceError:
    return OfftraceError(
        f"call {call.id} passes {what} of a layout that is unknown to offtrace ({KNOWN}). "
        + _REBUILD
    )


def remove_image_copies() -> None:
    """The host plugin loads each image from a temporary file, which it leaves behind."""
    maps = Path("/proc/self/maps").read_bytes()
    for path in set(re.findall(rb" (/tmp/tmpfile_\w{6})$", maps, re.MULTILINE)):
        os.unlink(path)
