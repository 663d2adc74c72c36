"""Turns recorded arguments into live ones, by their types in the table."""

import ctypes
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from offtrace.replay.backends.opencl.driver import FUNCTIONS, encoded, pointers, words
from offtrace.replay.backends.opencl.objects import Objects
from offtrace.replay.engine.addresses import AddressMap, words_in
from offtrace.replay.engine.ffi import address_in, c_type
from offtrace.replay.engine.host_memory import HostMemory, reserve
from offtrace.replay.engine.region import Region
from offtrace.tracer.api.vocabulary import Type

Encoder = Callable[[Any], Any]

_LARGEST_OUTPUT = 1 << 26
_LARGEST_ITEM = 8
_LARGEST_PATTERN = 128
_SMALL = 1 << 12


class ArgumentEncoder:
    def __init__(self, objects: Objects, host: HostMemory) -> None:
        self._objects, self._host = objects, host
        self._unreadable = reserve(1 << 20, 0)
        # The program's callbacks are gone, and the calls that they made are in the trace.
        self._do_nothing = address_in(ctypes.CDLL(None), "getpid")
        self._plan = cache(self._make_plan)

    def live(self, function: str, args: Mapping[str, Any], given: Mapping[str, Any]) -> list[Any]:
        """The `given` ones are live already."""
        return [
            given[name] if name in given else encode(args) if encode else args[name]
            for name, encode in self._plan(function)
        ]

    def _make_plan(self, function: str) -> list[tuple[str, Encoder | None]]:
        plan: list[tuple[str, Encoder | None]] = []
        capacity = None  # in OpenCL, the nearest number before an output
        for name, type_ in FUNCTIONS[function].params.items():
            capacity = name if type_.kind == "number" else capacity
            if type_.out:
                plan.append((name, _output(name, None if type_.kind == "pointer" else capacity)))
            elif type_.kind in ("number", "enum", "flags") or name == "user_data":
                plan.append((name, None))
            else:
                plan.append((name, self._input(name, type_)))
        return plan

    def _input(self, name: str, type_: Type) -> Encoder:
        if type_.kind == "handle":
            objects = self._objects
            return lambda args: objects[args[name]].handle
        if type_.kind == "choice":
            cases = {key: self._encoder(case) for key, case in type_.cases.items()}
            default = self._encoder(type_.element)
            return lambda args: cases.get(args[type_.by], default)(args[name])
        encode = self._encoder(type_)
        return lambda args: encode(args[name])

    def _encoder(self, type_: Type) -> Encoder:
        match type_.kind:
            case "handle":
                return lambda object_id: self._objects[object_id].handle
            case "address":
                return lambda address: address and self._host.locate(Region(address, 1)).address
            case "callback":
                return lambda address: address and self._do_nothing
            case "string":
                return self._pointer_to(encoded)
            case "bytes":
                return self._pointer_to(self._bytes)
            case "argument":
                return self._pointer_to(self._argument)
            case "properties":
                return self._pointer_to(lambda pairs: words([*pairs, 0, 0]))
            case "struct":
                fields = [self._encoder(field) for field in type_.fields.values()]
                return lambda values: c_type(type_)(
                    *(encode(value) for encode, value in zip(fields, values, strict=True))
                )
            case "pointer":
                pointee = self._encoder(type_.element)
                return self._pointer_to(lambda value: ctypes.pointer(pointee(value)))
            case "array" if type_.element.kind == "number":
                return self._pointer_to(words)
            case "array":
                each = self._encoder(type_.element)
                return self._pointer_to(lambda items: pointers([each(item) for item in items]))
        return lambda value: value

    def with_live_pointers(self, data: bytes) -> bytes:
        return live_argument(self._host.pointers, data)

    def _bytes(self, data: Any) -> bytes:
        """A fill's pattern may hold pointers into shared virtual memory."""
        is_pattern = self._host.pointers and len(data) <= _LARGEST_PATTERN
        if not is_pattern:
            return bytes(data)
        pattern = np.frombuffer(data, np.uint8)
        return self._host.pointers.translated(pattern, self._host.pointed_to).tobytes()

    def _argument(self, value: Any) -> bytes:
        return words([self._objects[value[0]].handle]) if type(value) is list else bytes(value)

    def _pointer_to(self, encode: Encoder) -> Encoder:
        return lambda value: (
            None if value is None else self._unreadable if value is False else encode(value)
        )


def live_argument(pointers: AddressMap, data: bytes) -> bytes:
    """A small integer in a struct, with half of an old pointer as its padding, is left alone."""
    recorded = np.frombuffer(data, np.uint8)
    if (live := pointers.translated(recorded)) is recorded:
        return data
    for at, word in enumerate(words_in(recorded).tolist()):
        span = pointers.find(word) if (word + _SMALL) % (1 << 32) < 2 * _SMALL else None
        if span and span.recorded != word:
            words_in(live)[at] = word
    return live.tobytes()


def _output(name: str, capacity: str | None) -> Encoder:
    def room(args: Mapping[str, Any]) -> Any:
        if args[name] is None:
            return None
        items = min(args[capacity], _LARGEST_OUTPUT) if capacity else 0
        return bytes(_LARGEST_ITEM * (items + 2))  # a fresh object, which nobody reads

    return room
