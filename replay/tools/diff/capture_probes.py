"""Probes that tell the parent what launches and read-backs held."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.launch import Launch, Operand, title_of
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.outputs import Key, key_of
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Probe, Run, UnreplayableError

_WORD = 8


@dataclass
class Held:
    """One operand of a launch."""

    key: int
    argument: str
    title: str
    dtype: str | None
    before: Bytes | None
    after: Bytes | None = None  # None unless the launch may write it


class Launched(NamedTuple):
    key: int  # its call
    operands: list[Held]
    obstacle: str = ""  # why there are none


class CameBack(NamedTuple):
    key: Key
    title: str
    dtype: str | None
    found: Bytes  # with the recording's bytes where a difference would mean nothing
    recorded: Bytes | None  # None if it matches
    depends_on: int  # a bit for each launch that fed it, and that nothing has cleared


class FeedFollower(Probe):
    """Follows which launches feed which memory. A read-back that matches clears its provenance."""

    most_reports = 100  # of read-backs that differ

    def __init__(self) -> None:
        self._launched: dict[tuple[int, int], Operand] = {}

    def before(self, run: Run, launch: Launch) -> None:
        operands, depends_on = launch.operands(), 1 << (launch.call.launch or 0)
        for operand in operands:
            depends_on |= operand.provenance.launches
        for operand in operands:
            if operand.writable and operand.declared_access != "read":
                operand.provenance.launches = depends_on
        self._launched = {(launch.call.id, operand.key): operand for operand in operands}

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        source, tolerance = read_back.source, run.options.tolerance
        title, provenance, depends_on, extent = (
            source.name,
            source.provenance,
            source.depends_on,
            source.extent,
        )
        if operand := self._launched.get((read_back.call, read_back.address)):
            title, provenance, extent = title_of(operand), operand.provenance, operand.size
            depends_on = provenance.launches
        matches, pieces = True, []
        for _, expected, found in read_back.chunks():
            pieces.append(found)
            if matches and not np.array_equal(expected, found):
                matches = not read_back.departs(expected, found, tolerance)
        if matches and len(read_back.found) == extent and provenance.launches == depends_on:
            provenance.launches = 0
        if pieces and self._tells(matches):
            found = np.concatenate(pieces)
            recorded = None if matches else as_bytes(read_back.expected)
            run.send(
                CameBack(key_of(read_back), title, source.dtype(), found, recorded, depends_on)
            )

    def _tells(self, matches: bool) -> bool:
        self.most_reports -= not matches
        return not matches and self.most_reports >= 0


class Witness(FeedFollower):
    """Tells of all read-backs, and of what each launch found and left."""

    def _tells(self, matches: bool) -> bool:
        return True

    def before(self, run: Run, launch: Launch) -> None:
        super().before(run, launch)
        self._held: list[Held] | None = None
        try:
            launch.wait()
        except UnreplayableError as error:
            run.send(Launched(launch.call.id, [], str(error)))
            return
        self._held = [
            Held(each.key, each.argument, title_of(each), each.dtype(), _contents(run, each))
            for each in launch.operands()
        ]

    def after(self, run: Run, launch: Launch) -> None:
        if self._held is not None:
            launch.wait()
            for held, operand in zip(self._held, launch.operands(), strict=True):
                held.after = _contents(run, operand) if operand.writable else None
            run.send(Launched(launch.call.id, self._held))


def _contents(run: Run, operand: Operand) -> Bytes:
    """Without the addresses of this replay, which no other shares."""
    data = operand.read()
    for offset in operand.attached:
        data[offset : offset + _WORD] = 0
    back = AddressMap(Span(live, size, old) for old, size, live in run.host.pointers.spans)
    return back.translated(data)
