"""How the time of each command grows with what a trace holds."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bench import blocks
from bench.attach import running
from bench.browser import Terminal
from bench.figures import Figure
from bench.processes import Word, run
from bench.workbench import OFFTRACE, Bench, check_trace
from offtrace.tracer import Trace

_ANY_VERDICT = (0, 1, 3)


class Case(NamedTuple):
    what: str
    build: Callable[[Bench], blocks.Program]
    kinds: Sequence[str]
    few: int  # launches
    differs_when_idle: bool = False  # `attach` knows its allocations only under `record --idle`


CASES = {
    "launches": Case("launches", blocks.opencl, ["reads", "launches"], 300),
    "opencl": Case(
        "OpenCL objects", blocks.opencl, ["svm", "mappings", "objects", "queues", "buffers"], 200
    ),
    "openmp": Case(
        "OpenMP blocks", blocks.openmp, ["launches", "allocations", "structs", "maps"], 200, True
    ),
    "cuda": Case("CUDA allocations", blocks.cuda, ["launches", "allocations"], 200),
}


def timed_commands(bench: Bench, case: Case, count: int) -> Iterator[tuple[str, float]]:
    """Runs each in turn, and gives its name and its seconds."""
    (out := bench.folder / "output").mkdir(parents=True)
    program = case.build(bench)
    command, env = [*program.command, count, *case.kinds], program.env
    trace, last, half = bench.trace, count - 1, f"{count // 2}:{count}"
    recorded = bench.record(*command, env=env)
    yield "record", recorded.seconds
    with Trace(trace) as opened:
        kernel = next(opened.calls(where=lambda calls: calls.launch == last)).kernel or ""
    yield "replay", bench.replay(env=env).seconds
    recordings: dict[str, list[Word]] = {
        "--last": [count // 2 + 1],
        "--launches": [half],
        "--sanitize": ["--keep-outputs", "--timing"],
    }
    for flag, words in recordings.items():
        made = out / flag.strip("-")
        done = run(OFFTRACE, "record", flag, *words, "-o", made, "--", *command, env=env)
        check_trace(made, {})
        yield f"record {flag}", done.seconds
    rolling: list[Word] = [OFFTRACE, "record", "--last", count // 2 + 1, "-o", out / "rolled", "--"]
    with running(bench, *rolling, *command, env=env) as target:
        target.ask("")
        done = run(OFFTRACE, "save", target.pid, "-o", out / "saved")
    yield "save", done.seconds
    starters: dict[str, list[Word]] = {"attach": []}
    if case.differs_when_idle:
        starters["attach when idle"] = [OFFTRACE, "record", "--idle", "-o", os.devnull, "--"]
    for name, starter in starters.items():
        with running(bench, *starter, *command, env=env) as target:
            target.ask("")
            words = [target.pid, "--launches", f"0:{count}", "--force", "-o", out / "attached"]
            done = run(OFFTRACE, "attach", *words, env=env)
        yield name, done.seconds
    commands: dict[str, list[Word]] = {
        **{name: [trace] for name in ("info --verify", "dump", "stats", "check")},
        "export": [trace, "-o", out / "timeline.json"],
        "replay --find-nan": [trace],
        "replay --accept": [out / "accepted", out / "launches"],
        "sanitize": ["--no-oclgrind", "--no-compute-sanitizer", out / "sanitize"],
        "diff": [trace, trace],
        "extract": [trace, "--launch", half, "-o", out / "capsule"],
        "unpack": [trace, "--launch", last, "-o", out / "unpacked"],
        "tune": [trace, "--kernel", kernel, "--budget", "0.01"],
        "history": [trace, recorded.output.strip(), "--element", 0, "--dtype", "float32"],
        "history --launch": [last, trace],
        "reduce": [trace, "--fault", "nan", "--dtype", "float32", "-o", out / "small"],
        "repro": [trace, "-o", out / "repro"],
    }
    for name, words in commands.items():
        words = [*name.split(), *words]
        yield name, run(OFFTRACE, *words, env=env, expect=_ANY_VERDICT, discard_output=True).seconds
    shutil.rmtree(out)
    with contextlib.closing(Terminal(trace)) as terminal:
        seconds = terminal.seconds_until("Findings +[^ C]") + terminal.seconds_until("History", "4")
    yield "view", seconds


def _growth(case: Case, bench: Bench) -> Iterator[Figure]:
    count = bench.scaled(case.few)
    sizes = [(replace(bench, folder=bench.folder / str(n)), n) for n in (count, 10 * count)]
    # The two sizes take turns, so that a change in the machine's speed affects both.
    turns = zip(*(timed_commands(own, case, n) for own, n in sizes), strict=True)
    ratios = [(many / few, name) for (name, few), (_, many) in turns]
    ratio, worst = max(ratios)
    what = f"ten times the {case.what}: the worst of {len(ratios)} commands"
    yield Figure(what, ratio, at_most=11, remark=f"`{worst}`")


ROWS = {f"more-{name}": partial(_growth, case) for name, case in CASES.items()}
