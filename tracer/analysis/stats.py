"""Time and bytes by function, kernel, transfer and device. The fields are `stats --json`'s keys."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from offtrace.tracer.analysis.sites import SiteStats, SiteTotals
from offtrace.tracer.analysis.survey import Flow, Survey, Usage
from offtrace.tracer.analysis.tally import Spread
from offtrace.tracer.model.effects import DIRECTIONS
from offtrace.tracer.trace.batch import batches
from offtrace.tracer.trace.reader import Trace


@dataclass(frozen=True)
class FunctionStats:
    name: str
    calls: int
    failures: int
    total_ns: int
    mean_ns: int | None
    deviation_ns: int | None
    min_ns: int | None
    max_ns: int | None


@dataclass(frozen=True)
class KernelStats:
    name: str
    launches: int
    host_ns: int  # in the calls that launch it
    timed_launches: int  # those that the rest is about
    clock: str | None
    device_ns: int | None
    mean_ns: int | None
    deviation_ns: int | None
    min_ns: int | None
    max_ns: int | None
    imbalance: float | None


@dataclass(frozen=True)
class TransferStats:
    direction: str
    count: int
    bytes: int
    mean_bytes: int
    timed_bytes: int  # those that the rest is about
    clock: str | None  # "device", or "host" for the time that the host waited
    total_ns: int | None
    bytes_per_second: int | None


@dataclass(frozen=True)
class DeviceStats:
    file: str
    label: str
    name: str
    busy_ns: int | None
    idle_ns: int | None  # between its first command and its last
    peak_bytes: int


@dataclass(frozen=True)
class UsageStats:
    name: str
    calls: int
    launches: int
    total_ns: int
    allocations: int
    transfers: int
    bytes_to_device: int
    bytes_from_device: int
    unknown_calls: int  # whose transfers the trace does not give; no figure counts those
    declaration: str | None = None  # a Fortran array's type and bounds


@dataclass(frozen=True)
class RankStats:
    file: str
    rank: int | None
    duration_ns: int
    in_calls_ns: int
    launches: int
    busy_ns: int | None
    bytes: int
    timing: bool  # was asked for


@dataclass(frozen=True)
class Stats:
    functions: list[FunctionStats]
    kernels: list[KernelStats]
    transfers: list[TransferStats]
    devices: list[DeviceStats]
    sites: list[SiteStats]
    lines: list[UsageStats]
    variables: list[UsageStats]
    ranks: list[RankStats]
    imbalance: dict[str, float | None]  # of each column of `ranks`: the largest over the mean
    unknown_calls: int  # the sum of those of `lines`


class _KernelShare(NamedTuple):
    launches: int
    host: Spread
    device: Spread
    clock: str | None


class Totals:
    """Adds up the surveys of one run's ranks, and keeps none of them."""

    def __init__(self) -> None:
        self._functions: dict[str, list[tuple[int, int, Spread]]] = defaultdict(list)
        self._kernels: dict[str, list[_KernelShare]] = defaultdict(list)
        self._flows = {direction: Flow() for direction in DIRECTIONS}
        self._lines: dict[str, Usage] = defaultdict(Usage)
        self._variables: dict[str, Usage] = defaultdict(Usage)
        self._declarations: dict[str, str] = {}
        self._sites = SiteTotals()
        self._devices: list[DeviceStats] = []
        self._ranks: list[RankStats] = []

    def add(self, survey: Survey) -> None:
        trace, file = survey.trace, str(survey.trace.path)
        for number in np.flatnonzero(survey.functions.counts).tolist():
            counts = int(survey.functions.counts[number]), int(survey.failures[number])
            name = trace.table.functions[number].name
            self._functions[name].append((*counts, survey.functions[number]))
        # Each process has its own number for a kernel's name.
        kernels: dict[str, _KernelShare] = {}
        for label in np.flatnonzero(survey.launches.counts).tolist():
            name = trace.labels.get(label, "(unknown)")
            before = kernels.get(name, _KernelShare(0, Spread(), Spread(), None))
            kernels[name] = _KernelShare(
                before.launches + int(survey.launches.counts[label]),
                before.host + survey.launches[label],
                before.device + survey.kernel_runs[label],
                survey.clocks.get(label, before.clock),
            )
        for name, share in kernels.items():
            self._kernels[name].append(share)
        self._sites.add(survey.sites)
        for direction, flow in survey.flows.items():
            self._flows[direction] += flow
        self._declarations |= survey.declarations
        for ours, theirs in ((self._lines, survey.lines), (self._variables, survey.variables)):
            for name, usage in theirs.items():
                ours[name] += usage
        busy = {device: coverage.total for device, coverage in survey.busy.items()}
        for device in sorted(busy.keys() | survey.peaks.keys()):
            span = survey.busy.get(device)
            idle = int(span.last - span.first) - busy[device] if span else None
            peak = survey.peaks[device]
            self._devices.append(DeviceStats(file, *device, busy.get(device), idle, peak))
        blocks = trace.index.blocks
        self._ranks.append(
            RankStats(
                file=file,
                rank=trace.meta.get("rank"),
                duration_ns=trace.index.end_ns - blocks[0].start_ns if blocks else 0,
                in_calls_ns=survey.in_calls_ns,
                launches=int(survey.launches.counts.sum()),
                busy_ns=sum(busy.values()) if busy else None,
                bytes=sum(flow.bytes for flow in survey.flows.values()),
                timing=bool(trace.meta.get("timing")),
            )
        )

    def stats(self) -> Stats:
        functions = [_function(name, shares) for name, shares in self._functions.items()]
        kernels = [self._kernel(name, shares) for name, shares in self._kernels.items()]
        columns = ("duration_ns", "in_calls_ns", "launches", "busy_ns", "bytes")
        return Stats(
            functions=sorted(functions, key=lambda row: -row.total_ns),
            kernels=sorted(kernels, key=lambda row: (-(row.device_ns or 0), -row.launches)),
            transfers=[_transfers(name, flow) for name, flow in self._flows.items() if flow.count],
            devices=self._devices,
            sites=self._sites.rows(),
            lines=_usages(self._lines, {}),
            variables=_usages(self._variables, self._declarations),
            ranks=self._ranks,
            imbalance={
                column: self._imbalance([getattr(rank, column) or 0 for rank in self._ranks])
                for column in columns
            },
            unknown_calls=sum(usage.unknown_calls for usage in self._lines.values()),
        )

    def _imbalance(self, shares: Sequence[int]) -> float | None:
        if len(self._ranks) < 2 or not sum(shares):
            return None
        return round(max(shares) * len(self._ranks) / sum(shares), 3)

    def _kernel(self, name: str, shares: Sequence[_KernelShare]) -> KernelStats:
        device = sum((share.device for share in shares), Spread())
        return KernelStats(
            name=name,
            launches=sum(share.launches for share in shares),
            host_ns=sum(share.host.total for share in shares),
            timed_launches=device.count,
            clock=next((share.clock for share in shares if share.clock), None),
            device_ns=device.total if device.count else None,
            mean_ns=device.mean,
            deviation_ns=device.deviation,
            min_ns=device.least,
            max_ns=device.most,
            imbalance=self._imbalance(
                [share.device.total if device.count else share.launches for share in shares]
            ),
        )


def stats_of(traces: Iterable[Trace]) -> Stats:
    """Several traces add up, as the ranks of one run."""
    totals = Totals()
    for trace in traces:
        survey = Survey(trace)
        for batch in batches(trace):
            survey.advance(batch)
        totals.add(survey)
    return totals.stats()


def _function(name: str, shares: Sequence[tuple[int, int, Spread]]) -> FunctionStats:
    calls, failures, spreads = zip(*shares, strict=True)
    s: Spread = sum(spreads, Spread())
    return FunctionStats(
        name, sum(calls), sum(failures), s.total, s.mean, s.deviation, s.least, s.most
    )


def _transfers(direction: str, flow: Flow) -> TransferStats:
    sizes = direction, flow.count, flow.bytes, flow.bytes // flow.count
    for clock, time, size in (
        ("device", flow.device_ns, flow.device_bytes),
        ("host", flow.waited_ns, flow.waited_bytes),
    ):
        if time:
            return TransferStats(*sizes, size, clock, time, size * 10**9 // time)
    return TransferStats(*sizes, 0, None, None, None)


def _usages(usages: dict[str, Usage], declarations: dict[str, str]) -> list[UsageStats]:
    rows = [
        UsageStats(name, **asdict(usage), declaration=declarations.get(name))
        for name, usage in usages.items()
    ]
    return sorted(rows, key=lambda r: (-r.total_ns, -r.bytes_to_device - r.bytes_from_device))
