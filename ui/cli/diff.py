import contextlib
import dataclasses
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, printable
from offtrace.tracer.own_process import tune_process
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.cli.common import FILE, json_option, open_trace, print_fields, print_json, styled
from offtrace.ui.cli.compare_options import compare_options
from offtrace.ui.cli.progress import progress_bar
from offtrace.ui.cli.reports import print_findings

if TYPE_CHECKING:
    from offtrace.replay.tools.diff.outcome import CallRef, Diff, FirstDifference

_COLOURS = {"same": "green", "different": "red", "incomplete": "yellow"}
_SHOWN = 8


@click.command("diff")
@click.argument("a", type=FILE)
@click.argument("b", type=FILE, required=False)
@json_option
@compare_options
@click.option("--device-b", metavar="D", help="Replay B, or A a second time, on this one.")
def command(a: Path, b: Path | None, as_json: bool, **flags: Any) -> None:
    """Name the first launch whose outputs differ between two runs.

    Given one trace, it compares the recording with a replay on --device, or that replay with one
    on --device-b. This runs the code in the traces. Exits with 0 if the runs agree, 1 if they
    differ, and 3 if something could not be compared.

    \b
    Examples:
      offtrace diff good.offtrace bad.offtrace
      offtrace diff run.offtrace --device portable --device-b nvidia --rtol 1e-5
    """
    tune_process()
    from offtrace.replay.tools.diff.outcome import EXIT_CODES
    from offtrace.replay.tools.diff.runs import diff

    with (
        open_trace(a) as first,
        open_trace(b) if b else contextlib.nullcontext() as second,
        progress_bar("Comparing", len(first)) as advance,
    ):
        outcome = diff(first, second, on_progress=advance, **flags)
    if as_json:
        print_json({"status": outcome.status, **dataclasses.asdict(outcome)})
    else:
        _print(outcome)
    sys.exit(EXIT_CODES[outcome.status])


def _print(outcome: "Diff") -> None:
    print_fields([("A", outcome.a), ("B", outcome.b)])
    verdict = styled(outcome.status, fg=_COLOURS[outcome.status], bold=True)
    if first := outcome.first_difference:
        print(f"{verdict}: {printable(first.message)}")
        _print_causes(first)
    else:
        launches = counted(outcome.launches, "launch", "launches")
        print(
            f"{verdict}: no output differs in {launches} and {counted(outcome.checks, 'read-back')}"
        )
    _print_unpaired("A", outcome.only_in_a)
    _print_unpaired("B", outcome.only_in_b)
    print_findings("skipped", "yellow", [(each.call, each.reason) for each in outcome.skipped])
    for note in outcome.notes:
        print(f"  note: {printable(note)}")


def _print_causes(first: "FirstDifference") -> None:
    differed = {name.replace("_", " "): how for name, how in first.differed.items()}
    for name, how in differed.items():
        if how:
            print(f"  other {name}: {printable(how)}")
    if same := [name for name, how in differed.items() if not how]:
        print(f"  the same: {', '.join(same)}")
    for line in first.advice:
        print(f"  {printable(line)}")


def _print_unpaired(side: str, calls: Sequence["CallRef"]) -> None:
    def title(call: "CallRef") -> str:
        return f"{call.function} of {short_name(call.kernel)}" if call.kernel else call.function

    counts, firsts = Counter(map(title, calls)), {title(call): call for call in reversed(calls)}
    for name in sorted(counts, key=lambda name: firsts[name].launch is None)[:_SHOWN]:
        others = f" and {counts[name] - 1:,} more" * (counts[name] > 1)
        print(f"  only in {side}: call {firsts[name].call}{others}, {printable(name)}")
    if len(counts) > _SHOWN:
        print(f"  … and {len(counts) - _SHOWN:,} more kinds of call; --json lists them")
