import dataclasses
import signal
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

import click

from offtrace.tracer.analysis.overview import Overview, overview_of
from offtrace.tracer.analysis.text import (
    counted,
    duration_text,
    shell_words,
    size_text,
    stretches_text,
)
from offtrace.tracer.api.notes import CAPSULE
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import short_name
from offtrace.tracer.trace.verification import verify, verify_checksums
from offtrace.ui.cli.common import FILE, json_option, print_fields, print_json

_SHOWN_KERNELS = 8
_QUICKLY_CHECKED_BYTES = 1 << 24


@click.command("info")
@click.argument("file", type=FILE)
@json_option
@click.option("--verify", "thorough", is_flag=True, help="Check every checksum and record first.")
def command(file: Path, as_json: bool, thorough: bool) -> None:
    """Say what a trace holds and where it can be replayed.

    \b
    Example:
      offtrace info run.offtrace
    """
    with Trace(file) as trace:
        if thorough:
            verify(trace)
        elif trace.frames.size <= _QUICKLY_CHECKED_BYTES:
            verify_checksums(trace)
        overview = overview_of(trace)
        if as_json:
            print_json(dataclasses.asdict(overview))
        else:
            print_fields(_fields(overview, trace))


def _fields(overview: Overview, trace: Trace) -> Iterator[tuple[str, str]]:
    o = overview
    yield "Program", shell_words(o.command)
    yield "Host", o.host + (f", rank {o.rank}" if o.rank is not None else "")
    yield "Ending", _ending(o, trace.index.signal)
    yield "Stopped", o.stop or ""
    for device in o.devices:
        yield "Device", "{name} ({platform}, driver {driver})".format(**device)
    yield (
        "Calls",
        f"{o.calls:,} in {duration_text(o.duration_ns)}, from {counted(o.threads, 'thread')} in "
        f"{counted(o.processes, 'process', 'processes')}; {o.failed_calls:,} failed",
    )
    if o.counted_calls:
        yield "Counted", f"{o.counted_calls:,} more queries of CUDA's current context or device"
    yield "Unfinished", ", ".join(f"call {call}" for call in o.unfinished_calls)
    names = list(dict.fromkeys(map(short_name, o.kernels)))
    kernels = ", ".join(names[:_SHOWN_KERNELS]) + ", …" * (len(names) > _SHOWN_KERNELS)
    yield "Launches", f"{o.launches:,}" + (f"; kernels: {kernels}" if kernels else "")
    if trace.run_numbers and o.launches:
        yield "Window", f"{stretches_text([*starmap(range, o.run_launches)])} of the run"
    for fact in trace.facts(CAPSULE):
        launches = f"{counted(len(fact['launches']), 'launch', 'launches')} of {fact['trace']}"
        outputs = f"outputs from {fact['outputs']}" if fact["outputs"] else "no outputs"
        yield "Capsule", f"{launches}, from launch {min(fact['launches'], default=0)}; {outputs}"
    if fault := o.fault:
        yield "Fault", f"{fault['kind']}: {fault['message']}; it was {fault['origin']}"
    yield "Size", f"{size_text(o.file_bytes)}, format {o.format}"
    yield "Replay", _replay(o, trace)
    yield "Tolerance", _tolerance(o)
    yield "Holds", _holdings(o)
    yield "Unknown", ", ".join(o.unknown_functions)
    for warning in o.warnings:
        yield "Warning", warning


def _ending(overview: Overview, number: int | None) -> str:
    if overview.ending == "exit" and overview.exit_status is not None:
        return f"exit status {overview.exit_status}"
    if overview.ending == "signal" and number in signal.valid_signals():
        return f"killed by signal {number} ({signal.strsignal(number or 0)})"
    return overview.ending


def _replay(overview: Overview, trace: Trace) -> str:
    if overview.calls_only:
        return "not possible: recorded with --calls-only"
    if not overview.calls:
        return "not possible: no call was recorded"
    used = {trace.table.apis[function] for function in trace.index.functions}
    where = "; ".join(text for api, text in trace.table.replays_on.items() if api in used)
    return where + (", but see the warnings" if overview.warnings else "")


def _tolerance(overview: Overview) -> str:
    carried = overview.tolerance
    if not carried or not (carried["rtol"] or carried["atol"]):
        return ""
    dtype = f", as {carried['dtype']}" if carried["dtype"] else ""
    return f"rtol {carried['rtol']:g}, atol {carried['atol']:g}{dtype}, unless another is given"


def _holdings(overview: Overview) -> str:
    data = f"kernel code and buffer contents ({size_text(overview.data_bytes)} of bulk data)"
    if overview.calls_only:
        data = "kernel sources and arguments"
    variables = f"; the variables {', '.join(overview.environment)}" if overview.environment else ""
    return f"{data}; the command line, host name and paths (run in {overview.directory}){variables}"
