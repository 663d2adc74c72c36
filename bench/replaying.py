"""The speed of replay and of the tools built on it."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from bench import blocks
from bench.figures import Figure, MissingError, SpoiltError
from bench.processes import run
from bench.workbench import OFFTRACE, ROOT, Bench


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


def diff(build: Callable[[Bench], blocks.Program], bench: Bench) -> Iterator[Figure]:
    """Times are from start to exit."""
    count, (command, env) = bench.scaled(20_000), build(bench)
    bench.record(*command, count, "launches", env=env)
    each = run(OFFTRACE, "diff", bench.trace, bench.trace, env=env).seconds / count
    yield Figure("`diff`, for a launch with one small buffer", each * 1e3, "ms", at_most=0.5)


def diff_in_cuda(bench: Bench) -> Iterator[Figure]:
    """The driver of the tests would take most of the time, in switching threads."""
    if not blocks.has_cuda_gpu():
        raise MissingError("an NVIDIA GPU, and nvcc on the PATH")
    yield from diff(blocks.cuda, bench)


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


ROWS = {
    "replay": cheap_calls,
    "diff": partial(diff, blocks.opencl),
    "diff-openmp": partial(diff, blocks.openmp),
    "diff-cuda": diff_in_cuda,
    "reduce": reduce,
}
