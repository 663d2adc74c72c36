"""What `record` and `attach` share: their options, and the summary that they print."""

import re
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, shell_words, size_text
from offtrace.ui.cli.common import Range, ValueType, force_option, say, together

if TYPE_CHECKING:
    from offtrace.tracer.recorder.recording import Recording

_SMALLEST_LIMIT = 64_000

Ranks = list[tuple[int, int | None]]


class _Size(ValueType):
    name = "SIZE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        parts = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).lower())
        if not parts:
            self.fail(f"{value!r} is not a size; write it as 500M, 2G or 1.5GiB")
        power = " kmgt".index(parts[2] or " ")
        size = int(float(parts[1]) * (1024 if parts[3] else 1000) ** power)
        if size < _SMALLEST_LIMIT:
            self.fail(f"{value} leaves no room for calls; allow 64k or more")
        return size


class _RankList(ValueType):
    name = "LIST"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> Ranks:
        ranks: Ranks = []
        for part in str(value).replace(" ", "").split(","):
            if (ends := re.fullmatch(r"(\d+)-(\d+)", part)) and int(ends[1]) <= int(ends[2]):
                ranks.append((int(ends[1]), int(ends[2]) + 1))
            elif re.fullmatch(r"\d+|\d*:\d*", part):
                ranks.append(Range().convert(part, param, ctx))
            else:
                self.fail(f"{value!r} is not a list of ranks; write it as 0,2,8-11")
        return ranks


def is_chosen(ranks: Ranks | None, environment: dict[str, str]) -> bool:
    from offtrace.tracer.recorder.ranks import job_rank

    rank = job_rank(environment) or 0
    return not ranks or any(first <= rank and (end is None or rank < end) for first, end in ranks)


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
    if recording.calls:
        following = shell_words(["offtrace", "dump" if calls_only else "replay", recording.path])
        say(f"recorded {totals(recording)}; next: {following}")
    elif not recording.failures:
        say(why_empty.replace("{path}", str(recording.path)))
