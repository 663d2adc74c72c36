"""Makes the symbols of C++ kernels readable."""

import contextlib
from functools import cache


@cache
def demangled(symbol: str) -> str:
    """A name that is not mangled stays as it is."""
    if symbol.startswith("_Z"):
        import pycxxfilt

        with contextlib.suppress(ValueError):
            # SYCL names a kernel by the symbol of its type's name.
            return (pycxxfilt.demangle(symbol) or symbol).removeprefix("typeinfo name for ")
    return symbol
