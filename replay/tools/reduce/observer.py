"""Replays a trace, and lists the faults that it shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from offtrace.replay.backends.cuda.replayer import KernelFault
from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.engine import heartbeat, kinds
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import RanOn, Tainted
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.run import Probe
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.settings import DTYPES
from offtrace.replay.engine.supervision import Ending
from offtrace.replay.tools.find_nan.findings import FirstNan, NanPlace
from offtrace.replay.tools.find_nan.probe import NanFinder
from offtrace.replay.tools.reduce.differences import DifferenceFinder, WrongElement
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.sanitize.sanitizer import sanitize
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import short_name

DEVICE_FAULTS = (kinds.CommandFailed.kind, KernelFault.kind)  # how a GPU reports a crash


@dataclass
class Sighting:
    """What one replay showed."""

    faults: list[Fault] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why a fault may be missing, or was ignored

    @property
    def is_clean(self) -> bool:
        return not (self.faults or self.doubts)


@dataclass(frozen=True)
class Observer:
    options: Options
    on_progress: Callable[[float], None]  # is given the share of the current replay that is done
    hang_seconds: float = 0  # a launch that lasts longer hangs; 0 if none is expected to
    allow_nan: Sequence[str] = ()
    # If so, a GPU's fault counts only where a replay would blame it. A slice lacks the evidence.
    is_recording: bool = False

    def look_for(self, trace: Trace, fault: Fault) -> Sighting:
        """Replays in the way that shows faults of this kind."""
        if fault.is_rule:
            return self.sanitize(trace, with_tools=fault.needs_tool)
        if fault.kind == "nan":
            is_typed = fault.key is not None and fault.dtype in DTYPES
            return self.find_nan(trace, {fault.key or 0: fault.dtype or ""} if is_typed else {})
        probes = [DifferenceFinder()] if fault.is_wrong_result else []
        return self.replay(trace, probes, sync=fault.is_breakdown and fault.kernel is not None)

    def find_nan(self, trace: Trace, types: Mapping[int, str] | None = None) -> Sighting:
        return self.replay(trace, [NanFinder(self.allow_nan, is_partial=False, types=types)])

    def replay(self, trace: Trace, probes: Sequence[Probe], *, sync: bool = False) -> Sighting:
        """The faults are in the order of their processes and calls."""
        sighting, usual = Sighting(), default_watchdog(trace, self.options.timeout)
        options = replace(self.options, probes=tuple(probes), sync=sync)

        def watchdog(call: int, lasted: float, idle: float) -> str | None:
            self.on_progress(call / len(trace))
            is_late = 0 < self.hang_seconds < lasted and call != heartbeat.STARTING
            if is_late and trace.call(call).launch is not None:
                return f"no return within {self.hang_seconds:.0f} s"
            return usual(call, lasted, idle)

        for process in trace.index.processes:
            listener = _Listener(trace, sighting, () if self.is_recording else DEVICE_FAULTS)
            listener.end(run_probes(trace, process, options, listener.receive, watchdog))
        return sighting

    def sanitize(self, trace: Trace, *, with_tools: bool) -> Sighting:
        """Crashes, hangs and NaNs are left to the other ways, which need no guard zones."""
        report = sanitize(
            trace,
            device=self.options.device,
            timeout=self.options.timeout,
            oclgrind=with_tools,
            compute_sanitizer=with_tools,
            on_progress=self.on_progress,
        )
        sighting = Sighting()
        for each in report.findings:
            fault = Fault(
                each.rule, each.call, each.message, f"no {each.rule}", each.message, each.kernel,
                each.other_call, each.argument, each.object, access=each.access,
                is_warning=each.severity != "error", needs_tool=with_tools, device=report.device,
            )  # fmt: skip
            if fault.is_rule:
                sighting.faults.append(fault)
            else:
                sighting.doubts.append(each.headline)
        return sighting


class _Listener:
    """Turns one worker's messages into faults. One that follows a gap is only a doubt."""

    def __init__(self, trace: Trace, sighting: Sighting, trusted: Sequence[str]) -> None:
        """`trusted` are the kinds of skip that count as faults."""
        self._trace, self._sighting, self._trusted = trace, sighting, trusted
        self._device, self._is_tainted = "", False
        self._nan: NanPlace | None = None
        self._last_taint: int | None = None

    def receive(self, message: object) -> None:
        match message:
            case RanOn(device):
                self._device = self._device or device
            case Tainted(call):
                self._last_taint = call
            case NanPlace():
                self._nan = message
            case Skipped(call, text) if message.kind not in self._trusted:
                if call == self._last_taint and message.kind != kinds.Died.kind:
                    self._is_tainted = True
                    self._sighting.doubts.append(f"call {call}: {text}")
            case _:
                for fault in self._faults_in(message):
                    self._add(fault)
                if isinstance(message, Mismatch) and message.call == self._last_taint:
                    self._is_tainted = True

    def _faults_in(self, message: object) -> Iterator[Fault]:
        match message:
            case FirstNan(_, kernel, call, _, _, value, text) if self._nan:
                key, dtype, element = self._nan
                place = {"key": key, "dtype": dtype, "element": element}
                yield Fault("nan", call, text, "a finite number", value, kernel, **place)  # type: ignore[arg-type]
            case WrongElement(call, memory, dtype, element, expected, got, writer):
                unit = f"{dtype} element" if dtype else "byte"
                text = f"{unit} {element} of {memory} is {got}, and should be {expected}"
                text += f"; last written by {writer}" * bool(writer)
                fault = Fault("mismatch", call, text, expected, got, self._trace.call(call).kernel)
                yield replace(fault, memory=memory, dtype=dtype, element=element)
            case Mismatch(call) | Skipped(call) if message.kind in DEVICE_FAULTS:
                yield _breakdown("crash", self._trace.call(call), message.fields["status"])
            case Mismatch(call, text) if message.kind == kinds.OtherResult.kind:
                recorded, replayed = message.fields["recorded"], message.fields["replayed"]
                yield Fault(
                    "mismatch", call, text, recorded, replayed, self._trace.call(call).kernel
                )

    def end(self, ending: Ending) -> None:
        call = ending.heartbeat[heartbeat.CURRENT_CALL]
        if not ending.breakdown:
            return
        if call == heartbeat.STARTING:
            raise OfftraceError(
                f"the replay {ending.breakdown} before its first call; a driver may be at fault, "
                "see `offtrace devices`"
            )
        if ending.is_inconclusive:
            self._sighting.doubts.append(f"call {call}: the replay {ending.breakdown}")
        else:
            kind = "crash" if ending.crash else "hang"
            self._add(_breakdown(kind, self._trace.call(call), ending.crash or ending.stall or ""))

    def _add(self, fault: Fault) -> None:
        if not self._is_tainted:
            self._sighting.faults.append(replace(fault, device=self._device))


def _breakdown(kind: str, call: Call, cause: str) -> Fault:
    is_launch = call.launch is not None
    what = f"launch {call.launch} ({short_name(call.kernel)})" if is_launch else call.function
    text = f"{what} {'crashed' if kind == 'crash' else 'hangs'} ({cause})"
    kernel = call.kernel if is_launch else None
    return Fault(kind, call.id, text, "it ends normally", cause, kernel)
