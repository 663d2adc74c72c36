"""Writes a reproducer's folder: the program, its data and its Makefile."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from offtrace.replay.backends.ordering import OrderFollower
from offtrace.replay.backends.protocols import ReproWriter
from offtrace.replay.backends.registry import API_OF, BACKENDS, apis_called
from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program
from offtrace.replay.backends.shared.survey import Survey, Surveyor
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.kinds import Died, Uncaptured, Unwritten
from offtrace.replay.engine.printed_text import TextNotCompared
from offtrace.replay.engine.report import Report, Skipped
from offtrace.replay.engine.run import UnreplayableError
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.results import StopAt
from offtrace.replay.tools.repro.bug_report import bug_report
from offtrace.replay.tools.repro.fault_program import FAULT_FILES, FaultProgram
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import written_folder
from offtrace.tracer.trace.call import ENTERS, Annotation
from offtrace.tracer.trace.frames import DamagedTraceError
from offtrace.tracer.trace.reader import Trace

_INHERITED = {kind.kind for kind in (Died, TextNotCompared, Uncaptured, Unwritten)}
_MAKEFILE = """\
# `make run` builds the program, runs it and checks its results.
# It takes DEVICE=<number>, RTOL=<relative tolerance> and ATOL=<absolute tolerance>.

CFLAGS ?= -g -Wall
LDLIBS += -lm -pthread
{libraries}

repro: {sources} {headers}
\t$(CC) $(CPPFLAGS) $(CFLAGS) {sources} $(LDFLAGS) $(LDLIBS) -o $@

run: repro
\t./repro

clean:
\trm -f repro

.PHONY: run clean
"""
_ABOUT = """\
/* The device calls of a recorded run, with the data that they had. `make run` checks the results:
 * the program prints PASS and exits with 0, or says what differs and exits with 1. If it cannot
 * tell, it prints INCOMPLETE and exits with 3.
 *
 * inputs.bin holds what the program sent, and expected.bin what came back. Each hostN stands for
 * some of its own memory. The calls of all its threads are made by one, and queries are left out.
 */
"""
_ABOUT_A_FAULT = """\
/* The device calls that one fault needs, which REPORT.md describes. `make run` prints FAIL and
 * exits with 1 while the fault is there, and prints PASS and exits with 0 once it is fixed. If it
 * cannot tell, it prints INCOMPLETE and exits with 3.
 *
 * inputs.bin holds what the program sent. Each hostN stands for some of its own memory.
 */
"""


@dataclass
class Written:
    checks: int
    left_out: list[Skipped]
    replay: Report | str  # or why there was none


def write_repro(
    trace: Trace,
    target: Path,
    options: Options,
    on_progress: Callable[[int], None],
    *,
    force: bool = False,
) -> Written:
    """The files appear together, or not at all."""
    if trace.meta.get("calls_only") or not len(trace):
        raise OfftraceError(
            f"{trace.path} holds no data to run; record a program that offloads, "
            "without --calls-only"
        )
    with written_folder(target, must_be_empty=True, force=force) as draft:
        return _write(trace, draft, options, on_progress)


def _write(
    trace: Trace, folder: Path, options: Options, on_progress: Callable[[int], None]
) -> Written:
    kinds = {api: BACKENDS[api].repro_writer() for api in apis_called(trace)}
    survey, of_apis = Survey(), (probe for kind in kinds.values() for probe in kind.probes)
    probes = OrderFollower(), Surveyor(), *of_apis
    if (fault := Fault.of(trace)) and fault.is_breakdown:
        probes = (*probes, StopAt(fault.call))
    try:
        watched = replace(options, probes=probes)
        replay: Report | str = replay_trace(
            trace, watched, on_message=survey.hear, on_progress=on_progress
        )
    except OfftraceError as error:
        if options.device is not None or isinstance(error, DamagedTraceError):
            raise
        replay = str(error)
    if not isinstance(replay, str):
        survey.has_run = True
        survey.verdicts = {each.call: each.kind for each in replay.skipped}
        survey.verdicts |= {each.call: each.kind for each in replay.mismatches}
    given = trace, folder, options.tolerance.over(trace), survey
    program = FaultProgram(*given, fault) if fault else Program(*given)
    for process in trace.index.processes:
        program.begin_process()
        writers = {api: kind(program) for api, kind in kinds.items()}
        _write_process(program, process, writers)
    for fact in trace.facts("gap"):
        program.leave_out(len(trace) - 1, fact["text"])
    if trace.truncated:
        program.leave_out(len(trace) - 1, "the trace is truncated: the later calls are missing")
    program.caveats += _caveats(program, replay)
    headers = [writer.header for writer in writers.values()]
    files = [*headers, *sorted(Path(__file__).parent.glob("support.[ch]"))]
    if fault:
        files, headers = [*files, *FAULT_FILES], [*headers, FAULT_FILES[-1]]
        (folder / "REPORT.md").write_text(bug_report(trace, fault), "utf-8")
    for path in files:
        shutil.copyfile(path, folder / path.name)
    includes = "".join(f'#include "{header.name}"\n' for header in headers)
    about = _ABOUT_A_FAULT if fault else _ABOUT
    (folder / "repro.c").write_text(f"{about}{_origin(trace)}\n{includes}\n{program.text()}")
    libraries = "\n".join(writer.libraries() for writer in writers.values())
    sources, names = (" ".join(f.name for f in files if f.suffix == end) for end in (".c", ".h"))
    makefile = _MAKEFILE.format(libraries=libraries, sources=f"repro.c {sources}", headers=names)
    (folder / "Makefile").write_text(makefile)
    return Written(program.checks, program.left_out, replay)


def _caveats(program: Program, replay: Report | str) -> list[str]:
    """What would keep a replay from a match though nothing differs, on any device."""
    if isinstance(program, FaultProgram):
        return program.own_caveats()
    index, skipped = program.trace.index, () if isinstance(replay, str) else replay.skipped
    reasons = {each.kind: each.reason for each in reversed(skipped) if each.kind in _INHERITED}
    caveats = list(reasons.values())
    if not program.checks:
        caveats.append("there is no result to compare")
    elif index.launches and not program.kernel_checks:
        caveats.append("no result of a kernel is compared")
    if index.signal and (isinstance(replay, str) or replay.mismatches):
        caveats.append(f"the recorded program died of signal {index.signal}, and this one did not")
    return caveats


def _origin(trace: Trace) -> str:
    lines = [
        f"Recorded on {fact['name']}; {fact['platform']}; driver {fact['driver']}"
        for fact in trace.facts("device")
    ]
    return "".join(c.comment(line) + "\n" for line in dict.fromkeys(lines))


def _write_process(program: Program, process: int, writers: dict[str, ReproWriter]) -> None:
    for step, call in program.trace.steps(process):
        if isinstance(call, Annotation):
            for writer in writers.values():
                writer.annotation(call)
        elif API_OF.get(call.function) in writers:  # so no name in the C comes from the trace
            if isinstance(program, FaultProgram) and step & ENTERS:
                program.before(call)
            try:
                writers[API_OF[call.function]].step(step, call)
            except UnreplayableError as error:
                program.leave_out(call.id, f"{call.function}: {error}")
    for writer in writers.values():
        writer.finish()
    if isinstance(program, FaultProgram):
        program.finish()
