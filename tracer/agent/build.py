"""Builds the agent and the other C libraries. Installing runs this, and so does `make`."""

import os
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgpack

from offtrace.tracer import agent
from offtrace.tracer.agent import generate
from offtrace.tracer.api.registry import APIS
from offtrace.tracer.api.table import Table

HERE = Path(__file__).parent
COMPILE_FLAGS = "-std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -fPIC -pthread -fvisibility=hidden"
LINK_FLAGS = "-shared -pthread -static-libgcc -Wl,-z,defs,-z,now,-z,nodelete"


def build(destination: Path) -> None:
    """`CC` and `CFLAGS` are honoured."""
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination) as folder:
        scratch = Path(folder)
        for name, text in generate.c_sources(APIS).items():
            (scratch / name).write_text(text)
        folders = [scratch, HERE / "core", *(HERE / api.name for api in APIS)]
        _build_library(scratch / agent.AGENT_LIBRARY, folders)
        # Without initfirst, the constructors of the program's libraries would run before the gate.
        _build_library(scratch / agent.GATE_LIBRARY, [HERE / "gate"], "-Wl,-z,initfirst")
        _build_library(scratch / agent.INJECTOR_LIBRARY, [HERE / "injector"])
        _build_library(scratch / agent.BLOCKS_LIBRARY, [HERE / "blocks"])
        (scratch / agent.HOOKS_SCRIPT).write_text(generate.hooks_script(APIS))
        (scratch / agent.TABLE_FILE).write_bytes(msgpack.packb(Table.of(APIS).to_plain()))
        # Renamed into place, since a running program may have the old libraries mapped.
        others = agent.BLOCKS_LIBRARY, agent.GATE_LIBRARY, agent.HOOKS_SCRIPT, agent.TABLE_FILE
        for name in (*others, agent.INJECTOR_LIBRARY, agent.AGENT_LIBRARY):
            (scratch / name).replace(destination / name)


def _build_library(output: Path, folders: list[Path], *link_flags: str) -> None:
    includes = ("-iquote", HERE, "-iquote", HERE / "core", "-iquote", output.parent)

    def compiled(source: Path) -> Path:
        result = output.with_name(f"{source.parent.name}-{source.stem}.o")
        _run_compiler(COMPILE_FLAGS, *includes, "-c", source, "-o", result)
        return result

    sources = [source for folder in folders for source in sorted(folder.glob("*.c"))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(compiled, sources))
    _run_compiler(LINK_FLAGS, *link_flags, *objects, "-ldl", "-o", output)


def _run_compiler(flags: str, *words: str | Path) -> None:
    command = f"{os.environ.get('CC', 'cc')} {flags} {os.environ.get('CFLAGS', '')}"
    subprocess.run([*shlex.split(command), *words], check=True)


if __name__ == "__main__":
    build(agent.BUILT)
