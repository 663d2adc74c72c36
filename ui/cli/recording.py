"""What `record` and `attach` share: their options, and the summary that they print."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, shell_words, size_text, stretches_text
from offtrace.tracer.errors import RecordError
from offtrace.tracer.recorder.last import SMALLEST_SIZE, parse_causes, parse_last, size_in
from offtrace.ui.cli.common import Range, ValueType, force_option, say, together

if TYPE_CHECKING:
    from offtrace.tracer.recorder.recording import Recording


@dataclass(frozen=True)
class Ranks:
    ranges: list[range]

    def __contains__(self, rank: object) -> bool:
        return any(rank in each for each in self.ranges)


class _Size(ValueType):
    name = "SIZE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if (size := size_in(str(value))) is None:
            self.fail(f"{value!r} is not a size; write it as 500M, 2G or 1.5GiB")
        if size < SMALLEST_SIZE:
            self.fail(f"{value} leaves no room for calls; allow 64k or more")
        return size


class _Checked(ValueType):
    """Text that the recorder parses itself. Here it only makes a mistake a usage error."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            self._parse(value)
        except RecordError as error:
            raise click.UsageError(str(error), ctx) from None
        return str(value)


class _RankList(ValueType):
    name = "LIST"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> Ranks:
        ranks: list[tuple[int, int | None]] = []
        for part in str(value).replace(" ", "").split(","):
            if (ends := re.fullmatch(r"(\d+)-(\d+)", part)) and int(ends[1]) <= int(ends[2]):
                ranks.append((int(ends[1]), int(ends[2]) + 1))
            elif re.fullmatch(r"\d+|\d*:\d*", part):
                ranks.append(Range().convert(part, param, ctx))
            else:
                self.fail(f"{value!r} is not a list of ranks; write it as 0,2,8-11")
        return Ranks([range(first, sys.maxsize if end is None else end) for first, end in ranks])


def is_chosen(ranks: Ranks | None, environment: dict[str, str]) -> bool:
    from offtrace.tracer.recorder.ranks import job_rank

    return not ranks or (job_rank(environment) or 0) in ranks


recording_options = together(
    click.option("--calls-only", is_flag=True, help="Leave bulk data out; it cannot replay."),
    click.option("--timing", is_flag=True, help="Add each command's time on the device."),
    click.option("--keep-outputs", is_flag=True, help="Add what each launch wrote; this is slow."),
    click.option("--sanitize", is_flag=True, help="Add evidence for `sanitize`; this is slow."),
    click.option(
        "--no-stacks", "stacks", flag_value=False, default=True, help="Leave host call stacks out."
    ),
    click.option(
        "--no-cuda", "cuda", flag_value=False, default=True, help="Leave CUDA's calls out."
    ),
    click.option("--launches", type=Range(), help="Record only from launch A to before launch B."),
    click.option(
        "--kernel",
        metavar="GLOB",
        help="Record only these kernels' launches; --launches then counts only them.",
    ),
    click.option(
        "--last",
        type=_Checked("N|SIZE|TIME", parse_last),
        help="Keep only the recent past: at least 1000 launches, up to 500M, or at least 30s.",
    ),
    click.option(
        "--stop-on",
        type=_Checked("NAN,ERROR", parse_causes),
        help="End the trace when a NaN comes back or a call fails; the program runs on.",
    ),
    click.option("--ranks", type=_RankList(), help="Record only these ranks of a job, as 0,8-11."),
    click.option(
        "--max-size", type=_Size(), help="End the trace at this size, as 500M; the program runs on."
    ),
    force_option,
)


def totals(recording: "Recording") -> str:
    return (
        f"{counted(recording.calls, 'call')}, "
        f"{counted(recording.launches, 'launch', 'launches')}, {size_text(recording.size)}"
    )


def report(recording: "Recording", *, calls_only: bool, why_empty: str) -> None:
    for failure in recording.failures:
        say(failure)
    for warning in recording.warnings:
        say(f"warning: {warning}")
    if recording.previous:
        say(f"the previous trace is now {recording.previous}")
    if recording.stop:
        say(f"stopped: {recording.stop}")
    if any(stretch.start for stretch in recording.run_launches):
        say(f"kept {stretches_text(recording.run_launches)} of the run")
    if recording.calls:
        flags = ["--find-nan"] * (recording.stop_cause == "nan")
        tool = "dump" if calls_only else "replay"
        following = shell_words(["offtrace", tool, recording.path, *flags])
        say(f"recorded {totals(recording)}; next: {following}")
    elif not recording.failures:
        say(why_empty.replace("{path}", str(recording.path)))
