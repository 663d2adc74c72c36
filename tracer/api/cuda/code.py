"""Modules and libraries, and the kernels and globals in them."""

from offtrace.tracer.api.cuda.types import (
    DEVICE_POINTER,
    KERNEL,
    MODULE,
    UNLESS_AT_EXIT,
    function,
    tracked,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    SIZE,
    STRING,
    U32,
    Function,
    found,
    new,
    out,
    released,
)

_MODULE = {"module": out(new(MODULE))}
_LIBRARY = {"library": out(new(MODULE))}
_LIBRARY_OPTIONS = {
    "jitOptions": ADDRESS, "jitOptionsValues": ADDRESS, "numJitOptions": U32,
    "libraryOptions": ADDRESS, "libraryOptionValues": ADDRESS, "numLibraryOptions": U32,
}  # fmt: skip


def _global(name: str, module: str) -> Function:
    params = {"dptr": out(DEVICE_POINTER, spare="true"), "bytes": out(SIZE, spare="true")}
    rule = f"cuda_any_module({module}, {int(module == 'library')});"
    rule += f"if (dptr && bytes) cuda_found_global(t, {module}, name, *dptr, *bytes);"
    spare = "uint64_t size; bytes = bytes ?: &size;"
    return tracked(name, params | {module: MODULE, "name": STRING}, rule, idle_before=spare)


def _unload(name: str, module: str) -> Function:
    rule = f"cuda_unload(t, {module});"
    return function(
        name, {module: released(MODULE)}, before=rule, idle_before=rule, failure=UNLESS_AT_EXIT
    )


FUNCTIONS = (
    tracked(
        "cuModuleLoad", _MODULE | {"fname": STRING}, "cuda_loaded_file(t, *module, fname, false);"
    ),
    tracked(
        "cuModuleLoadData", _MODULE | {"image": ADDRESS}, "cuda_loaded(t, *module, image, false);"
    ),
    tracked(
        "cuModuleLoadDataEx",
        _MODULE
        | {"image": ADDRESS, "numOptions": U32, "options": ADDRESS, "optionValues": ADDRESS},
        "cuda_loaded(t, *module, image, false);",
    ),
    tracked(
        "cuModuleLoadFatBinary",
        _MODULE | {"fatCubin": ADDRESS},
        "cuda_loaded(t, *module, fatCubin, false);",
    ),
    tracked(
        "cuLibraryLoadData",
        _LIBRARY | {"code": ADDRESS} | _LIBRARY_OPTIONS,
        "cuda_loaded(t, *library, code, true);",
    ),
    tracked(
        "cuLibraryLoadFromFile",
        _LIBRARY | {"fileName": STRING} | _LIBRARY_OPTIONS,
        "cuda_loaded_file(t, *library, fileName, true);",
    ),
    _unload("cuModuleUnload", "hmod"),
    _unload("cuLibraryUnload", "library"),
    tracked(
        "cuLibraryGetModule",
        {"pMod": out(found(MODULE)), "library": MODULE},
        "cuda_same_module(*pMod, library);",
    ),
    tracked(
        "cuModuleGetFunction",
        {"hfunc": out(found(KERNEL)), "hmod": MODULE, "name": STRING},
        "cuda_found_kernel(*hfunc, hmod, name, false);",
    ),
    tracked(
        "cuLibraryGetKernel",
        {"pKernel": out(found(KERNEL)), "library": MODULE, "name": STRING},
        "cuda_found_kernel(*pKernel, library, name, true);",
    ),
    tracked(
        "cuKernelGetFunction",
        {"pFunc": out(found(KERNEL)), "kernel": KERNEL},
        "cuda_same_kernel(*pFunc, kernel);",
    ),
    _global("cuModuleGetGlobal_v2", "hmod"),
    _global("cuLibraryGetGlobal", "library"),
    _global("cuLibraryGetManaged", "library"),
)
