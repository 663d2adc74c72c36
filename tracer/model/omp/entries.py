"""The offload entries that tie an image's kernels and globals to host addresses."""

from typing import NamedTuple

from offtrace.tracer.api.omp.constants import EntryFlag
from offtrace.tracer.api.omp.notes import IMAGES
from offtrace.tracer.trace.call import Call


class Entry(NamedTuple):
    address: int
    name: str
    size: int
    flags: int
    data: int
    kind: int
    auxiliary: int

    @property
    def is_global(self) -> bool:
        """Otherwise it is a kernel, an indirect function or a `requires` directive."""
        return bool(self.size) and not self.flags & (EntryFlag.INDIRECT | EntryFlag.REQUIRES)


def entries_of(call: Call) -> list[Entry]:
    rows = (row for note in call.notes(IMAGES) for row in note["entries"])
    return [Entry(address, name or "", *rest) for address, name, *rest in rows]
