import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.errors import OfftraceError
from offtrace.ui.cli.common import FILE, json_option, open_trace, print_json, say
from offtrace.ui.cli.comparing import comparing_options, options_from
from offtrace.ui.cli.editing import edit_from, editing_options, print_timings
from offtrace.ui.cli.hunting import Hunt, hunting_options
from offtrace.ui.cli.progress import progress_bar
from offtrace.ui.cli.reports import print_report, report_object

if TYPE_CHECKING:
    from offtrace.replay.backends.shared.changes import Edit
    from offtrace.replay.engine.job import Options

_WORST_FIRST = (2, 1, 3, 0)


@click.command("replay")
@click.argument("files", type=FILE, nargs=-1, required=True, metavar="FILE...")
@json_option
@comparing_options
@editing_options
@hunting_options
def command(files: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """Re-issue a trace's calls without the program, and check the results.

    This runs the code in the trace: replay only what you would run. Exits with 0 for a match, 1
    for a mismatch or a crash, and 3 if something could not be replayed or compared.

    \b
    Examples:
      offtrace replay run.offtrace --device nvidia --rtol 1e-5
      offtrace replay blur.offtrace --source blur.cl --repeat 20
    """
    edit, hunt, codes = edit_from(flags), Hunt.taken_from(flags), []
    with hunt.over(files, options_from(flags)) as options:
        for file in files:
            hunt.begin(file)
            try:
                codes.append(
                    _replay_file(file, options, edit, hunt, as_json=as_json, named=len(files) > 1)
                )
            except OfftraceError as error:
                say(str(error))
                hunt.log(str(error))
                codes.append(error.exit_code)
    sys.exit(min(codes, key=_WORST_FIRST.index))


def _replay_file(
    file: Path, options: "Options", edit: "Edit", hunt: Hunt, *, as_json: bool, named: bool
) -> int:
    from offtrace.replay.engine.report import EXIT_CODES, Note
    from offtrace.replay.tools.replay import replay_edited

    said = []

    def say_notes(message: object) -> None:
        hunt.hear(message)
        if isinstance(message, Note):
            say(message.text)
            said.append(message.text)

    with open_trace(file) as trace:
        with progress_bar("Replaying", len(trace)) as advance:
            report = replay_edited(trace, options, edit, on_message=say_notes, on_progress=advance)
        hunt.log(report)
        if as_json:
            print_json(report_object(report) | hunt.keys)
        else:
            print_report(report, named=named, said=said)
            print_timings(report)
        sys.stdout.flush()
        hunt.conclude(trace, options, report)
    return EXIT_CODES[report.status]
