"""Holds the sources of writes until the device has read them."""

from collections import deque

import numpy as np

from offtrace.replay.backends.opencl.lowering.gates import Gates
from offtrace.replay.backends.opencl.objects import LivePlace, OwnEvent
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.region import Region
from offtrace.tracer.api.notes import HostBytes

_PAGE = 4096
_MOST_WRITES, _MOST_BYTES = 256, 128 << 20


class Staging:
    def __init__(self, s: State) -> None:
        self._s, self._bytes = s, 0
        self.writes: deque[tuple[LivePlace, OwnEvent, Gates]] = deque()

    def copy(self, note: HostBytes) -> LivePlace:
        """The bytes in new memory, laid out and aligned as they were."""
        self.make_room()
        recorded = Region.of(note)
        owner = np.zeros(recorded.padded_extent + _PAGE, np.uint8)
        start = owner.ctypes.data
        live = recorded.at(start + (recorded.address - start) % _PAGE)
        self._s.host.write(live, note["data"])
        return LivePlace(live, owner)

    def keep(self, source: LivePlace, event: OwnEvent) -> None:
        self.writes.append((source, event, self._s.user_events.current))
        self._bytes += source.region.size

    def make_room(self) -> None:
        """Call it before taking host memory, so that a large buffer is not there twice."""
        for _ in range(len(self.writes)):
            if len(self.writes) <= _MOST_WRITES and self._bytes <= _MOST_BYTES:
                break
            source, event, gates = oldest = self.writes.popleft()
            if self._s.user_events.hold(gates):
                self.writes.append(oldest)
            else:
                event.wait()
                self._bytes -= source.region.size
