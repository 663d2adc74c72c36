"""The speed of replay and of the tools built on it, and how that grows with a trace."""

import json
import shutil
from collections.abc import Iterator
from functools import partial

from bench.calls import CLANG, OFFLOAD
from bench.figures import Figure, SpoiltError
from bench.processes import Word, run
from bench.workbench import OFFTRACE, ROOT, Bench

_ANY_VERDICT = (0, 1, 3)


def cheap_calls(bench: Bench) -> Iterator[Figure]:
    """Times are from start to exit."""
    count = bench.scaled(5_000_000)
    bench.record(*bench.opencl("arguments", count, 1), calls={"clSetKernelArg": count})
    each = bench.replay().seconds / count
    yield Figure("replay of a clSetKernelArg", each * 1e6, "µs", at_most=1)
    command = bench.opencl("launches", bench.scaled(300_000), 1)
    untraced = run(*command).seconds
    bench.record(*command)
    ratio = bench.replay().seconds / untraced
    yield Figure("replay of a loop of tiny launches / the program", ratio, at_most=1.2)


def diff(bench: Bench) -> Iterator[Figure]:
    count = bench.scaled(20_000)
    bench.record(*bench.opencl("launches", count, 1))
    each = run(OFFTRACE, "diff", bench.trace, bench.trace).seconds / count
    yield Figure("`diff`, for a launch with one small buffer", each * 1e3, "ms", at_most=0.5)


def reduce(bench: Bench) -> Iterator[Figure]:
    program, small = bench.folder / "late_fault", bench.folder / "small.offtrace"
    sources = ROOT / "tests" / "programs"
    run("cc", "-I", sources / "opencl", sources / "flight/late_fault.c", "-lOpenCL", "-o", program)
    flags, env = (
        ["--last", "1000", "--stop-on", "nan"],
        {"SAMPLE_PLATFORM": str(bench.platform.number)},
    )
    bench.record(program, flags=flags, env=env, expect=(134,))
    done = run(OFFTRACE, "reduce", "--json", bench.trace, "-o", small, "--force")
    reduction = json.loads(done.output)
    if (reduction["fault"]["kind"], reduction["launches"]) != ("nan", 1):
        raise SpoiltError(f"the reduction is not one launch with a NaN: {done.output}")
    yield Figure("`reduce` of a NaN after 20,000 launches", done.seconds, "s", at_most=60)
    yield Figure("the small trace", reduction["size"] / 1e3, "kB", at_most=100)


def _growth(kind: str, bench: Bench) -> Iterator[Figure]:
    trace, output, count = bench.trace, bench.folder / "output", bench.scaled(300)
    is_openmp = kind in ("allocations", "maps")
    program = (
        [bench.program("target_blocks", CLANG, OFFLOAD)] if is_openmp else bench.opencl("blocks")
    )
    seconds: dict[str, list[float]] = {}
    for blocks in (count, 10 * count):
        bench.record(*program, kind, blocks)
        commands: dict[str, list[Word]] = {
            **{name: [] for name in ("replay", "sanitize", "stats", "check", "dump")},
            "diff": [trace],
            "export": ["-o", output / "timeline.json"],
            "extract": ["--launch", blocks - 1, "-o", output / "capsule.offtrace"],
            "repro": ["-o", output / "repro"],
        }
        output.mkdir()
        for name, words in commands.items():
            done = run(OFFTRACE, name, trace, *words, expect=_ANY_VERDICT, discard_output=True)
            seconds.setdefault(name, []).append(done.seconds)
        shutil.rmtree(output)
    for name, (few, many) in seconds.items():
        yield Figure(f"`{name}` with ten times the {kind}", many / few, at_most=11)


ROWS = {
    "replay": cheap_calls,
    "diff": diff,
    "reduce": reduce,
    **{
        f"more-{kind}": partial(_growth, kind)
        for kind in ("buffers", "mappings", "svm", "allocations", "maps")
    },
}
