"""The programs that are tried on a GPU, and how each is built."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from support import opencl, openmp
from support.commands import run

CUDA_PROGRAMS = opencl.PROGRAMS.with_name("cuda")


@dataclass(frozen=True)
class Program:
    api: str
    source: Path

    @property
    def name(self):
        return f"{self.api}/{self.source.stem}"

    @property
    def environment(self):
        if self.api != "openmp":
            return {}
        return {"OMP_TARGET_OFFLOAD": "MANDATORY"} | openmp.own_environment(self.source)

    def executable(self, folder):
        return folder / self.name / self.source.stem

    def command(self, folder):
        """None if it was not built."""
        if self.api == "python":
            return [sys.executable, self.source]
        return [self.executable(folder)] if self.executable(folder).exists() else None

    def build(self, folder, omp_cc, nvcc):
        """Gives the compiler's complaint, or None."""
        if self.api == "python":
            return None
        output = self.executable(folder)
        output.parent.mkdir(parents=True, exist_ok=True)
        if self.api == "opencl":
            commands = [["cc", "-O1", "-g", self.source, *opencl.LIBRARIES, "-o", output]]
        elif self.api == "cuda":
            commands = [[*shlex.split(nvcc), "-g", self.source, "-lcuda", "-o", output]]
        else:
            compiler = [*shlex.split(omp_cc), "-O1", "-g"]
            compiler += ["--driver-mode=g++"] if self.source.suffix == ".cpp" else []
            commands = openmp.build_commands(self.source, compiler, output.parent)
        for command in commands:
            if (done := run(*command)).returncode:
                return done.stderr
        return None


def all_programs():
    """Fortran is left out, since few Flangs can target a GPU."""
    sources = [
        *(("opencl", source) for source in sorted(opencl.PROGRAMS.glob("*.c"))),
        *(("openmp", source) for source in sorted(openmp.PROGRAMS.glob("*.c*"))),
        ("openmp", openmp.SAMPLES / "heat.c"),
        *(("cuda", source) for source in sorted(CUDA_PROGRAMS.glob("*.cu"))),
        ("cuda", openmp.SAMPLES / "diffuse.cu"),
        *(("python", source) for source in sorted(CUDA_PROGRAMS.glob("*.py"))),
        ("python", openmp.SAMPLES / "train.py"),
    ]
    return [Program(api, source) for api, source in sources]
