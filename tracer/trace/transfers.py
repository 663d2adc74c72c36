"""The host memory that calls read and wrote, as NumPy arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import ENTERS, RETURNS, Annotation, Note, Step
from offtrace.tracer.trace.data import Data, chunks_of


@dataclass(frozen=True)
class Transfer:
    """Bytes that a call took from the program's memory ("input") or left there ("output")."""

    call: int  # for a non-blocking command, the call that enqueued it
    direction: Literal["input", "output"]
    address: int
    size: int
    _shape: tuple[int, ...] = field(repr=False)  # slices and rows, where there are several
    _data: Data = field(repr=False)

    def array(self, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        """A new array: flat, or for a rectangle or an image by slices, rows and elements."""
        element, row_bytes = np.dtype(dtype), self.size // (int(np.prod(self._shape)) or 1)
        if not element.itemsize or row_bytes % element.itemsize:
            raise OfftraceError(
                f"call {self.call} moved rows of {row_bytes} bytes, which are no whole number of "
                f"{element}; choose another dtype"
            )
        flat, start = np.empty(self.size, np.uint8), 0
        for chunk in chunks_of(self._data):
            flat[start : start + len(chunk)] = np.frombuffer(chunk, np.uint8)
            start += len(chunk)
        items = np.frombuffer(flat, element)
        return items.reshape(*self._shape, row_bytes // element.itemsize, *element.shape)


def transfers_in(steps: Iterable[Step]) -> Iterator[Transfer]:
    enqueued_by: dict[int, int] = {}
    for point, item in steps:
        if isinstance(item, Annotation):
            call, notes = item.next_call, item.notes
        elif item.entry_notes or item.return_notes:
            call = item.id
            notes = [*(item.entry_notes if point & ENTERS else ())]
            notes += item.return_notes if point & RETURNS else ()
        else:
            continue
        for note in notes:
            match note.get("note"):
                case "pending" | "held":
                    enqueued_by[note["command"]] = call
                case "input" if "command" in note:
                    yield _transfer(enqueued_by.get(note["command"], call), note)
                case "input" | "output":
                    yield _transfer(enqueued_by.pop(note.get("command", -1), call), note)
                case "done" | "contents":
                    enqueued_by.pop(note.get("command", -1), None)


def _transfer(call: int, note: Note) -> Transfer:
    width, rows, _, slices, _ = note["shape"]
    shape = (slices, rows) if slices != 1 else (rows,) if rows != 1 else ()
    return Transfer(call, note["note"], note["address"], width * rows * slices, shape, note["data"])
