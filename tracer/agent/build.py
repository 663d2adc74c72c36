"""Builds the agent and the gate. Installing the package runs this, and so does `make`."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import msgpack

from offtrace.tracer import agent
from offtrace.tracer.agent import generate
from offtrace.tracer.api.registry import APIS
from offtrace.tracer.api.table import Table

HERE = Path(__file__).parent
FLAGS = (
    "-std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -shared -fPIC -pthread -fvisibility=hidden"
    " -Wl,-z,defs,-z,now,-z,nodelete"
)


def build(destination: Path) -> None:
    """`CC` and `CFLAGS` are honoured."""
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination) as folder:
        scratch = Path(folder)
        for name, text in generate.c_sources(APIS).items():
            (scratch / name).write_text(text)
        agent_sources = [scratch / "wrappers.c", *_sources("core", *(api.name for api in APIS))]
        _compile(scratch / agent.AGENT_LIBRARY, agent_sources)
        # Without initfirst, the constructors of the program's libraries would run before the gate.
        _compile(scratch / agent.GATE_LIBRARY, _sources("gate"), "-Wl,-z,initfirst")
        (scratch / agent.HOOKS_SCRIPT).write_text(generate.hooks_script(APIS))
        (scratch / agent.TABLE_FILE).write_bytes(msgpack.packb(Table.of(APIS).to_plain()))
        # Renamed into place, since a running program may have the old libraries mapped.
        for name in (agent.GATE_LIBRARY, agent.HOOKS_SCRIPT, agent.TABLE_FILE, agent.AGENT_LIBRARY):
            (scratch / name).replace(destination / name)


def _sources(*folders: str) -> list[Path]:
    return [path for folder in folders for path in sorted(HERE.glob(f"{folder}/*.c"))]


def _compile(output: Path, sources: list[Path], *flags: str) -> None:
    command = [*shlex.split(os.environ.get("CC", "cc")), *FLAGS.split(), *flags]
    command += shlex.split(os.environ.get("CFLAGS", ""))
    command += ["-iquote", str(HERE), "-iquote", str(HERE / "core"), "-iquote", str(output.parent)]
    subprocess.run([*command, *map(str, sources), "-ldl", "-o", str(output)], check=True)


if __name__ == "__main__":
    build(agent.BUILT)
