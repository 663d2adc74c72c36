"""The statistics as tables, for `stats` and for the browser."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offtrace.tracer.analysis.stats import Stats, UsageStats
from offtrace.tracer.analysis.text import counted, duration_text, size_text
from offtrace.tracer.model.effects import CLOCKS
from offtrace.tracer.trace.stacks import is_in_backward_pass
from offtrace.tracer.trace.symbols import short_name

_NONE = "–"  # noqa: RUF001
_MOST_SITES, _LONGEST_SITE = 20, 60


class Figures(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]  # a name, then figures
    weights: Sequence[int]  # each row's share, drawn as a bar
    remark: str = ""


def time_text(nanoseconds: int | None) -> str:
    return _NONE if nanoseconds is None else duration_text(nanoseconds)


def _ratio_text(ratio: float | None) -> str:
    return _NONE if ratio is None else f"{ratio:.2f}×"  # noqa: RUF001


def figures_of(stats: Stats) -> Iterator[Figures]:
    tables = (
        _ranks(stats),
        _kernels(stats),
        _transfers(stats),
        _devices(stats),
        _sites(stats),
        _lines(stats.lines),
        _variables(stats.variables),
        _functions(stats),
    )
    return (table for table in tables if table.rows)


def _functions(stats: Stats) -> Figures:
    return Figures(
        "Function",
        ("Calls", "Total", "Mean", "Std dev", "Max"),
        [
            (
                f.name,
                f"{f.calls:,}",
                *map(time_text, (f.total_ns, f.mean_ns, f.deviation_ns, f.max_ns)),
            )
            for f in stats.functions
        ],
        [f.total_ns for f in stats.functions],
    )


def _kernels(stats: Stats) -> Figures:
    kernels, several = stats.kernels, len(stats.ranks) > 1
    clocks = dict.fromkeys(k.clock for k in kernels if k.clock)
    headings: Sequence[str]
    if not clocks:
        headings, weights = ("Launches", "In calls"), [k.launches for k in kernels]
        rows = [[short_name(k.name), f"{k.launches:,}", time_text(k.host_ns)] for k in kernels]
        remark = "Ranked by launches. For times on the device, record with --timing."
        if all(rank.timing for rank in stats.ranks):
            remark = (
                "No device time came: the queues are older than the recording, or had not finished."
            )
    else:
        headings = ("Launches", "Total", "Mean", "Std dev", "Max")
        weights = [k.device_ns or 0 for k in kernels]
        rows = [
            [
                short_name(k.name),
                f"{k.launches:,}",
                *map(time_text, (k.device_ns, k.mean_ns, k.deviation_ns, k.max_ns)),
            ]
            for k in kernels
        ]
        remark = f"These are {' or '.join(CLOCKS[clock] for clock in clocks)}."
        if untimed := sum(k.launches - k.timed_launches for k in kernels):
            remark += f" No time came for {counted(untimed, 'launch', 'launches')}."
    for row, kernel in zip(rows, kernels, strict=True):
        row += [_ratio_text(kernel.imbalance)] * several
    return Figures("Kernel", (*headings, *["Imbalance"] * several), rows, weights, remark)


def _transfers(stats: Stats) -> Figures:
    rows = [
        (
            t.direction,
            f"{t.count:,}",
            size_text(t.bytes),
            size_text(t.mean_bytes),
            time_text(t.total_ns),
            _NONE if t.bytes_per_second is None else f"{size_text(t.bytes_per_second)}/s",
        )
        for t in stats.transfers
    ]
    by_host = any(t.clock == "host" for t in stats.transfers)
    remarks = ["Times are the host's, of the calls that waited for a transfer."] * by_host
    remarks += [
        f"Only {size_text(t.timed_bytes)} {t.direction} had a time."
        for t in stats.transfers
        if 0 < t.timed_bytes < t.bytes
    ]
    return Figures(
        "Transfer",
        ("Count", "Bytes", "Mean", "Time", "Bandwidth"),
        rows,
        [t.bytes for t in stats.transfers],
        " ".join(remarks),
    )


def _devices(stats: Stats) -> Figures:
    several = len(stats.ranks) > 1
    rows = [
        (
            f"{d.file}: " * several + d.name,
            *map(time_text, (d.busy_ns, d.idle_ns)),
            size_text(d.peak_bytes),
        )
        for d in stats.devices
    ]
    return Figures("Device", ("Busy", "Idle", "Peak memory"), rows, ())


def _sites(stats: Stats) -> Figures:
    sites = stats.sites[:_MOST_SITES]
    rows = [
        (
            site.name[:_LONGEST_SITE] + "…" * (len(site.name) > _LONGEST_SITE),
            f"{site.calls:,}",
            time_text(site.total_ns),
            size_text(site.bytes_to_device),
            size_text(site.bytes_from_device),
            site.most_time_in,
        )
        for site in sites
    ]
    remarks = []
    if more := len(stats.sites) - len(sites):
        remarks.append(f"`stats --json` lists {more:,} more.")
    if not all(site.line or is_in_backward_pass(site.function) for site in sites):
        remarks.append("For lines, build the program with -g.")
    headings = "Calls", "Total", "To device", "From device", "Most time in"
    return Figures("Call site", headings, rows, [s.total_ns for s in sites], " ".join(remarks))


def _lines(lines: Sequence[UsageStats]) -> Figures:
    rows = [(u.name, f"{u.calls:,}", time_text(u.total_ns), *_moved(u)) for u in lines]
    headings = "Calls", "Total", "To device", "From device"
    unknown = sum(usage.unknown_calls for usage in lines)
    remark = f"What {counted(unknown, 'call')} moved is unknown, and no table counts it."
    weights = [usage.total_ns for usage in lines]
    return Figures("Source line", headings, rows, weights, remark * bool(unknown))


def _variables(variables: Sequence[UsageStats]) -> Figures:
    rows = [[u.name, f"{u.allocations:,}", f"{u.transfers:,}", *_moved(u)] for u in variables]
    weights = [u.bytes_to_device + u.bytes_from_device for u in variables]
    headings = ["Mapped", "Transfers", "To device", "From device"]
    if any(u.declaration for u in variables):
        headings.append("Declared")
        rows = [[*row, u.declaration or ""] for row, u in zip(rows, variables, strict=True)]
    return Figures("Variable", headings, rows, weights)


def _moved(usage: UsageStats) -> tuple[str, str]:
    if usage.unknown_calls:
        return "unknown", "unknown"
    return size_text(usage.bytes_to_device), size_text(usage.bytes_from_device)


def _ranks(stats: Stats) -> Figures:
    rows = [
        (
            r.file if r.rank is None else f"{r.rank}: {r.file}",
            time_text(r.duration_ns),
            time_text(r.in_calls_ns),
            f"{r.launches:,}",
            time_text(r.busy_ns),
            size_text(r.bytes),
        )
        for r in stats.ranks
    ]
    return Figures(
        "Rank",
        ("Duration", "In calls", "Launches", "Device busy", "Moved"),
        [*rows, ("imbalance", *map(_ratio_text, stats.imbalance.values()))] * (len(rows) > 1),
        (),
        "An imbalance is the largest rank's figure over the mean.",
    )
