"""What the rows share: a device, a folder, built programs, and runs that are checked."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from bench.figures import MissingError, SpoiltError
from bench.processes import Run, Word, run
from offtrace.tracer import Trace
from offtrace.tracer.api.notes import GAP

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "bench" / "programs"
OFFTRACE = Path(sys.executable).with_name("offtrace")
MOST_MEGABYTES = 400

_BUILT = ROOT / "build" / "bench"


class Platform(NamedTuple):
    """An OpenCL platform, and its first device."""

    number: int
    name: str
    device_number: int  # among the devices of all platforms
    device: str
    is_gpu: bool


@dataclass
class Bench:
    folder: Path  # emptied after each row
    scale: float
    platform_number: int | None

    def scaled(self, amount: float) -> int:
        return max(1, round(amount * self.scale))

    @property
    def trace(self) -> Path:
        """Where `record` writes."""
        return self.folder / "run.offtrace"

    @cached_property
    def platform(self) -> Platform:
        """The one that was asked for, or else the first GPU's, or else the first."""
        lines = run(self.program("platforms")).output.splitlines()
        fields = (line.split("\t") for line in lines)
        found = [Platform(int(a), b, int(c), d, e == "GPU") for a, b, c, d, e in fields]
        wanted = [each for each in found if self.platform_number in (None, each.number)]
        if not wanted:
            raise MissingError("an OpenCL device; `offtrace devices` lists them")
        return max(wanted, key=lambda platform: platform.is_gpu)

    def program(
        self, name: str, compiler: str = "cc", flags: Sequence[str] = ("-lOpenCL", "-pthread")
    ) -> Path:
        """Builds bench/programs/NAME.c once."""
        source, program = PROGRAMS / f"{name}.c", _BUILT / name
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            _BUILT.mkdir(parents=True, exist_ok=True)
            headers = ROOT / "tests" / "programs" / "opencl"
            draft = program.with_suffix(f".{os.getpid()}")
            run(
                tool(compiler),
                "-O2",
                "-Wall",
                "-Wextra",
                "-I",
                headers,
                source,
                *flags,
                "-o",
                draft,
            )
            draft.replace(program)
        return program

    def opencl(self, name: str, *arguments: Word) -> list[Word]:
        """The command for one of our OpenCL programs, whose first argument is the platform."""
        return [self.program(name), self.platform.number, *arguments]

    def record(
        self,
        *command: Word,
        calls: Mapping[str, int] | None = None,
        flags: Sequence[str] = (),
        **options: Any,
    ) -> Run:
        """Fails unless the trace is complete, with exactly the given counts of `calls`."""
        self.trace.unlink(missing_ok=True)  # else the timed run would include deleting it
        done = run(OFFTRACE, "record", "-o", self.trace, *flags, "--", *command, **options)
        check_trace(self.trace, calls or {})
        return done

    def replay(self, **options: Any) -> Run:
        """Fails unless it is a match."""
        return run(OFFTRACE, "replay", self.trace, **options)

    def sanitize(self) -> Run:
        """Fails if it finds an error. An ordinary trace leaves some rules unchecked."""
        return run(OFFTRACE, "sanitize", "--no-oclgrind", self.trace, expect=(0, 3))

    def under_peer(self, flags: str, *command: Word) -> Run:
        """Runs under the Intercept Layer, and fails unless that wrote its files."""
        logs = self.folder / "peer"
        peer = tool_in("CLILOADER", "the cliloader of Intel's Intercept Layer")
        done = run(peer, "-q", "-f", "--dump-dir", logs, *flags.split(), *command)
        if not any(path.stat().st_size for path in logs.glob("*")):
            raise SpoiltError(f"`cliloader {flags}` logged nothing")
        shutil.rmtree(logs)
        return done


def check_trace(path: Path, calls: Mapping[str, int]) -> None:
    with Trace(path) as trace:
        index, functions = trace.index, trace.table.functions
        found = {functions[f].name: totals.calls for f, totals in index.functions.items()}
        faults = [fact["text"] for fact in trace.facts(GAP)]
    faults += ["it is truncated"] * (index.ending == "truncated") + ["it has no call"] * (not found)
    faults += [
        f"it has {found.get(name, 0):,} of {count:,} calls of {name}"
        for name, count in calls.items()
        if found.get(name) != count
    ]
    if faults:
        raise SpoiltError(f"the trace is not whole: {'; '.join(faults)}")


def tool(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise MissingError(f"{name} on the PATH")


def tool_in(variable: str, meaning: str) -> str:
    if found := shutil.which(os.environ.get(variable, "")):
        return found
    raise MissingError(f"{variable} set to {meaning}")
