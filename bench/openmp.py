"""What recording adds to an OpenMP launch. The program times its own loop."""

from collections.abc import Iterator, Sequence

from bench.figures import Figure
from bench.processes import Word, run
from bench.workbench import Bench, tool_in

CLANG = "clang-22"
OFFLOAD = ("-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu")
_LAUNCHES_ON_HOST, _LAUNCHES_ON_GPU = 100_000, 20_000


def _compare(
    bench: Bench, case: str, program: Word, count: int, threads: int, **limits: str
) -> Iterator[Figure]:
    command: Sequence[Word] = program, count, threads
    env = {"OMP_TARGET_OFFLOAD": "MANDATORY", **limits}
    untraced = float(run(*command, env=env).output)
    yield Figure(f"a `target` launch, {case}", untraced / count * 1e6, "µs")
    calls = {"__tgt_target_kernel": count * threads + 1}
    recorded = float(bench.record(*command, calls=calls, env=env).output)
    yield Figure(f"recorded / untraced, {case}", recorded / untraced, at_most=1.15)


def on_host(bench: Bench) -> Iterator[Figure]:
    """On a small machine, only a kernel with one thread leaves the recorder a core."""
    loop = bench.program("target", CLANG, OFFLOAD), bench.scaled(_LAUNCHES_ON_HOST), 1
    yield from _compare(bench, "thread limit 4", *loop, OMP_THREAD_LIMIT="4")
    yield from _compare(bench, "thread limit 1", *loop, OMP_THREAD_LIMIT="1", OMP_NUM_TEAMS="1")


def on_gpu(bench: Bench) -> Iterator[Figure]:
    """The program may be built elsewhere, since few machines with a GPU have a Clang for it."""
    program = tool_in("GPU_TARGET", "bench/programs/target.c, built for the GPU")
    count = bench.scaled(_LAUNCHES_ON_GPU)
    yield from _compare(bench, "from one thread", program, count, 1)
    yield from _compare(bench, "from each of 4 threads", program, count, 4)


ROWS = {"openmp": on_host, "openmp-gpu": on_gpu}
