"""Launches kernels, and shows them to the run's probes."""

from dataclasses import replace

from offtrace.replay.backends.opencl import commands, contents
from offtrace.replay.backends.opencl.held_launches import HeldLaunch
from offtrace.replay.backends.opencl.kernels import INDIRECT, declare_again, reached_by
from offtrace.replay.backends.opencl.lowering.gates import NO_GATES
from offtrace.replay.backends.opencl.objects import Kernel, KernelWrite, Memory, OwnEvent, Queue
from offtrace.replay.backends.opencl.operands import OpenclLaunch
from offtrace.replay.backends.opencl.parameters import ParameterInfo
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.heartbeat import LAUNCHES
from offtrace.tracer.api import notes
from offtrace.tracer.trace.call import Call

Reached = list[tuple[Memory, ParameterInfo]]


def _host_visible_outputs(s: State, call: Call, kernel: Kernel, reached: Reached) -> Reached:
    """Those that the recording saw change, though no known pointer leads there."""
    outputs = [s.svm.get(note["address"]) for note in call.notes(notes.PENDING)]
    if outputs:
        s.run.conditions.allow_for("the host wrote shared memory while a launch was using it")
    known = {memory for memory, _ in reached}
    return [(each, kernel.parameters[INDIRECT]) for each in outputs if each and each not in known]


def track_writes(
    s: State,
    reached: Reached,
    kernel: str | None,
    launch: int | None,
    call: int,
    queue: Queue | None,
) -> None:
    """Call it before the launch."""
    for memory, parameter in reached:
        if parameter.is_constant:
            contents.touch(s, memory, queue)
            # A kernel can cast `const` away, so unwritten bytes there may be its missing results.
            if not memory.store.poisoned or contents.last_writer(memory, None):
                continue
        contents.written(s, memory, None, KernelWrite(kernel, launch, call, parameter), queue)


def launch(s: State, call: Call, *, followed: bool = False) -> OwnEvent | None:
    kernel, run = s.objects[call.args["kernel"]], s.run
    queue = None if run.probes else s.queue_of(call)
    reached = reached_by(s, kernel)
    if s.svm:
        declare_again(s, kernel)
        reached += _host_visible_outputs(s, call, kernel, reached)
    track_writes(s, reached, call.kernel, call.launch, call.id, queue)
    if not (run.probes or s.user_events.unset):
        _, event = commands.submit(s, call, {}, followed=followed)
        run.heartbeat[LAUNCHES] += 1
        return event
    gates = s.user_events.current if s.user_events.unset else NO_GATES
    seen = OpenclLaunch(s, call, kernel, call.args)
    later = [probe for probe in run.probes if seen.is_held and probe.waits_for(call)]
    now = [probe for probe in run.probes if probe not in later]
    for probe in now:
        probe.before(run, seen)
    if later:
        event = HeldLaunch(seen, gates, later).event
    else:
        issued = call if seen.args is call.args else replace(call, args=seen.args)
        _, event = commands.submit(s, issued, {}, followed=followed)
    run.heartbeat[LAUNCHES] += 1
    if gates:
        s.gated_launches.append(gates)
    for probe in now:
        probe.after(run, seen)
    s.run_held_launches()
    return event
