"""Waits after each command, so that a fault shows in the call that caused it."""

from offtrace.replay.backends.opencl import commands
from offtrace.replay.backends.opencl.driver import RefusedError
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.kinds import Adapted, CommandFailed
from offtrace.replay.engine.run import Stop
from offtrace.tracer.trace.call import Call


def synchronise(s: State, call: Call) -> None:
    if call.launch is not None and s.is_gated(s.objects[call.args["command_queue"]].gates):
        how = f"--sync cannot wait for launch {call.launch}: a user event holds up its queue"
        s.findings.skip(call.id, Adapted(how=how), taints=False)
    if call.function.startswith(("clEnqueue", "clSetUserEventStatus")):
        try:
            commands.finish_all(s)
        except RefusedError as refusal:  # how a GPU tells of a wild access
            launch = f" (launch {call.launch}, kernel {call.kernel})" * (call.launch is not None)
            s.findings.mismatch(
                call.id, CommandFailed(what=call.function + launch, status=str(refusal))
            )
            raise Stop from None
