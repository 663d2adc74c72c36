"""What the handlers of one replay share."""

import ctypes
from collections import deque
from collections.abc import Callable
from typing import Any

from offtrace.replay.backends.opencl.devices import DeviceChoice, open_driver
from offtrace.replay.backends.opencl.driver import FUNCTIONS, RefusedError
from offtrace.replay.backends.opencl.encoding import ArgumentEncoder
from offtrace.replay.backends.opencl.lowering.gates import Gates, UserEvents
from offtrace.replay.backends.opencl.lowering.used_queues import UsedQueues
from offtrace.replay.backends.opencl.objects import Memory, Objects, OwnEvent, Queue
from offtrace.replay.engine.addresses import AddressMap
from offtrace.replay.engine.process_state import restore_stacks
from offtrace.replay.engine.run import Run
from offtrace.tracer.api import notes
from offtrace.tracer.model.arguments import Arguments
from offtrace.tracer.model.opencl.builds import Builds
from offtrace.tracer.trace.call import Call

_MOST_NOTIFIED = 1024


class State:
    def __init__(self, run: Run) -> None:
        self.run, self.findings, self.host = run, run.findings, run.host
        restore_stacks(run.trace)
        self.cl = open_driver()
        self.devices = DeviceChoice(self.cl, run)
        self.cl.use(device.handle for device in self.devices.used)
        # Oclgrind computes in its caller's floating-point mode. Real drivers set their own.
        inherits = self.devices.same_platform and self.devices.used[0].about.platform == "Oclgrind"
        for fact in run.trace.facts(notes.PROCESS) if inherits else ():
            self.cl.float_mode = fact["float_mode"]
        self.objects = Objects(run.trace.table, self.devices)
        self.encoder = ArgumentEncoder(self.objects, run.host)
        self.kernel_arguments, self.builds = Arguments(), Builds(run.trace)
        self.user_events = UserEvents()
        self.edited_programs: set[int] = set()  # they build here only with the user's changes
        self.queues: dict[int, Queue] = {}  # those on the host that the program still has
        self.used_queues = UsedQueues()
        self.svm: dict[int, Memory] = {}  # and USM, by recorded address
        self.svm_changes = 0  # allocations and frees so far
        self.needing_maps = AddressMap()  # leads back from coarse SVM that stands for fine-grained
        self.gated_launches: list[Gates] = []
        self.held_launches: list[Callable[[], bool]] = []  # each runs one, if that is free to run
        # A callback may use its event after the program has released it, and no note marks its end.
        self.notified: deque[OwnEvent] = deque(maxlen=_MOST_NOTIFIED)
        self._status = ctypes.c_int32()
        self._status_address = ctypes.addressof(self._status)

    def issue(self, call: Call, /, **given: Any) -> Any:
        """Makes the call. The `given` arguments are live, and the others are encoded."""
        function = call.function
        reports_by = FUNCTIONS[function].status
        self.used_queues.note(call)
        given["errcode_ret"] = self._status_address
        result = getattr(self.cl, function)(*self.encoder.live(function, call.args, given))
        status = result if reports_by == "result" else reports_by and self._status.value
        if status:
            raise RefusedError(status)
        return result

    def queue_of(self, call: Call) -> Queue:
        queue: Queue = self.objects[call.args["command_queue"]]
        return queue

    def run_held_launches(self) -> None:
        self.held_launches = [run for run in self.held_launches if not run()]

    def svm_at(self, address: int) -> tuple[Memory, int] | None:
        """The allocation that holds a recorded address, and the offset within it."""
        span = self.host.pointers.find(address) if self.svm else None
        memory = span and self.svm.get(span.recorded)
        return (memory, address - memory.key) if memory else None
