"""Lets a probe see a launch that waits for a user event, at the time when it really runs.

The launch also waits for an event of the replay's own, and so does all that comes after it.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import replace

from offtrace.replay.backends.opencl import commands
from offtrace.replay.backends.opencl.driver import check, words
from offtrace.replay.backends.opencl.lowering.gates import Gates
from offtrace.replay.backends.opencl.objects import OwnEvent
from offtrace.replay.backends.opencl.operands import OpenclLaunch, OpenclOperand
from offtrace.replay.engine.launch import Value
from offtrace.replay.engine.run import Probe
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.declared import as_list


class HeldLaunch:
    is_bare = False

    def __init__(self, launch: OpenclLaunch, gates: Gates, probes: Sequence[Probe]) -> None:
        s, call, kernel = launch.s, launch.call, launch.kernel
        self.s, self.call, self._gates, self._probes = s, call, gates, probes
        self.kernel = replace(kernel, arguments=dict(kernel.arguments))
        self._operands, self._values = launch.operands(), launch.values()
        self._objects = [each.memory.handle for each in self._operands if not each.memory.is_svm]
        for handle in self._objects:  # the program may release them before the launch runs
            s.cl.clRetainMemObject(handle)
        self._queue = s.queue_of(call)
        self._start, self._end, passed = (self._user_event() for _ in range(3))
        self._set(passed)
        awaited = [s.objects[event].handle for event in as_list(call.args["event_wait_list"])]
        self._awaited = self._marker(*awaited, passed.handle)
        awaited.append(self._start.handle)
        waits = {"num_events_in_wait_list": len(awaited), "event_wait_list": words(awaited)}
        _, event = commands.submit(s, replace(call, args=launch.args), waits, followed=True)
        assert event
        self.event = event
        seen = self._marker(event.handle, self._end.handle)
        if type(call.args["event"]) is int:
            s.cl.clRetainEvent(seen.handle)
            s.cl.clReleaseEvent(event.handle)
            s.objects[call.args["event"]].handle = seen.handle
        s.held_launches.append(self.run_if_free)

    def _user_event(self) -> OwnEvent:
        made = self.s.cl.create("clCreateUserEvent", self._queue.context.handle)
        return OwnEvent(self.s.cl, made)

    def _set(self, event: OwnEvent) -> None:
        check(self.s.cl.clSetUserEventStatus(event.handle, CL["CL_COMPLETE"]))

    def _marker(self, *awaited: int) -> OwnEvent:
        cl, made = self.s.cl, ctypes.c_uint64()
        events = len(awaited), words(awaited), ctypes.byref(made)
        check(cl.clEnqueueMarkerWithWaitList(self._queue.handle, *events))
        return OwnEvent(cl, made.value)

    def operands(self) -> Sequence[OpenclOperand]:
        return self._operands

    def values(self) -> Sequence[Value]:
        return self._values

    def wait(self) -> None:
        check(self._awaited.wait())

    def run_if_free(self) -> bool:
        if self.s.user_events.hold(self._gates):
            return False
        for probe in self._probes:
            probe.before(self.s.run, self)
        self._set(self._start)
        self._awaited = self.event
        for probe in self._probes:
            probe.after(self.s.run, self)
        self._set(self._end)
        for handle in self._objects:
            self.s.cl.clReleaseMemObject(handle)
        return True
