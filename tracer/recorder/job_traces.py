"""Finds the traces that a job's recorders wrote, and sums their results up by rank."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import AnyPath
from offtrace.tracer.recorder.output import before_suffix
from offtrace.tracer.recorder.ranks import has_other_ranks, job_rank, job_size
from offtrace.tracer.trace.reader import Trace

_PATTERNS = {"{rank}": r"(\d+)", "{pid}": r"\d+", "{host}": r"[^/]+"}
_PLACEHOLDER = re.compile(r"(\{rank\}|\{pid\}|\{host\})")


class RankTrace(NamedTuple):
    path: Path
    rank: int | None = None
    ranks: int | None = None  # how many the job had, if its launcher said


def job_traces(*names: AnyPath, env: Mapping[str, str] | None = None) -> list[RankTrace]:
    """A name may hold {rank}, {pid} and {host}, as it did for `record`.

    With {rank}, it stands for every rank's trace. Under a launcher, each rank takes its own, and
    a share of the rest if there are more traces than ranks.
    """
    paths = [path for name in names for path in _expanded(os.fspath(name), env or os.environ)]
    if len(paths) == 1 and not _PLACEHOLDER.search(os.fspath(names[0])):
        return [RankTrace(paths[0])]
    return list(map(_described, dict.fromkeys(paths)))


def _described(path: Path) -> RankTrace:
    try:
        with Trace(path) as trace:
            return RankTrace(path, trace.meta.get("rank"), trace.meta.get("ranks"))
    except OfftraceError:  # whoever uses it says what is wrong
        return RankTrace(path)


def _expanded(name: str, environment: Mapping[str, str]) -> list[Path]:
    parts = _PLACEHOLDER.split(name)
    if len(parts) == 1 or os.path.exists(name):
        return [Path(name)]
    pattern = "".join(_PATTERNS.get(part) or re.escape(part) for part in parts)
    wildcard = "".join("*" if part in _PATTERNS else glob.escape(part) for part in parts)
    matches = filter(None, (re.fullmatch(pattern, each) for each in glob.glob(wildcard)))
    found = sorted((int(match[1]) if match.lastindex else 0, match[0]) for match in matches)
    if "{rank}" in parts and has_other_ranks(environment):
        own, size = job_rank(environment) or 0, job_size(environment)
        found = [each for each in found if own == (each[0] % size if size else each[0])]
        name = name.replace("{rank}", str(own))
    if not found:
        raise OfftraceError(f"there is no trace {name}; give the name that `record -o` was given")
    return [Path(path) for _, path in found]


def own_output(name: Path, environment: Mapping[str, str]) -> Path:
    """Keeps the ranks of a launcher from writing one file."""
    text = os.fspath(name)
    if has_other_ranks(environment) and "{rank}" not in text:
        text = before_suffix(text, "{rank}")
    return Path(text.replace("{rank}", str(job_rank(environment) or 0)))


def ranks_text(traces: Iterable[RankTrace], job: Sequence[RankTrace]) -> str:
    """Such as "ranks 0-3,7", or the files' names if ranks do not tell the job's traces apart."""
    if not is_by_rank(job):
        return ", ".join(str(trace.path) for trace in traces)
    ranks = sorted(trace.rank or 0 for trace in traces)
    return f"rank{'s' * (len(ranks) > 1)} {_runs_text(ranks)}"


def is_by_rank(job: Sequence[RankTrace]) -> bool:
    return len({trace.rank for trace in job} - {None}) == len(job)


def _runs_text(numbers: Sequence[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def summary_of(
    statuses: Mapping[RankTrace, str], worst_first: Sequence[str], *, names_absent: bool = True
) -> str:
    """Such as "mismatch on rank 2; match on ranks 0-1,3"."""
    job, parts = list(statuses), []
    for status in worst_first:
        if some := [trace for trace in job if statuses[trace] == status]:
            parts.append(f"{status} {'on' if is_by_rank(job) else 'for'} {ranks_text(some, job)}")
    size = max(trace.ranks or 0 for trace in job) if names_absent and is_by_rank(job) else 0
    if absent := sorted(set(range(min(size, 1 << 20))) - {trace.rank for trace in job}):
        parts.append(f"no trace was given of rank{'s' * (len(absent) > 1)} {_runs_text(absent)}")
    return "; ".join(parts)
