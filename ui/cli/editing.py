"""The flags of `replay` that change a kernel's launches, or time them."""

import re
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, duration_text, printable
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.cli.common import FILE, ValueType, together

if TYPE_CHECKING:
    from offtrace.replay.backends.shared.changes import Edit
    from offtrace.replay.engine.report import Report
    from offtrace.replay.engine.timings import Times


class _Sizes(ValueType):
    name = "N,N"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, ...]:
        if value == "auto" and param and param.name == "local_size":
            return ()
        parts = re.split(r"\s*[,x]\s*", str(value).strip())
        if not all(part.isdecimal() for part in parts):
            self.fail(f"{value!r} is not a list of sizes; write it as 64 or 16,16")
        return tuple(map(int, parts))


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [[part.strip() for part in text.split("=", 1)] for text in given]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise click.BadParameter("write it as 2=0.5, or with the parameter's name as radius=3")
    return dict(pairs)


_COUNT = click.IntRange(1)
editing_options = together(
    click.option("--kernel", metavar="NAME", help="The kernel to change or time."),
    click.option(
        "--source",
        type=FILE,
        metavar="FILE",
        help="Its edited source: .cl; .cu, PTX or a cubin; for OpenMP, the rebuilt program.",
    ),
    click.option("--build-options", default="", metavar="TEXT", help="Add to the recorded ones."),
    click.option(
        "--arg",
        "args",
        multiple=True,
        callback=_pairs,
        metavar="INDEX=VALUE",
        help="Change an argument, by its index or its name.",
    ),
    click.option("--global", "global_size", type=_Sizes(), help="Work-items or threads in all."),
    click.option(
        "--local", "local_size", type=_Sizes(), help="Those of a group or block, or auto."
    ),
    click.option("--teams", type=_COUNT, metavar="N", help="OpenMP's teams, or CUDA's blocks."),
    click.option("--threads", type=_COUNT, metavar="N", help="Threads in each of those."),
    click.option("--repeat", type=_COUNT, metavar="N", help="Time N runs, beside unchanged ones."),
)
_CHANGES = ("source", "build_options", "args", "global_size", "local_size", "teams", "threads")


def edit_from(flags: dict[str, Any]) -> "Edit":
    from offtrace.replay.backends.shared.changes import Changes, Edit

    changes = Changes.given(**{name: flags[name] for name in _CHANGES})
    if changes and flags.get("accept"):
        raise click.UsageError(
            "--accept stores results and not the changes that made them; change the program, "
            "and record it again"
        )
    return Edit(changes, flags["kernel"], flags["repeat"] or 0)


def times_text(times: "Times") -> str:
    figures = map(duration_text, (times.median_ns, times.min_ns, times.spread_ns))
    return "median {}, minimum {}, spread {}".format(*figures)


def print_timings(report: "Report") -> None:
    for timing in report.timings:
        runs = counted(timing.times.runs, "run")
        print(f"{printable(short_name(timing.kernel))}, launch {timing.launch}, {runs}:")
        if not (timing.unchanged and timing.speedup):
            print(f"  {times_text(timing.times)}")
            continue
        print(f"  unchanged  {times_text(timing.unchanged)}")
        print(f"  changed    {times_text(timing.times)}")
        doubts = ["within the noise"] * bool(timing.noise)
        doubts += ["its outputs do not match"] * (report.status == "mismatch")
        print(f"  speed-up   {timing.speedup:.2f}x{''.join(f'; {doubt}' for doubt in doubts)}")
