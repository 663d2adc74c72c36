import contextlib
from pathlib import Path

import click

from offtrace.tracer.own_process import tune_for_reading
from offtrace.ui.cli.common import FILE, Range, force_option, open_trace, say


@click.command("export")
@click.argument("files", metavar="FILE...", type=FILE, nargs=-1, required=True)
@click.option("-o", "--output", type=FILE, metavar="OUT.json", required=True, help="What to write.")
@click.option("--calls", type=Range(), default="0:", help="Only from call A to before call B.")
@force_option
def command(
    files: tuple[Path, ...], output: Path, calls: tuple[int, int | None], force: bool
) -> None:
    """Write a timeline that Perfetto opens. Several files share one.

    \b
    Example:
      offtrace export rank*.offtrace -o job.json
    """
    tune_for_reading()
    from offtrace.tracer.analysis.export import json_pieces
    from offtrace.tracer.files import check_output, other_kind, written_whole

    with contextlib.ExitStack() as stack:
        traces = [stack.enter_context(open_trace(path)) for path in files]
        check_output(output, other_kind("a timeline", b'"traceEvents"'), files, force=force)
        with written_whole(output) as file:
            for piece in json_pieces(traces, *calls):
                file.write(piece.encode(errors="backslashreplace"))  # still valid JSON
    timed = all(trace.meta.get("timing") for trace in traces)
    hint = "" if timed else ". For tracks of the device, record with --timing"
    say(f"wrote {output}; open it in Perfetto{hint}")
