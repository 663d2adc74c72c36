"""How the time of each command grows with what a trace holds."""

import shutil
from collections.abc import Iterator
from functools import partial

from bench.figures import Figure
from bench.openmp import CLANG, OFFLOAD
from bench.processes import Word, run
from bench.workbench import OFFTRACE, Bench

_ANY_VERDICT = (0, 1, 3)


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
    f"more-{kind}": partial(_growth, kind)
    for kind in ("buffers", "mappings", "svm", "allocations", "maps")
}
