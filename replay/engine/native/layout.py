"""The types of agent/blocks/plans.h and issuer.h, whose comments explain them."""

from ctypes import POINTER, Structure, c_char_p, c_int8, c_int64, c_uint8, c_uint16, c_uint64
from enum import IntEnum
from typing import Any

MOST_ARGUMENTS, MOST_OUTPUT_ITEMS, MOST_DATA = 10, 4096, 8 << 20
_MOST_OBJECTS, _MOST_SETTINGS = 1 << 13, 1 << 16

IS_MEMORY, IN_ORDER, PYTHON_RELEASES, PYTHON_TRANSFERS, FRESH, POISONED = (1 << n for n in range(6))
HAS_WRITER, OVERWRITTEN, COMPARED, HELD, ALIVE = (1 << n for n in range(6, 11))
TAKES_WORDS, TAKES_HANDLES, CONSTANT = 1, 2, 4


class Kind(IntEnum):
    NUMBER, ZERO, ONE, NONZERO, CAPACITY, HANDLE, HANDLES, NUMBERS, TEXT = range(9)
    BYTES, ARGUMENT, SUBSTITUTE, NEW_HANDLE, STATUS, DATA = range(9, 15)


class Effect(IntEnum):
    NO_EFFECT, ALLOCATE, INSTANTIATE, RETAIN, RELEASE, BIND = range(6)
    LAUNCH, WRITE, READ, MAP_MEMORY, UNMAP_MEMORY, AWAIT, WATCH, NOTIFIED = range(6, 14)


class Stop(IntEnum):
    DONE, NEEDS_OBJECT, NEEDS_DATA, DECLINED, FAILED, DIFFERS = range(6)


class Source(IntEnum):
    LITERAL, QUEUE, SUBJECT, SUBJECT_ADDRESS, SUBJECT_SIZE = range(5)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, type_) for type_, names in groups for name in names.split()]


class Plan(Structure):
    _fields_ = _fields(
        (c_uint64, "function effect substitute"),
        (c_char_p, "note field"),
        (c_uint64, "fields"),
        (c_char_p, "skipped_note"),
        (c_int8, "count"),
        (c_int8 * MOST_ARGUMENTS, "kinds"),
        (c_int8, "subject queue detail size length made"),
    )


class Row(Structure):
    _fields_ = _fields(
        (POINTER(Plan), "plan"),
        (c_int64, "call"),
        (c_uint64 * MOST_ARGUMENTS, "arguments"),
        (c_uint64, "made named result data"),
        (c_int64, "blob"),
    )


class Signature(Structure):
    _fields_ = _fields((c_char_p, "name parameters"), (c_uint64, "count number"))


class Setting(Structure):
    _fields_ = _fields((c_uint64, "object"), (POINTER(Row), "row"))


class Loan(Structure):
    """C's `Object`."""

    _fields_ = _fields(
        (c_uint64, "id handle flags place"),
        (c_int64, "references callbacks"),
        (POINTER(Row), "maker"),
        (POINTER(Signature), "signature"),
        (POINTER(Setting), "settings"),
        (c_uint64, "size poisoned_on"),
        (POINTER(Row), "writer"),
        (c_uint64, "writer_parameter"),
    )


class Template(Structure):
    _fields_ = _fields(
        (c_uint64, "function"),
        (c_uint64 * MOST_ARGUMENTS, "arguments"),
        (c_uint8 * MOST_ARGUMENTS, "sources"),
    )

    @classmethod
    def of(cls, function: int, *arguments: int) -> "Template":
        """An argument that is no `Source` is passed as it is."""
        literals = (0 if isinstance(each, Source) else each for each in arguments)
        sources = (each if isinstance(each, Source) else Source.LITERAL for each in arguments)
        return cls(function, (*literals,), (*sources,))


class Issuer(Structure):
    _fields_ = _fields(
        (c_uint64 * 6, "heartbeat"),
        (Template, "poison_bytes poison_words wait hold"),
        (c_uint64, "found compared may_transfer map row"),
        (c_int64, "status"),
        (c_uint64, "count settings_used"),
        (Loan * _MOST_OBJECTS, "objects"),
        (c_uint16 * (4 * _MOST_OBJECTS), "places"),
        (Setting * _MOST_SETTINGS, "settings"),
    )
