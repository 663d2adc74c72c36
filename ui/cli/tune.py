from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, printable, shell_words
from offtrace.ui.cli.common import FILE, Seconds, json_option, open_trace, print_fields, print_json
from offtrace.ui.cli.editing import times_text
from offtrace.ui.cli.progress import progress_bar

if TYPE_CHECKING:
    from offtrace.replay.tools.tune.tuner import Tuning

_REJECTIONS_SHOWN = 5
_SECONDS = Seconds(most=1e6)


def _defines(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    defines: dict[str, list[str]] = {}
    for text in given:
        name, _equals, listed = text.partition("=")
        defines.setdefault(name.strip(), []).extend(listed.split(","))
    return defines


@click.command("tune")
@click.argument("file", type=FILE, metavar="CAPSULE")
@json_option
@click.option(
    "--budget", type=_SECONDS, default=20, show_default=True, metavar="SECONDS", help="To search."
)
@click.option(
    "--define",
    "defines",
    multiple=True,
    callback=_defines,
    metavar="NAME=A,B",
    help="Values of a macro to try, for OpenCL.",
)
@click.option("--kernel", metavar="NAME", help="The kernel, where the trace has several.")
@click.option("--device", metavar="D", help="An index, or part of a name, from `offtrace devices`.")
@click.option("--rtol", type=float, metavar="X", help="How far floats may move, relatively.")
@click.option("--atol", type=float, metavar="X", help="How far results may move.")
@click.option("--dtype", metavar="T", help="Compare all output as this type, such as float32.")
@click.option("--timeout", type=_SECONDS, metavar="SECONDS", help="Reject a run that takes longer.")
def command(
    file: Path,
    as_json: bool,
    budget: float,
    defines: dict[str, list[str]],
    kernel: str | None,
    **flags: Any,
) -> None:
    """Search for the fastest size of work-groups, blocks or teams that keeps the outputs.

    This runs the code in the capsule. Of several launches, the kernel's first is tuned.

    \b
    Example:
      offtrace tune blur.offtrace --budget 30 --define UNROLL=1,2,4
    """
    from offtrace.replay.tools.tune.tuner import tune

    with open_trace(file) as trace, progress_bar("Tuning", 1) as advance:
        tuning = tune(
            trace, kernel=kernel, budget=budget, defines=defines, on_progress=advance, **flags
        )
    given = {"kernel": kernel, **{key: flags[key] for key in ("device", "rtol", "atol", "dtype")}}
    same = [
        word for key, value in given.items() if value is not None for word in (f"--{key}", value)
    ]
    check = ["offtrace", "replay", file, *same, *tuning.changes.words, "--repeat", 20]
    if as_json:
        print_json(tuning.to_plain())
    else:
        _print(tuning, shell_words(check))


def _print(tuning: "Tuning", check: str) -> None:
    more = f"; {tuning.untried:,} more need a larger --budget" if tuning.untried else ""
    fields = [
        ("kernel", f"{tuning.kernel}, launch {tuning.launch}, on {tuning.device}"),
        ("tried", f"{counted(tuning.tried, 'setting')}, {len(tuning.rejections):,} rejected{more}"),
        *(
            ("rejected", f"{changes.text}: {' '.join(why.splitlines()[:2])}")
            for changes, why in list(tuning.rejections.items())[:_REJECTIONS_SHOWN]
        ),
        ("recorded", times_text(tuning.baseline.times)),
    ]
    if tuning.fastest:
        fields.append(
            ("fastest", f"{times_text(tuning.fastest[1].times)}: {tuning.fastest[0].text}")
        )
    print_fields(fields)
    if tuning.changes:
        inputs = "recorded and on random inputs" if tuning.other_inputs else "recorded inputs only"
        print(f"\n{tuning.speedup:.2f} times as fast, with the same outputs on the {inputs}.")
        print("In the program:")
        for step in tuning.best.advice:
            print(f"  {printable(step)}")
        print(f"To check it:\n  {check}")
    elif tuning.fastest and tuning.fastest[1].times.is_level_with(tuning.baseline.times):
        print("\nThe difference is only noise: keep the program as it is.")
    elif tuning.tried:
        print("\nNo other setting is both right and faster: keep the program as it is.")
    else:
        print("\nThis launch has no size to vary: its code fixes it, or it runs one work-item.")
