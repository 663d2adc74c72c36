import os
import sys
from itertools import islice
from typing import TYPE_CHECKING, Unpack

import click

from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.own_process import tune_process
from offtrace.tracer.recorder.options import Options
from offtrace.ui.cli.common import say
from offtrace.ui.cli.recording import Ranks, is_chosen, recording_options, report

if TYPE_CHECKING:
    from offtrace.tracer.recorder.recording import Recording

_OWN_FAILURE = 125
_NO_CALL = (
    "no CUDA, OpenCL or OpenMP offload call was seen, so {path} is empty. The program may not have "
    "used a device, or be linked statically"
)


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    metavar="FILE",
    help="The trace; it may hold {pid}, {host} and {rank}.  [default: PROGRAM.offtrace]",
)
@click.option("--idle", is_flag=True, help="Only keep track of state, for a later `attach`.")
@click.option(
    "--no-kernel-cache",
    "kernel_cache",
    flag_value=False,
    default=True,
    help="Turn frameworks' caches of binaries off, so that the trace has the kernels' source.",
)
@recording_options
@click.argument(
    "program",
    type=click.Path(readable=False),
    nargs=-1,
    required=True,
    metavar="-- PROGRAM [ARG]...",
)
def command(
    output: str | None,
    idle: bool,
    kernel_cache: bool,
    ranks: Ranks | None,
    program: tuple[str, ...],
    **options: Unpack[Options],
) -> None:
    """Run a program and record its calls, and those of its children.

    Exits as the program did; with 125 if offtrace failed, 126 if the program cannot be run and
    127 if it was not found.

    \b
    Examples:
      offtrace record -o run.offtrace -- ./program --size 1024
      offtrace record --launches 5000:5010 -- ./program
      offtrace record --last 1000 --stop-on nan -o bug.offtrace -- ./program
      mpirun -n 4 offtrace record -o 'run.{rank}.offtrace' -- ./program
    """
    from offtrace.tracer.recorder import procfs
    from offtrace.tracer.recorder.launch import record, run_unrecorded

    # Python sets LC_CTYPE for itself in the C locale; the program must not inherit that.
    environment = procfs.environment(os.getpid())
    if not is_chosen(ranks, environment):
        run_unrecorded(program, environment)
    _point_out_late_options(program)
    tune_process()
    has_window = options["launches"] or options["kernel"]
    said: set[str] = set()

    def warn(text: str) -> None:
        said.add(text)
        say(f"warning: {text}")

    told: list[Recording] = []

    def tell(recording: "Recording") -> None:
        """After a stop, the program may run on for hours."""
        recording.warnings[:] = [text for text in recording.warnings if text not in said]
        is_explained = idle or has_window or said
        why_empty = "no call was recorded, so {path} is empty" if is_explained else _NO_CALL
        if not told or (recording.failures and not told[0].failures):
            report(recording, calls_only=options["calls_only"], why_empty=why_empty)
        told.append(recording)

    recording = record(
        program,
        output,
        idle=idle,
        kernel_cache=kernel_cache,
        env=environment,
        started=_offer_attach if idle and not has_window else None,
        on_gap=warn,
        finished=tell if options["last"] or options["stop_on"] else None,
        forward_signals=True,
        **options,
    )
    tell(recording)
    # Everything is closed. Python's own clean-up would add a tenth to a short run.
    os._exit(recording.exit_status or (_OWN_FAILURE if recording.failures else 0))


def _point_out_late_options(program: tuple[str, ...]) -> None:
    """In `record ./program -o run.offtrace`, the option goes to the program."""
    before = sys.argv[1 : -len(program)]
    is_flag = {
        name: param.is_flag
        for param in command.params
        if isinstance(param, click.Option)
        for name in param.opts
    }
    late: list[str] = []
    arguments: list[str] = []
    words = iter(program)
    for word in words:
        name, has_value, _ = word.partition("=")
        group = [word] if has_value or is_flag.get(name, True) else [word, *islice(words, 1)]
        # After `--` the options are probably meant for the program, unless they name a trace.
        is_ours = name in is_flag and ("--" not in before or group[-1].endswith(".offtrace"))
        (late if is_ours else arguments).extend(group)
    if late:
        fixed = suggested(*(word for word in before if word != "--"), *late, "--", *arguments)
        say(
            f"note: {late[0]} follows the program, so the program gets it. If it is for "
            f"offtrace, run {fixed}"
        )


def _offer_attach(pid: int) -> None:
    say(f"idle; to record, run: offtrace attach {pid}")
