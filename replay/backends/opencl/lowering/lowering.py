"""Issues each call as it enters, and waits and compares as it returns."""

import contextlib
from functools import partial

from offtrace.replay.backends.opencl.driver import EXTENSIONS, FUNCTIONS, RefusedError
from offtrace.replay.backends.opencl.lowering.completions import Awaited, Completions
from offtrace.replay.backends.opencl.lowering.device_addresses import CREATOR, DeviceAddresses
from offtrace.replay.backends.opencl.lowering.emulation import Emulation
from offtrace.replay.backends.opencl.lowering.executor import Executor, Handler
from offtrace.replay.backends.opencl.lowering.gates import UserEvents
from offtrace.replay.backends.opencl.lowering.programs import Programs
from offtrace.replay.backends.opencl.lowering.transfers import Transfers
from offtrace.replay.backends.opencl.recorded import MARKER, NO_WAITS, as_core, rewritten
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import effects, notes
from offtrace.tracer.api.effects import Host, Pointer
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.notes import CONTEXT
from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.model.declared import as_list, effects_of, functions_with
from offtrace.tracer.trace.call import ENTERS, RETURNS, WHOLE, Annotation, Call
from offtrace.tracer.trace.reader import Trace

_COUNTS = {name: each.handle for name, each in functions_with(effects.Retain).items()}
_COUNTS |= {name: each.handle for name, each in functions_with(effects.Release).items()}


class Lowering:
    def __init__(self, trace: Trace, out: Executor, user_events: UserEvents) -> None:
        self._out, self._user_events = out, user_events
        self.completions = Completions(out, user_events)
        self.programs = Programs(trace, out)
        self.transfers = Transfers(trace, out, self.completions)
        self.handlers = {name: self._handler(function) for name, function in FUNCTIONS.items()}
        self.handlers |= Emulation(trace, out, dict(self.handlers)).handlers
        self.handlers["clEnqueueWaitForEvents"] = self._enqueue_wait
        self.handlers["clSetEventCallback"] = self._set_callback
        self.handlers["clEnqueueMemsetINTEL"] = self._set_bytes
        for name, function in EXTENSIONS.items():
            if function.core and not out.has_extension(function.extension):
                self.handlers[name] = lambda call: self._lower(as_core(call))
        if any(trace.table.functions[n].name == CREATOR for n in trace.index.functions):
            self.handlers |= DeviceAddresses(trace, out, dict(self.handlers)).handlers
        self._unfinished: list[Call] = []
        self._failed_handles: set[int] = set()  # they came with an error, and may yet be released
        self._last_ended = 0  # an event

    def _handler(self, function: Function) -> Handler:
        """By what the function's table row says that it does."""
        transfers = self.transfers
        if function.role == "layer":  # the calls inside it are what replays
            return lambda call: None
        for effect in effects_of(function.name):
            match effect:
                case effects.Copy(Host() | Pointer()) | effects.Copy(_, Host() | Pointer()):
                    return partial(transfers.copy, effect)
                case effects.Fill(Pointer()):
                    return self.completions.submit
                case effects.Map():
                    return partial(transfers.map, effect)
                case effects.Unmap():
                    return partial(transfers.unmap, effect)
                case effects.Free():
                    return partial(transfers.free, effect)
                case effects.Retain("buffer") | effects.Release("buffer"):
                    return partial(transfers.count, effect)
                case effects.Launch():
                    return transfers.launch
                case effects.Create("buffer" | "image") if "host_ptr" in function.params:
                    return transfers.create
                case effects.Create("context"):
                    return self._create_context
                case effects.Create("kernel", handle) if handle != "result":
                    return self.programs.create_kernels
                case effects.Code("source" | "binary"):
                    return self.programs.create
                case effects.Build(program) if program != "result":
                    return self.programs.build
                case effects.Finish(queue):
                    return partial(self._finish, queue)
                case effects.Wait(events) if function.role != "query":
                    return partial(self._wait, events)
                case effects.Wait() | effects.Poll():
                    return partial(self._poll, effect)
                case effects.UserEvent() | effects.QueueMode() | effects.Signal():
                    return self._change_order
        return self._out.handlers[function.name]

    def step(self, step: int, call: Call) -> None:
        completions = self.completions
        if call.entry_notes and step & ENTERS:
            completions.take(call.entry_notes)
        try:
            if step != WHOLE or call.inner or call.status or self._user_events.unset:
                self._irregular_step(step, call)
            elif call.entry_notes:
                self._enter(call)
            else:
                self.handlers[call.function](call)
        except (RefusedError, UnreplayableError) as error:
            self._out.report(call, error)
        if (call.return_notes or completions.at_return) and step & RETURNS:
            completions.take(call.return_notes, call.id)

    def annotation(self, annotation: Annotation) -> None:
        self.completions.take(annotation.notes)

    def finish(self) -> None:
        user_events = self._user_events
        for call in self._unfinished:
            events = as_list(call.args.get("event_wait_list") or call.args.get("event_list"))
            if user_events.of_events(events) or user_events.of_queue(
                call.args.get("command_queue", 0)
            ):
                text = (
                    f"call {call.id} never returned: it waits for a user event that was never set"
                )
                self._out.remark(text, is_note=True)
            else:
                self._out.repeat_unfinished(call, self._enter)

    def _irregular_step(self, step: int, call: Call) -> None:
        if call.inner:
            return
        if call.status:
            if step & RETURNS:  # what made it fail may lie between its entry and its return
                self._repeat_failed(call)
        elif call.duration_ns is None:
            self._unfinished.append(call)
        else:
            self.completions.is_split = step != WHOLE
            try:
                if step & ENTERS:
                    self._enter(call)
            finally:
                self.completions.is_split = False
                if step & RETURNS:
                    self._user_events.leave(call)

    def _enter(self, call: Call) -> None:
        if self._user_events.unset:
            self._user_events.enter(call)
        if not (missing := call.note(notes.MISSING)):
            self._lower(call)
            return
        # The recording has saved anew all memory that is used later, so later results stand.
        self._out.skip(call, missing["text"])
        if "event_wait_list" in call.args:
            self._lower(rewritten(call, MARKER))

    def _lower(self, call: Call) -> None:
        self.handlers[call.function](call)

    def _issue(self, call: Call) -> None:
        self._out.handlers[call.function](call)

    def _repeat_failed(self, call: Call) -> None:
        if FUNCTIONS[call.function].role in ("query", "layer"):
            return
        if FUNCTIONS[call.function].result.effect == "new" and call.result:
            if not self._failed_handles:
                counts = _COUNTS.keys() & self.handlers
                self.handlers |= {n: partial(self._count, self.handlers[n]) for n in counts}
            self._failed_handles.add(call.result)
        self._out.repeat_failed(call, self._lower)

    def _count(self, lower: Handler, call: Call) -> None:
        if call.args[_COUNTS[call.function]] not in self._failed_handles:
            lower(call)

    def _create_context(self, call: Call) -> None:
        """The recorded properties are addresses in the program: its platform, or its GL context."""
        note = call.note(CONTEXT)
        devices = note["devices"] if note else as_list(call.args.get("devices"))
        args = {"num_devices": len(devices), "devices": devices, "pfn_notify": 0, "user_data": 0}
        self._issue(rewritten(call, "clCreateContext", properties=None, **args))

    def _finish(self, queue: str, call: Call) -> None:
        """One that other calls overlap waits only for the commands that came before it."""
        gates = self._user_events.of_queue(call.args[queue])
        if self.completions.is_split:
            marker, _ = self._out.enqueue(rewritten(call, MARKER, **NO_WAITS), 1, None)
            self.completions.at_return[call.id] = [Awaited(marker, gates)]
        else:
            self.completions.refuse_to_stall(gates)
            self._issue(call)

    def _wait(self, parameter: str, call: Call) -> None:
        completions, events = self.completions, as_list(call.args[parameter])
        if completions.is_split:
            completions.at_return[call.id] = [completions.retain(event) for event in events]
        else:
            completions.refuse_to_stall(self._user_events.of_events(events))
            self._issue(call)
            self._last_ended = events[-1] if events else 0

    def _poll(self, effect: effects.Wait | effects.Poll, call: Call) -> None:
        """A query may have told the program that a command was over."""
        args, event, has_ended = call.args, call.args[effect[0]], True
        if isinstance(effect, effects.Poll):
            states = as_list(args[effect.answer]) if args[effect.question] == effect.status else []
            has_ended = bool(states) and states[0] <= CL["CL_COMPLETE"]
        if has_ended and event != self._last_ended:
            with contextlib.suppress(UnreplayableError):  # its command has been reported
                awaited = self.completions.retain(event)._replace(may_fail=True)
                if self.completions.is_split:
                    self.completions.at_return[call.id] = [awaited]
                    return
                self.completions.wait(awaited)
                self._last_ended = event
        self._issue(call)

    def _change_order(self, call: Call) -> None:
        if not self._user_events.unset:  # or else `_enter` has shown it
            self._user_events.enter(call)
        self._issue(call)
        self.completions.forget_started()

    def _enqueue_wait(self, call: Call) -> None:
        """Many drivers no longer have clEnqueueWaitForEvents."""
        waits = {"num_events_in_wait_list": call.args["num_events"]}
        waits["event_wait_list"] = call.args["event_list"]
        self._issue(rewritten(call, "clEnqueueBarrierWithWaitList", **waits))

    def _set_bytes(self, call: Call) -> None:
        """Few drivers still have clEnqueueMemsetINTEL."""
        pattern = bytes([call.args["value"] & 0xFF])
        self._lower(rewritten(call, "clEnqueueMemFillINTEL", pattern=pattern, pattern_size=1))

    def _set_callback(self, call: Call) -> None:
        self._issue(call)
        if call.args["command_exec_callback_type"] == CL["CL_COMPLETE"]:
            self.completions.watch(call.args["event"])
