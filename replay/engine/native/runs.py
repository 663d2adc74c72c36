"""Gives a process's steps, and has C issue the runs of plain calls between them."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice

import numpy as np

from offtrace.replay.engine import heartbeat as words
from offtrace.replay.engine.native.blocks import ROW_BYTES, SHORTEST_RUN, DividedBlock, Plans
from offtrace.replay.engine.native.layout import MOST_DATA, Issuer, Loan, Row, Stop
from offtrace.tracer.trace import native
from offtrace.tracer.trace.call import Call, Step
from offtrace.tracer.trace.decoder import CallColumns, Skip
from offtrace.tracer.trace.reader import Trace

_COUNTED = (
    *(words.CURRENT_CALL, words.CALLS, words.LAUNCHES),
    *(words.CHECKS, words.BYTES_CHECKED, words.RESULTS),
)


class NativeRuns(ABC):
    """A backend has the plans, lends its objects to C, and takes them back."""

    def __init__(self, trace: Trace, heartbeat: memoryview, plans: Plans) -> None:
        self._trace, self._heartbeat, self._plans = trace, heartbeat, plans

    @abstractmethod
    def set_up(self, issuer: Issuer) -> None:
        """Fills in its templates."""

    @abstractmethod
    def may_transfer(self) -> bool:
        """Whether nothing else follows host memory now, so that a transfer can use its own."""

    @abstractmethod
    def lend(self, loan: Loan) -> None:
        """It has only its id. If it is left so, the calls that use it go to Python."""

    @abstractmethod
    def take_back(self, loans: Sequence[Loan], calls: CallColumns) -> None:
        """Those that were lent, and those that C has made and that still exist."""

    @abstractmethod
    def take_mapping(self, row: Row, live: int) -> None:
        """C has left this row's map open, at that address."""

    @abstractmethod
    def failed(self, call: Call, status: int) -> None: ...

    @abstractmethod
    def differed(self, call: Call, found: int) -> None:
        """Checks a read or a map, whose bytes are at this address."""

    @cached_property
    def _issuer(self) -> Issuer:
        start, self._found = np.asarray(self._heartbeat).ctypes.data, np.empty(MOST_DATA, np.uint8)
        issuer = Issuer((*(start + 8 * word for word in _COUNTED),), found=self._found.ctypes.data)
        self.set_up(issuer)
        return issuer

    def steps(self, process: int, idle: Skip | None) -> Iterator[Step]:
        """Those that are left for Python. Each comes once the runs before it are issued."""
        waiting: dict[int, Call] = {}
        for block in self._blocks(process, idle):
            steps = self._trace.decoder.block_steps(block.number, block.for_python, waiting)
            for steps_before, start, end in block.runs:
                yield from islice(steps, steps_before)
                yield from self._run(block, start, end)
            yield from steps

    def _blocks(self, process: int, idle: Skip | None) -> Iterator[DividedBlock]:
        """A thread divides the next one while C issues the one in hand."""
        divide = partial(DividedBlock, self._trace, process=process, plans=self._plans, idle=idle)
        block = divide(0)
        with ThreadPoolExecutor(1) as thread:
            for number in range(1, len(self._trace.index.blocks)):
                coming = thread.submit(divide, number)
                yield block
                block = coming.result()
        yield block

    def _run(self, block: DividedBlock, at: int, end: int) -> Iterator[Step]:
        issuer = self._issuer
        while at < end:
            stop, at = self._issue(block, at, end)
            count = native.collect(ctypes.addressof(issuer))
            self.take_back(issuer.objects[:count], block.calls)
            if issuer.map:
                self.take_mapping(Row.from_address(issuer.map), issuer.compared)
                issuer.map = 0
            if stop == Stop.DECLINED:  # so may the next rows be
                start, at = at, min(at + SHORTEST_RUN, end)
                yield from block.steps(start, at)
            elif stop != Stop.DONE:
                _, call = next(block.steps(at, at := at + 1))
                assert isinstance(call, Call)
                if stop == Stop.FAILED:
                    self.failed(call, issuer.status)
                else:
                    self.differed(call, issuer.compared)

    def _issue(self, block: DividedBlock, start: int, end: int) -> tuple[int, int]:
        """Gives why it stopped, and at which row."""
        issuer = self._issuer
        issuer.row, issuer.may_transfer = block.address + ROW_BYTES * start, self.may_transfer()
        while True:
            stop = native.issue(ctypes.addressof(issuer), block.address + ROW_BYTES * end)
            if stop == Stop.NEEDS_OBJECT:
                self.lend(issuer.objects[issuer.count - 1])
                continue
            at = (issuer.row - block.address) // ROW_BYTES
            if stop != Stop.NEEDS_DATA:
                return stop, at
            block.load_data(at)
