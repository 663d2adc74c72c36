"""Makes the symbols of C++ kernels readable."""

import contextlib
import re
from functools import cache

_LONGEST_NAME = 72
# PyTorch's. The first say nothing of the operation, and the others tell its forms apart.
_WRAPPERS = ("gpu_kernel_impl", "func_wrapper", "TensorList", "LoadWith", "StoreWith", "Trivial")
_HALF_TYPES = ("BFloat16", "Half")
_INNERMOST_PARENTHESES = re.compile(r"\([^()]*\)")
_LAMBDA = re.compile(r"::(operator|'lambda\d*'|\{lambda#\d+\})( const)?")
_QUALIFIED_NAME = re.compile(r"\b[A-Za-z_]\w*(?:::+\w+)*")
_UNTELLING = re.compile(
    r"(?!.*::(multiplies|divides|plus|minus)$)(std|c10|cuda::std)::.*|void|const|bool|true|false|(un)?signed|char|short|int|long|float|double"
)


@cache
def demangled(symbol: str) -> str:
    """A name that is not mangled stays as it is."""
    if symbol.startswith("_Z"):
        import pycxxfilt

        with contextlib.suppress(ValueError):
            # SYCL names a kernel by the symbol of its type's name.
            return (pycxxfilt.demangle(symbol) or symbol).removeprefix("typeinfo name for ")
    return symbol


def _words_of(kernel: str) -> list[str]:
    """The function's own name, then those in its template arguments, without namespaces."""
    count = 1
    while count:
        kernel, count = _INNERMOST_PARENTHESES.subn("", kernel)
    names = _QUALIFIED_NAME.findall(_LAMBDA.sub("", kernel))
    words = (name.rpartition(":")[2] for name in names if not _UNTELLING.fullmatch(name))
    return list(dict.fromkeys(words))


def _is_function(kernel: str) -> bool:
    return kernel.endswith((")", ">"))


@cache
def bare_name(kernel: str) -> str:
    """`blur` for `void pictures::blur<3>(float*)`."""
    return next(iter(_words_of(kernel)), kernel) if _is_function(kernel) else kernel


@cache
def short_name(kernel: str | None) -> str:
    """For messages and tables. PyTorch's kernels have names of a thousand characters."""
    if not kernel or len(kernel) <= _LONGEST_NAME or not _is_function(kernel):
        return kernel or ""
    name, *arguments = _words_of(kernel) or [kernel]
    if "<" not in kernel.replace("(anonymous namespace)", "").partition("(")[0] and not arguments:
        return f"{name}(…)"
    arguments = [each for each in arguments if not each.startswith(_WRAPPERS)] or arguments
    while len(arguments) > 1 and len(", ".join([name, *arguments])) > _LONGEST_NAME:
        del arguments[-2]  # the innermost is the operation, and the others wrap it
    arguments += [each for each in _HALF_TYPES if f"c10::{each}" in kernel][:1]
    return f"{name}<{', '.join([*arguments, '…'])}>"
