"""Runs of OpenCL's cheap calls: settings of arguments, launches, waits and queries.

C issues them all. Python sees only those that change what it keeps track of.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from offtrace.replay.backends.opencl import launches, queries
from offtrace.replay.backends.opencl.driver import EXTENSIONS, FUNCTIONS, RefusedError
from offtrace.replay.backends.opencl.lowering.device_addresses import CREATOR
from offtrace.replay.backends.opencl.objects import Event, Kernel
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.native_runs import NativeRuns
from offtrace.replay.engine.prepared_calls import Encoded, PreparedBlock, PreparedRun, can_prepare
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import effects
from offtrace.tracer.model.arguments import Argument
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.trace.call import Call

_SET, _LAUNCH, _RELEASE = "clSetKernelArg", "clEnqueueNDRangeKernel", "clReleaseEvent"
_HANDLE_BYTES = 8
_NEED_PYTHON = {
    *functions_with(effects.Allocate),
    *functions_with(effects.UserEvent),
    *functions_with(effects.Signal),
    CREATOR,
}

Change = tuple[Any, ...]  # a call's id and function, and then what matters of its arguments
Bindings = dict[int, int]  # a kernel's memory objects, by argument


def can_run_natively(s: State) -> bool:
    """Not if anything must see each launch, translate pointers, or look out for a deadlock."""
    run = s.run
    called = {run.trace.table.functions[number].name for number in run.trace.index.functions}
    is_watched = run.probes or run.options.sync or s.cl.float_mode is not None
    return not is_watched and called.isdisjoint(_NEED_PYTHON)


class OpenclRuns(NativeRuns):
    def __init__(
        self, s: State, barred: Collection[str], report: Callable[[Call, Exception], None]
    ) -> None:
        names = [_SET, _LAUNCH, _RELEASE, "clFinish", "clFlush"]
        names += queries.asked_as_recorded() if s.devices.same_driver else ()
        addresses = {
            name: address
            for name in names
            if name not in barred and name not in EXTENSIONS and can_prepare(FUNCTIONS[name])
            if (address := s.cl.address_of(name))
        }
        super().__init__(s.run.trace, s.run.heartbeat, addresses)
        self._s, self._report = s, report
        self._settings: dict[tuple[int, int], Change] = {}  # the last of each argument
        self._events: list[Change] = []
        self._new_events: dict[int, int] = {}  # their slots

    def summaries(self, block: PreparedBlock, runs: list[PreparedRun]) -> list[list[Change]]:
        changes: list[Change] = []
        for name, each in block.groups.items():
            numbers = block.run_of.take(each.group.positions)
            if name == _SET:
                changes += _settings_that_matter(each, numbers)
            elif name == _LAUNCH:
                wanted = "kernel", "command_queue", "event"
                columns = (each.group.column(key).tolist() for key in ("launch", "label"))
                changes += _changes(each, numbers >= 0, *map(each.group.argument, wanted), *columns)
            elif name == _RELEASE:
                changes += _changes(each, numbers >= 0, each.group["event"])
        changes.sort()
        starts = [bisect_left(changes, (run.first_call,)) for run in runs]
        return [changes[start:end] for start, end in pairwise([*starts, len(changes)])]

    def begin(self, block: PreparedBlock, run: PreparedRun, summary: list[Change]) -> bool:
        objects, self._settings, self._events = self._s.objects, {}, []
        try:
            launched = self._follow(summary)
            new = {change[4] for change in self._events if change[1] == _LAUNCH}
            self._new_events = {key: slot for slot, key in run.objects if key in new} if new else {}
            for slot, key in run.objects:
                if key not in new:
                    block.slots[slot] = objects[key].handle
            reaches = [
                (change, [(objects[key], objects[change[2]].parameters[i]) for i, key in bound])
                for (_, bound), change in launched.items()
            ]
        except UnreplayableError:
            return False
        labels = self._s.run.trace.labels
        for (call, _, _, queue, _, launch, label), reached in reaches:
            launches.track_writes(self._s, reached, labels.get(label), launch, call, objects[queue])
        return True

    def _follow(self, changes: list[Change]) -> dict[tuple[int, Any], Change]:
        """Gives the last launch of each kernel with each set of memory, in the order of those."""
        objects, launched = self._s.objects, dict[tuple[int, Any], Change]()
        bindings: dict[int, Bindings] = {}
        for change in changes:
            function, kernel = change[1], change[2]
            if function == _RELEASE:
                self._events.append(change)
                continue
            if (bound := bindings.get(kernel)) is None:
                bound = bindings[kernel] = self._bindings_of(objects[kernel])
            if function == _LAUNCH:
                launched.pop(key := (kernel, (*bound.items(),)), None)
                launched[key] = change
                if type(change[4]) is int:
                    self._events.append(change)
                continue
            _, _, _, index, size, value = self._settings[kernel, change[3]] = change
            if size == _HANDLE_BYTES:
                _require_as_recorded(objects[kernel], index, value)
            if type(value) is list and value[0] & 0xFF in objects.memory_kinds:
                bound[index] = value[0]
            else:
                bound.pop(index, None)
        return launched

    def _bindings_of(self, kernel: Kernel) -> Bindings:
        kinds = self._s.objects.memory_kinds
        values = ((index, argument.value) for index, argument in kernel.arguments.items())
        return {i: v[0] for i, v in values if i >= 0 and type(v) is list and v[0] & 0xFF in kinds}

    def end(self, block: PreparedBlock, before_call: int) -> None:
        objects = self._s.objects
        for call, _, kernel, index, size, value in self._settings.values():
            if call < before_call:
                objects[kernel].arguments[index] = Argument(call, value, size)
        for change in self._events:
            if change[0] >= before_call:
                break
            if change[1] == _RELEASE:
                objects.release(change[2])
            else:
                handle = block.slots[self._new_events[change[4]]]
                objects[change[4]] = Event(handle, objects[change[3]])

    def failed(self, call: Call, status: int) -> None:
        try:
            if FUNCTIONS[call.function].role != "query":
                raise RefusedError(status)
            queries.handler_of(FUNCTIONS[call.function])(self._s, call)  # it may be harmless
        except RefusedError as refusal:
            self._report(call, refusal)


def _require_as_recorded(kernel: Kernel, index: int, value: Any) -> None:
    """Whether a word is a handle or a number may take `kernels.bind` to decide."""
    parameter = kernel.parameters[index]
    if type(value) is not list:
        is_sure = parameter.is_value or not parameter.type_name or not any(value or ())
    elif parameter.type_name:
        is_sure = not parameter.is_value
    else:
        is_sure = index in kernel.arguments and type(kernel.arguments[index].value) is list
    if not is_sure:
        raise UnreplayableError


def _settings_that_matter(calls: Encoded, runs: Any) -> Iterator[Change]:
    """Those that may name an object, and the last of each argument in each run."""
    kernels, indices, sizes = map(calls.argument, ("kernel", "arg_index", "arg_size"))
    order = np.lexsort((indices, kernels))
    is_last = np.zeros(len(runs), bool)
    is_last[order[-1]] = True
    for column in (kernels, indices, runs):
        ordered = column.take(order)
        is_last[order[:-1][ordered[1:] != ordered[:-1]]] = True
    chosen = (runs >= 0) & (is_last | (sizes == _HANDLE_BYTES))
    return _changes(calls, chosen, *map(calls.group.argument, calls.group.function.params))


def _changes(calls: Encoded, chosen: Any, *columns: Any) -> Iterator[Change]:
    places = np.flatnonzero(chosen).tolist()
    picked = (map(column.__getitem__, places) for column in columns)
    return zip(calls.group.ids[chosen].tolist(), repeat(calls.group.function.name), *picked)
