"""What the handlers of one replay share."""

import ctypes
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from offtrace.replay.backends.opencl.arguments import Arguments
from offtrace.replay.backends.opencl.devices import DeviceChoice, open_driver
from offtrace.replay.backends.opencl.driver import FUNCTIONS, Driver, RefusedError
from offtrace.replay.backends.opencl.objects import Event, Gates, Memory, Objects, Queue
from offtrace.replay.engine.process_state import restore_stacks
from offtrace.replay.engine.read_backs import Source
from offtrace.replay.engine.region import Region, RegionSet
from offtrace.replay.engine.run import Run
from offtrace.tracer.api import notes
from offtrace.tracer.trace.call import Call

_MOST_NOTIFIED = 1024


@dataclass(slots=True, eq=False)
class OwnEvent:
    """A reference of the replay's own, which goes when this does."""

    cl: Driver
    handle: int
    gates: Gates

    def __del__(self) -> None:
        self.cl.clReleaseEvent(self.handle)


class Pending(NamedTuple):
    """A command whose completion the trace will tell of."""

    event: OwnEvent
    call: int
    region: Region | None = None  # live; what the command fills
    source: Source | None = None
    keeps: object = None  # whatever owns the region


class State:
    def __init__(self, run: Run) -> None:
        self.run, self.findings, self.host = run, run.findings, run.host
        restore_stacks(run.trace)
        self.cl = open_driver()
        self.devices = DeviceChoice(self.cl, run)
        # Oclgrind computes in its caller's floating-point mode. Real drivers set their own.
        inherits = self.devices.same_platform and self.devices.used[0].about.platform == "Oclgrind"
        for fact in run.trace.facts(notes.PROCESS) if inherits else ():
            self.cl.float_mode = fact["float_mode"]
        self.objects = Objects(run.trace.table, self.devices)
        self.arguments = Arguments(self.objects, run.host)
        self.duds: set[int] = set()  # handles that came with an error
        self.edited_programs: set[int] = set()  # they build here only with the user's changes
        self.queues: set[Queue] = set()
        self.unset: set[int] = set()  # user events
        self.gated_launches: list[Gates] = []
        self.held_launches: list[Callable[[], bool]] = []  # each runs one, if that is free to
        self.watched: dict[int, list[Event]] = {}  # events with a callback still to come
        # A callback may use its event after the program has released it, and no note marks its end.
        self.notified: deque[Event] = deque(maxlen=_MOST_NOTIFIED)
        self.pending: dict[int, Pending] = {}  # by command; for a blocking call, by ~id
        self.filling = RegionSet()  # the regions of those
        self.held: dict[int, Pending] = {}  # writes whose source may change until a gate opens
        self.staged: deque[Pending] = deque()  # writes whose source must outlast them
        self.staged_bytes = 0
        self.mappings: dict[tuple[int, int], list[Any]] = {}  # by owner and recorded address
        self.svm: dict[int, Memory] = {}  # by recorded address
        self._status = ctypes.c_int32()
        self._status_address = ctypes.addressof(self._status)

    def issue(self, call: Call, function: str = "", /, **given: Any) -> Any:
        """Re-issues the call, or `function` with its arguments. The `given` ones are live."""
        function = function or call.function
        reports_by = FUNCTIONS[function].status
        given["errcode_ret"] = self._status_address
        result = getattr(self.cl, function)(*self.arguments.live(function, call.args, given))
        status = result if reports_by == "result" else reports_by and self._status.value
        if status:
            raise RefusedError(status)
        return result

    def queue_of(self, call: Call) -> Queue:
        queue: Queue = self.objects[call.args["command_queue"]]
        return queue

    def run_held_launches(self) -> None:
        self.held_launches = [run for run in self.held_launches if not run()]

    def is_gated(self, gates: Gates) -> bool:
        return not self.unset.isdisjoint(gates)


# It re-issues a call as that enters, and may give the events to wait for as it returns.
Handler = Callable[[State, Call], Sequence[OwnEvent] | None]
