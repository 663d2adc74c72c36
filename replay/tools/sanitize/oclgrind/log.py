"""Reads Oclgrind's log."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

_OFFSET_BITS = 48  # an address is the number of its memory, and then an offset

Kind = Literal["read", "write", "read-only", "race", "divergence", "unaligned", "unset", "fatal"]

_KINDS: dict[str, Kind] = {
    "Invalid read of size": "read",
    "Invalid write of size": "write",
    "Invalid write to read-only": "read-only",
    "Read-write data race": "race",
    "Write-write data race": "race",
    "Work-group divergence": "divergence",
    "Invalid memory load": "unaligned",
    "Invalid memory store": "unaligned",
    "Unaligned address": "unaligned",
    "Uninitialized value written to global": "unset",
    "Controlflow depends on uninitialized": "unset",
    "Uninitialized address": "unset",
    "Instruction depends on an uninitialized": "unset",
    "OCLGRIND FATAL ERROR": "fatal",
}
_ADDRESS = re.compile(r"at (\w+) memory address 0x([0-9a-f]+)")
_STEP = re.compile(
    r"(?:(?:Global\((?P<item>[\d,]+)\) Local\(\S+\) )?Group\((?P<group>[\d,]+)\)\n)?"
    r"\t  (?P<instruction>.*)\n"
    r"\t(?:At line (?P<line>\d+)(?: \(column \d+\))? of (?P<file>.*):|Debugging information not)"
)
_WRITES = re.compile(r"store |call .*(vstore|write_image|llvm\.mem)")


class Step(NamedTuple):
    """What one work-item did."""

    item: str  # its global id, such as "3,0,0"; empty if it is a whole group's doing
    group: str
    instruction: str  # of LLVM
    file: str
    line: int  # 0 if it is not known

    @property
    def is_atomic(self) -> bool:
        return bool(re.search(r"@_Z\d+atom", self.instruction))

    @property
    def stores_constant(self) -> bool:
        return bool(re.match(r"store (volatile )?i\d+ -?\d+,", self.instruction))

    @property
    def writes(self) -> bool:
        return bool(_WRITES.search(self.instruction))


class Entry(NamedTuple):
    kind: Kind
    text: str
    space: str  # such as "global"; empty if there is no address
    memory: int  # the number of the nearest memory
    offset: int  # from its start
    steps: list[Step]


def entries_in(log: str) -> Iterator[Entry]:
    for text in re.split(r"\n\n(?=\S)", log.strip("\n")):
        kind = next((kind for start, kind in _KINDS.items() if text.startswith(start)), None)
        steps = [
            Step(item, group, instruction, file, int(line or 0))
            for item, group, instruction, line, file in _STEP.findall(text)
        ]
        # The last one may have been cut short.
        if kind == "fatal" or (kind and len(steps) > (kind == "race")):
            place = _ADDRESS.search(text)
            address = int(place[2], 16) if place else 0
            number = address + (1 << _OFFSET_BITS - 1) >> _OFFSET_BITS
            offset = address - (number << _OFFSET_BITS)
            yield Entry(kind, text, place[1] if place else "", number, offset, steps)
