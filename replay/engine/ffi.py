"""Calls a library's functions by their entries in an API's table."""

import ctypes
from collections.abc import Callable
from typing import Any

from offtrace.tracer.api.vocabulary import Function, Type

_STRUCTS: dict[str, Any] = {}


def c_type(type_: Type) -> Any:
    """Every pointer is a void pointer, which takes numbers, None, bytes and arrays alike."""
    match type_.kind:
        case "void":
            return None
        case "number" | "enum" | "flags":
            return getattr(ctypes, f"c_{'' if type_.signed else 'u'}int{8 * type_.size}")
        case "float":
            return ctypes.c_float if type_.size == 4 else ctypes.c_double
        case "struct":
            if type_.names not in _STRUCTS:
                fields = [(name, c_type(field)) for name, field in type_.fields.items()]
                _STRUCTS[type_.names] = type(type_.names, (ctypes.Structure,), {"_fields_": fields})
            return _STRUCTS[type_.names]
    return ctypes.c_void_p


def bound(function: Function, address: int) -> Callable[..., Any]:
    prototype = ctypes.CFUNCTYPE(c_type(function.result), *map(c_type, function.params.values()))
    return prototype(address)


def address_in(library: ctypes.CDLL, name: str) -> int | None:
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value
