"""What recording adds to an OpenMP launch, without start-up and without the host's drift."""

from collections.abc import Iterator

from bench.figures import Figure
from bench.processes import Word
from bench.turns import step_seconds
from bench.workbench import OFFTRACE, Bench, check_trace, tool_in

CLANG = "clang-22"
OFFLOAD = ("-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu")
_TURNS = 11
# A turn overfills the rings, so that it includes the recorder's work.
_LAUNCHES_ON_HOST, _LAUNCHES_ON_GPU = 20_000, 2_000


def _compare(
    bench: Bench, case: str, program: Word, count: int, threads: int, *settings: str
) -> Iterator[Figure]:
    env = "env", "OMP_TARGET_OFFLOAD=MANDATORY", *settings
    record, turns = (OFFTRACE, "record", "--force", "-o", bench.trace, "--"), bench.scaled(_TURNS)
    commands = (*env, program, threads), (*env, *record, program, threads)
    untraced, recorded = step_seconds(commands, turns, count)
    check_trace(bench.trace, {"__tgt_target_kernel": turns * count * threads + 1})
    yield Figure(f"a `target` launch, {case}", untraced / count * 1e6, "µs")
    yield Figure(f"recorded / untraced, {case}", recorded / untraced, at_most=1.15)


def on_host(bench: Bench) -> Iterator[Figure]:
    """On a small machine, only a kernel with one thread leaves the recorder a core."""
    loop = bench.program("target", CLANG, OFFLOAD), _LAUNCHES_ON_HOST, 1
    yield from _compare(bench, "thread limit 4", *loop, "OMP_THREAD_LIMIT=4")
    yield from _compare(bench, "thread limit 1", *loop, "OMP_THREAD_LIMIT=1", "OMP_NUM_TEAMS=1")


def on_gpu(bench: Bench) -> Iterator[Figure]:
    """The program may be built elsewhere, since few machines with a GPU have a Clang for it."""
    program = tool_in("GPU_TARGET", "bench/programs/target.c, built for the GPU")
    yield from _compare(bench, "from one thread", program, _LAUNCHES_ON_GPU, 1)
    # Unbound, an untraced launch takes 120 to 400 µs, depending on where the threads happen to run.
    bound = "OMP_PLACES=cores", "OMP_PROC_BIND=close"
    yield from _compare(bench, "from each of 4 threads", program, _LAUNCHES_ON_GPU, 4, *bound)


ROWS = {"openmp": on_host, "openmp-gpu": on_gpu}
