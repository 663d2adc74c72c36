"""`repro`: writes a trace as a C program that needs no offtrace."""

from dataclasses import dataclass
from pathlib import Path

from offtrace.replay.backends.registry import BACKENDS, apis_called
from offtrace.replay.engine.report import Skipped
from offtrace.replay.tools.arguments import (
    Progress,
    TraceOrPath,
    no_progress,
    opened,
    options_from,
)
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.repro.blanking import blanked
from offtrace.replay.tools.repro.folder import write_repro
from offtrace.tracer.files import AnyPath

_TIMEOUT_SECONDS = 60  # the trace may be that of a hang


@dataclass
class Reproducer:
    path: Path  # its folder
    checks: int  # how many results the program compares
    skipped: list[Skipped]  # what it leaves out, or the replay could not do
    notes: list[str]
    fault: Fault | None = None  # that it checks for, if the trace is a reduced one


def repro(
    path: TraceOrPath,
    output: AnyPath,
    *,
    device: str | int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    dtype: str | None = None,
    timeout: float | None = None,
    force: bool = False,
    on_progress: Progress = no_progress,
) -> Reproducer:
    """Writes the program, its data and a Makefile into a new folder. This runs the trace's code."""
    options = options_from(device, rtol, atol, dtype, timeout or _TIMEOUT_SECONDS)
    with opened(path) as trace:
        for api in apis_called(trace):
            BACKENDS[api].repro_writer()  # an API that has none is refused before the long work
        fault = Fault.of(trace)
        with blanked(trace, options) as source:
            written = write_repro(source, Path(output), options, on_progress, force=force)
    skipped, replay = {each.call: each for each in written.left_out}, written.replay
    if fault and not fault.is_wrong_result:
        notes = []
    elif isinstance(replay, str):
        notes = [
            "types are guessed, and bytes that nobody wrote are compared too, since the trace "
            f"cannot be replayed here: {replay}"
        ]
    else:
        skipped = {each.call: each for each in replay.skipped} | skipped
        notes = [f"it should fail here, as the replay did: {m.message}" for m in replay.mismatches]
    in_order = [skipped[call] for call in sorted(skipped)]
    return Reproducer(Path(output), written.checks, in_order, notes[:1], fault)
