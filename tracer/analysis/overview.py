"""What a trace is, from its index alone."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from offtrace.tracer.api import notes
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.warnings import warnings_of

_DEVICE_KEYS = ("api", "name", "platform", "version", "driver")


@dataclass(frozen=True)
class Overview:
    """The fields are the keys of `info --json`."""

    format: int
    command: list[str]
    directory: str
    host: str
    rank: int | None
    environment: dict[str, str]
    ending: str
    exit_status: int | None
    stop: str | None
    duration_ns: int
    calls: int
    failed_calls: int
    counted_calls: int  # frequent queries that have no record
    unfinished_calls: list[int]
    launches: int
    run_launches: list[tuple[int, int]]  # half-open, by their numbers in the whole run
    kernels: list[str]
    processes: int
    threads: int
    devices: list[dict[str, str]]
    file_bytes: int
    data_bytes: int
    calls_only: bool
    replayable: bool
    tolerance: dict[str, Any] | None
    fault: notes.Fault | None  # that `reduce` kept
    warnings: list[str]
    unknown_functions: list[str]
    libraries: list[str]
    hooked: list[str]


def overview_of(trace: Trace) -> Overview:
    meta, index = trace.meta, trace.index
    devices = dict.fromkeys(map(itemgetter(*_DEVICE_KEYS), trace.facts(notes.DEVICE)))
    hooked = trace.facts(notes.HOOKED)
    calls_only = meta.get("calls_only", False)
    return Overview(
        format=trace.frames.version,
        command=meta.get("command", []),
        directory=meta.get("directory", ""),
        host=meta.get("host", ""),
        rank=meta.get("rank"),
        environment=meta.get("environment", {}),
        ending=index.ending,
        exit_status=index.exit_status,
        stop=next((fact["text"] for fact in trace.facts(notes.STOP)), None),
        duration_ns=index.end_ns - index.blocks[0].start_ns if index.blocks else 0,
        calls=index.calls,
        failed_calls=sum(totals.failures for totals in index.functions.values()),
        counted_calls=sum(fact["calls"] for fact in trace.facts(notes.COUNTED)),
        unfinished_calls=index.unfinished,
        launches=index.launches,
        run_launches=[(s.start, s.stop) for s in trace.run_numbers.stretches(index.launches)],
        kernels=sorted(set(trace.labels.values())),
        processes=len({pid for _, pid, _ in index.threads.values()}),
        threads=len({(pid, tid) for _, pid, tid in index.threads.values()}),
        devices=[dict(zip(_DEVICE_KEYS, device, strict=True)) for device in devices],
        file_bytes=trace.frames.size,
        data_bytes=index.data_bytes,
        calls_only=calls_only,
        replayable=index.calls > 0 and not calls_only,
        tolerance=meta.get("tolerance"),
        fault=next(iter(trace.facts(notes.FAULT)), None),
        warnings=trace_warnings(trace),
        unknown_functions=[fact["name"] for fact in trace.facts(notes.UNKNOWN_FUNCTION)],
        libraries=sorted({fact["library"] for fact in hooked} - {""}),
        hooked=sorted({name for fact in hooked for name in fact["functions"].split()}),
    )


def trace_warnings(trace: Trace) -> list[str]:
    cut = ["the trace is truncated: the calls after its last whole frame are missing"]
    return (cut if trace.index.ending == "truncated" else []) + warnings_of(trace.index.facts)
