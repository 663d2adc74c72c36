"""Finds what a launch changed. A pool is too large to read back for each launch."""

from collections.abc import Iterator, Sequence

from offtrace.replay.backends.cuda.comparer import WORD, comparer_of, room_for
from offtrace.replay.backends.cuda.driver import Driver
from offtrace.replay.backends.cuda.memory import Memory
from offtrace.replay.backends.cuda.operands import Operand
from offtrace.replay.engine.launch import PIECE_BYTES
from offtrace.replay.engine.region import Bytes, Region


class Watch:
    """Make it before the launch. Small operands are simply read."""

    def __init__(self, driver: Driver, memory: Memory, operands: Sequence[Operand]) -> None:
        self._memory, self._operands, self._comparer = memory, operands, comparer_of(driver)
        large = [
            each
            for each in operands
            if each.size > PIECE_BYTES and not (each.key | each.size) % WORD
            if self._comparer.kernel and not memory.globals.find(each.key)
        ]
        room = self._comparer.room(sum(room_for(each.size) for each in large))
        self._copies: dict[int, int] = {}
        for each in large if room else ():
            driver.cuMemcpy(room, each.key, each.size)
            self._copies[each.key], room = room, room + room_for(each.size)
        self._read = {each.key: each.read() for each in operands if each.key not in self._copies}

    def changes(self) -> Iterator[tuple[Operand, Bytes, Bytes]]:
        for each in self._operands:
            if not (copy := self._copies.get(each.key)):
                yield each, self._read[each.key], each.read()
                continue
            for number in self._comparer.changed_pieces(each.key, copy, each.size):
                start = number * PIECE_BYTES
                size = min(PIECE_BYTES, each.size - start)
                old, new = (self._memory.read(Region(at + start, size)) for at in (copy, each.key))
                yield each, old, new

    def inputs(self) -> dict[int, Bytes]:
        sizes = {each.key: each.size for each in self._operands}
        copied = {k: self._memory.read(Region(at, sizes[k])) for k, at in self._copies.items()}
        return self._read | copied
