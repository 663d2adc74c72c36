"""The faults of OpenMP's mappings: stale copies, conflicts, and memory that was never mapped."""

from collections import defaultdict

from offtrace.replay.backends.omp.stray_pointers import StrayPointer
from offtrace.replay.tools.sanitize import omp_lines
from offtrace.replay.tools.sanitize.omp_crashes import explain_crash
from offtrace.replay.tools.sanitize.omp_history import (
    Conflict,
    LongMap,
    MappingHistory,
    Subject,
    Unread,
    Unsent,
)
from offtrace.replay.tools.sanitize.omp_probe import Changed, Clobbered, Confirmed, MappingProbe
from offtrace.replay.tools.sanitize.report import Finding, Rule, Severity
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api.omp import OMP
from offtrace.tracer.model.omp.items import KINDS
from offtrace.tracer.trace.call import Call

_REPLAYED_RULES: tuple[Rule, ...] = ("stale-device-data", "stale-host-data", "uninitialised-read")
_GUARD_BYTES = 1 << 16  # so that a faulty kernel damages nothing else


def check_omp_mappings(session: Session) -> None:
    trace, functions = session.trace, [function.name for function in OMP.functions if function.does]
    is_sanitized = bool(trace.meta.get("sanitize"))
    crashed = {each.call for each in session.findings if each.rule == "crash"}
    histories: dict[int, MappingHistory] = defaultdict(
        lambda: MappingHistory(crashed, keeps_copies=is_sanitized)
    )
    for call in trace.calls(functions=functions):
        histories[call.process].apply(call)
    for process, history in histories.items():
        for conflict in history.conflicts:
            _report_conflict(session, conflict)
        _replay(session, process, history)
        for long_map in history.long_maps:
            _report_long_map(session, long_map)
        reusing = [each for each in history.reusing if each.id in session.chosen]
        if reusing and not history.has_host_copies:
            why = "only `record --sanitize` keeps the host's copy of mapped memory"
            why += ", with LLVM 19 or later" * is_sanitized
            what = title_of_launch(reusing[0])
            session.leave_unchecked(["stale-device-data"], what, why, len(reusing))


def _replay(session: Session, process: int, history: MappingHistory) -> None:
    unsent = {n: each for n, each in enumerate(history.unsent) if each.call in session.chosen}
    unread = {n: each for n, each in enumerate(history.unread) if each.call in session.chosen}
    found = (each for each in session.findings if each.rule == "crash" and each.kernel)
    crashes = [each for each in found if _is_launch_of(session.trace.call(each.call), process)]
    if not (unsent or unread or history.maybe_undefined or crashes):
        return
    losers = {session.trace.call(each.call).kernel for each in unread.values()}
    messages: list[object] = []
    probe = MappingProbe(unsent, unread, losers)
    ending = session.replay(process, [probe], messages.append, guard_bytes=_GUARD_BYTES)
    changed: dict[str | None, set[int]] = defaultdict(set)
    for each in messages:
        if isinstance(each, Changed):
            changed[each.kernel] |= each.keys
    for message in messages:
        match message:
            case Confirmed("stale-device-data", number):
                _report_unsent(session, unsent[number], message, number in history.sent_later)
            case Confirmed(_, number):
                kernel = session.trace.call(unread[number].call).kernel
                is_useless = history.is_useless(kernel, changed[kernel])
                _report_unread(session, unread[number], message, is_useless)
            case Clobbered(call, address) if (call, address) in history.maybe_undefined:
                _report_clobbered(session, message, history.maybe_undefined[call, address])
    if ending.breakdown and not any(each.severity == "error" for each in session.findings):
        session.leave_unchecked(_REPLAYED_RULES, "the mappings", f"the replay {ending.breakdown}")
    addresses = omp_lines.locate(session, process, crashes)
    for crash in crashes:
        strays = [m for m in messages if isinstance(m, StrayPointer) and m.call == crash.call]
        explain_crash(
            session, crash, strays, history.stored_pointers[crash.call], addresses.get(crash.call)
        )


def _is_launch_of(call: Call, process: int) -> bool:
    return call.process == process and call.function in KINDS


def _report_conflict(session: Session, conflict: Conflict) -> None:
    block = conflict.block
    message = (
        f"the map of {conflict.name} ({conflict.size:,} bytes) overlaps {block.name} "
        f"({conflict.block_size:,} bytes), which is still mapped, and reaches beyond it"
    )
    advice = (
        "Unmap the older block first, or map the whole range at once. If its memory was freed, a "
        "`target exit data` is missing."
    )
    crashes = (each for each in session.findings if each.rule == "crash")
    if not (finding := next((each for each in crashes if each.call == conflict.call), None)):
        session.add(finding := Finding("map-conflict", "error", conflict.call, message, advice))
    finding.rule, finding.message, finding.advice = "map-conflict", message, advice
    finding.object, finding.allocated_by = block.name, block.made_by
    finding.allocation_site = session.site_of(block.made_by)


def _report_long_map(session: Session, seen: LongMap) -> None:
    message = (
        f"the map of {seen.name} ({seen.size:,} bytes) reaches past the end of the host's "
        f"allocation, which has at most {seen.room:,} bytes from there"
    )
    advice = "Check the section's length: in C it counts elements, and is not the last index."
    effects = [each for each in session.findings if seen.call in (each.call, each.allocated_by)]
    finding = Finding("out-of-bounds", "error", seen.call, message, advice, object=seen.name)
    session.add(finding)
    for effect in (each for each in effects if each.rule in ("crash", "map-conflict")):
        session.fold(effect, finding)


def _extent(seen: Confirmed | Clobbered) -> str:
    return f"{counted(seen.size, 'byte')} from offset {seen.first:,}"


def _report_unsent(session: Session, suspect: Unsent, seen: Confirmed, is_sent_later: bool) -> None:
    """The host may be preparing the next step's data, or using its copy as scratch space."""
    launch, block = session.trace.call(suspect.call), suspect.block
    message = (
        f"{title_of_launch(launch)} used old values of {block.name}: the host has changed "
        f"{_extent(seen)}, and nothing sent them"
    )
    advice = (
        "Add `target update to` before this launch, or use map(always, to:). A map of memory that "
        "is mapped already copies nothing."
    )
    severity: Severity = "error" if suspect.is_asked and not is_sent_later else "warning"
    about = None, block.name, block.made_by
    session.add(Finding("stale-device-data", severity, launch.id, message, advice, *about))


def _report_unread(session: Session, suspect: Unread, seen: Confirmed, is_useless: bool) -> None:
    launch, block = session.trace.call(suspect.call), suspect.block
    if _earlier_error(session, launch.id, block, "out-of-bounds"):
        return
    fate = "unmapped" if suspect.is_unmapped else "overwritten with the host's copy"
    message = (
        f"what {title_of_launch(launch)} wrote to {block.name} ({_extent(seen)}) was {fate} "
        "before anything read it" + "; no result of this kernel is ever used" * is_useless
    )
    advice = (
        "Use map(tofrom:) or map(from:) where it is unmapped, if the host needs these results."
        if suspect.is_unmapped
        else "Add `target update from` before the host changes and sends this memory."
    )
    severity: Severity = "error" if is_useless else "warning"
    other = None if suspect.lost_at == launch.id else suspect.lost_at
    about = None, block.name, block.made_by, other
    session.add(Finding("stale-host-data", severity, launch.id, message, advice, *about))


def _report_clobbered(session: Session, seen: Clobbered, block: Subject) -> None:
    part = "all" if seen.size == seen.total else _extent(seen)
    message = (
        f"map(from:) copied device memory that nobody wrote over the host's {block.name} "
        f"({part}, of {seen.total:,} bytes)"
    )
    advice = "Use map(tofrom:), or map only the part that the kernel writes."
    severity: Severity = "error" if seen.had_data or seen.size == seen.total else "warning"
    about = None, block.name, block.made_by
    finding = Finding("uninitialised-read", severity, seen.call, message, advice, *about)
    session.add(finding, cause=_earlier_error(session, seen.call, block, "uninitialised-read"))


def _earlier_error(session: Session, call: int, block: Subject, rule: Rule) -> Finding | None:
    wanted = rule, "error", block.name, block.made_by
    found = (
        f for f in session.findings if (f.rule, f.severity, f.object, f.allocated_by) == wanted
    )
    return next((each for each in found if each.call <= call), None)
