"""What `replay`, `check` and `sanitize` share to take a job's traces together."""

import os
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from offtrace.tracer.analysis.text import printable
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.recorder.job_traces import RankTrace, own_output, ranks_text, summary_of
from offtrace.tracer.recorder.ranks import has_other_ranks
from offtrace.ui.cli.common import say, styled

if TYPE_CHECKING:
    from offtrace.tracer.trace.stacks import Site

T = TypeVar("T")

FAILED = "error"
_EXIT_CODES = {FAILED: 2, "mismatch": 1, "faulty": 1, "incomplete": 3, "match": 0, "clean": 0}


def for_this_rank(output: Path | None) -> Path | None:
    return output and own_output(output, os.environ)


def is_named(job: Sequence[RankTrace]) -> bool:
    """Whether the output must say which trace it is about. A launcher mixes its ranks' output."""
    return len(job) > 1 or job[0].rank is not None


def origin(trace: RankTrace, job: Sequence[RankTrace]) -> dict[str, Any]:
    """The keys that a line of JSON gains."""
    return {"file": str(trace.path), "rank": trace.rank} if is_named(job) else {}


def attempt(job: Sequence[RankTrace], work: Callable[[Path], T]) -> dict[RankTrace, T | None]:
    """One bad trace among several is reported, and gives None."""
    results: dict[RankTrace, T | None] = dict.fromkeys(job)
    for trace in job:
        try:
            results[trace] = work(trace.path)
        except OfftraceError as error:
            if len(job) == 1:
                raise
            say(str(error))
    return results


def merged(
    found: Mapping[RankTrace, Iterable[T]], job: Sequence[RankTrace], key: Callable[[T], Hashable]
) -> list[tuple[T, str]]:
    """What several ranks have in common comes once. Each item has " on ranks 0-3", or ""."""
    groups: dict[tuple[Hashable, int], tuple[T, list[RankTrace]]] = {}
    for trace, items in found.items():
        seen: dict[Hashable, int] = {}
        for item in items:  # two findings of one trace stay two
            seen[key(item)] = repeat = seen.get(key(item), -1) + 1
            groups.setdefault((key(item), repeat), (item, []))[1].append(trace)
    return [
        (item, printable(f" on {ranks_text(traces, job)}") * is_named(job))
        for item, traces in groups.values()
    ]


def place_of(site: "Site | None", message: str) -> Hashable:
    """Ranks make the same mistake on the same line, with sizes and objects of their own."""
    return (site["file"], site["line"]) if site and site["line"] else message


def conclude(statuses: Mapping[RankTrace, str], *, as_json: bool) -> NoReturn:
    """Exits with the worst code."""
    if len(statuses) > 1:
        is_share = has_other_ranks(os.environ)
        summary = summary_of(statuses, list(_EXIT_CODES), names_absent=not is_share)
        if as_json:
            say(summary)
        else:
            print(styled(f"{len(statuses)} traces:", bold=True), printable(summary))
    sys.exit(next(code for status, code in _EXIT_CODES.items() if status in statuses.values()))
