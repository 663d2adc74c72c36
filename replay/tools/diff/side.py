"""One of two runs. What a launch wrote comes from its trace if that kept it, or from a replay."""

from dataclasses import dataclass
from typing import Any

from offtrace.replay.engine.job import Options
from offtrace.replay.engine.launch_outputs import launch_memory_in
from offtrace.replay.engine.report import Report
from offtrace.replay.tools.diff.capture_probes import LaunchCapture, Memory
from offtrace.replay.tools.diff.one_run import recording_title
from offtrace.replay.tools.diff.stream import Stream
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.frames import DamagedTraceError
from offtrace.tracer.trace.reader import Trace


@dataclass
class Side:
    trace: Trace
    options: Options
    stream: Stream
    is_recording: bool  # otherwise only the replay counts

    @property
    def title(self) -> str:
        if self.is_recording:
            return recording_title(self.trace)
        return f"{self.trace.path}, replayed on {', '.join(self.stream.devices)}"

    def take(self, key: object) -> Any:
        """The `LaunchCapture` or `ReadBackCapture` that has this key, or None."""
        seen = self.stream.take(key)
        needs_replay = not self.is_recording or self.options.device is not None
        if isinstance(self.stream.ending, OfftraceError if needs_replay else DamagedTraceError):
            raise self.stream.ending
        return seen

    def kept(self, call: Call) -> bool:
        return self.is_recording and bool(launch_memory_in(call.return_notes))

    def operands(self, call: Call, seen: LaunchCapture | None) -> list[Memory]:
        replayed = seen.operands if seen else []
        if not self.kept(call):
            return replayed
        keys = enumerate(launch_memory_in(call.return_notes))
        unnamed = (Memory(key, "", f"kept output {number}", None) for number, key in keys)
        return [memory.as_recorded(call) for memory in replayed or unnamed]

    def fault_at(self, call_id: int) -> str | None:
        mismatches = self.stream.ending.mismatches if isinstance(self.stream.ending, Report) else []
        return next((each.message for each in mismatches if each.call == call_id), None)
