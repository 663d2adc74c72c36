"""What `sanitize` learns from CUDA's commands without a replay."""

from offtrace.replay.engine.region import Region
from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api.cuda import CUDA, notes
from offtrace.tracer.api.cuda.launches import CONFIG
from offtrace.tracer.model.ranges import RangeMap
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_ADVICE = "Compare its offset and size, in bytes, with the size that was allocated."


def _ends(call: Call) -> list[tuple[str, notes.End]]:
    if copy := call.note(notes.COPY):
        return [("read", copy["source"]), ("write", copy["target"])]
    return [("write", fill) for fill in call.notes(notes.FILL)]


def first_on_second_stream(trace: Trace) -> Call | None:
    """Commands on a single stream cannot race, however many streams the program made."""
    commands = [each.name for each in CUDA.functions if each.does]
    first: dict[int, tuple[int, int]] = {}  # by process
    for call in trace.calls(functions=commands):
        if not call.inner and (call.launch is not None or _ends(call)):
            args = dict(zip(CONFIG.fields, call.args.get("config") or (), strict=False)) | call.args
            stream = args.get("hStream") or args.get("stream") or 0
            thread = call.tid * (not stream and call.function.endswith(("_ptsz", "_ptds")))
            is_snapshot = call.synthetic and call.launch is None
            if not is_snapshot and first.setdefault(call.process, (stream, thread)) != (
                stream,
                thread,
            ):
                return call
    return None


def check_cuda_transfers(session: Session) -> None:
    """Copies and fills that leave their allocation, which the driver refuses."""
    trace = session.trace
    failed = [call.id for call in trace.calls(where=lambda c: c.status != 0) if _ends(call)]
    allocations: dict[int, RangeMap[int]] = {}  # their makers, by process
    for call in trace.calls(0, failed[-1] + 1) if failed else ():
        live = allocations.setdefault(call.process, RangeMap())
        for note in (*call.notes(notes.FREE), *call.notes(notes.ALLOCATION)):
            for each in live.overlapping(note["address"], note["size"]):
                live.remove(each)
        for note in call.notes(notes.ALLOCATION):
            live.add(note["address"], note["size"], call.id)
        for verb, end in _ends(call) if call.status and not call.inner else ():
            region, found = Region(end["address"], *end["shape"]), live.find(end["address"])
            excess = found and region.address + region.extent - found.start - found.size
            if found and excess and excess > 0:
                message = (
                    f"{call.function} tried to {verb} {counted(excess, 'byte')} past the end of "
                    f"an allocation of {counted(found.size, 'byte')}, and so moved nothing"
                )
                finding = Finding("out-of-bounds", "error", call.id, message, _ADVICE)
                finding.allocated_by = found.value
                session.add(finding)
