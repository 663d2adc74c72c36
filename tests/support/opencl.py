"""Builds the OpenCL test programs and the test driver."""

import shutil
from pathlib import Path

from support.commands import record, run
from support.once import built_once

PROGRAMS = Path(__file__).parents[1] / "programs" / "opencl"
DRIVER_SOURCES = sorted((PROGRAMS.parent / "drivers").glob("*.c"))
LIBRARIES = ("-Wl,--as-needed", "-lOpenCL", "-lpthread", "-ldl", "-lm")
OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"


def names_in(folder):
    """As `build` takes them: "saxpy", "verdicts/racy"."""
    sources = sorted((PROGRAMS / folder).glob("*.c"))
    return [str(source.relative_to(PROGRAMS).with_suffix("")) for source in sources]


def compile_c(output, *words):
    done = run("cc", "-O1", "-Wall", "-Wextra", "-Werror", f"-I{PROGRAMS}", *words, "-o", output)
    assert done.returncode == 0, done.stderr
    return output


def build(name, folder):
    source = PROGRAMS / f"{name}.c"
    return built_once(
        source, (), lambda at: compile_c(at / source.stem, source, *LIBRARIES), folder
    )


def build_driver(folder):
    """Name the result in OCL_ICD_VENDORS."""
    return compile_c(folder / "libmock.so", "-shared", "-fPIC", *DRIVER_SOURCES, "-ldl")


def record_program(name, folder, *arguments, **options):
    """Leaves only the trace: a replay must not need the program or its files."""
    home = folder / "program"
    home.mkdir()
    trace = folder / f"{Path(name).name}.offtrace"
    record(trace, build(name, home), *arguments, cwd=home, **options)
    shutil.rmtree(home)
    return trace
