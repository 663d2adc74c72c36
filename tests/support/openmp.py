"""Builds and records the OpenMP test programs, as the lines at their top say."""

import os
import re
import shutil
from pathlib import Path

from support.commands import record, run
from support.once import built_once, made_once

PROGRAMS = Path(__file__).parents[1] / "programs" / "openmp"
SAMPLES = Path(__file__).parents[2] / "samples"
SHIM = SAMPLES / "fortran_shim.c"
NEWEST = 22  # of those that are installed for the tests
# test_programs.py takes another from here, such as 18, or "intel" with icx on the PATH.
CHOSEN = os.environ.get("TEST_OPENMP", "").strip() or NEWEST
OFFLOAD = ("-O1", "-g", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu")
INTEL = ("-O1", "-g", "-fiopenmp", "-fopenmp-targets=spir64")
COMPILERS = {".c": "clang", ".cpp": "clang++", ".f90": "flang"}
# With either limit and without the last variable, libomp hangs at the first `nowait`.
ENVIRONMENT = {
    "OMP_TARGET_OFFLOAD": "MANDATORY",
    "OMP_THREAD_LIMIT": "4",
    "KMP_DEVICE_THREAD_LIMIT": "8",
    "KMP_BLOCKTIME": "0",
    "LIBOMP_NUM_HIDDEN_HELPER_THREADS": "2",
}


def _sources(folder):
    found = sorted(path for path in (PROGRAMS / folder).iterdir() if path.suffix in COMPILERS)
    return {str(path.relative_to(PROGRAMS).with_suffix("")): path for path in found}


def names_in(folder):
    """As `build` takes them: "saxpy", "verdicts/host_fallback"."""
    return list(_sources(folder))


def source_of(name):
    """A path is its own source."""
    return name if isinstance(name, Path) else _sources(Path(name).parent)[name]


def _header(source, key):
    found = re.search(rf"^// {key}: (.*)", source.read_text(), re.MULTILINE)
    return found[1].split() if found else []


def own_environment(source):
    return dict(word.split("=") for word in _header(source, "Environment"))


def environment_of(name):
    return ENVIRONMENT | own_environment(source_of(name))


def build_commands(source, compiler, folder):
    """For the libraries that the program loads, and then for the program."""
    for library in _header(source, "Library"):
        output = folder / f"lib{Path(library).stem}.so"
        yield [*compiler, "-shared", "-fPIC", PROGRAMS / library, "-o", output]
    yield [*compiler, source, *_header(source, "Build flags"), "-o", folder / source.stem]


def _older_runtime(llvm, folder):
    """Debian installs one version's header and links at a time, so these stand in for them."""
    libraries = Path(f"/usr/lib/llvm-{llvm}/lib")
    headers = (Path(f"/usr/lib/llvm-{n}/lib/clang/{n}/include/omp.h") for n in (llvm, NEWEST))
    (folder / "omp.h").symlink_to(next(filter(Path.exists, headers)))
    (folder / "libomp.so").symlink_to(libraries / "libomp.so.5")
    (folder / "libomptarget.so").symlink_to(next(libraries.glob("libomptarget.so.*")))
    return ["-nogpulib", f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{libraries}"]


def _compile(source, folder, flags, llvm):
    compiler = [f"{COMPILERS[source.suffix]}-{llvm}", *OFFLOAD, *flags]
    # GNU ld would take most of the build's time, reading libLLVM.
    if llvm == "intel":
        compiler = ["icpx" if source.suffix == ".cpp" else "icx", *INTEL, *flags]
    else:
        compiler += _older_runtime(llvm, folder) if llvm != NEWEST else ["-fuse-ld=lld"]
    commands = []
    if source.suffix == ".f90":
        commands.append([f"clang-{NEWEST}", "-O1", "-fPIC", "-c", SHIM, "-o", folder / "shim.o"])
        compiler += ["-Xoffload-linker", folder / "shim.o"]
    for command in (*commands, *build_commands(source, compiler, folder)):
        done = run(*command, cwd=folder)
        assert done.returncode == 0, done.stderr
    return folder / source.stem


def build(name, folder, *flags, llvm=NEWEST):
    source = source_of(name)
    return built_once(source, (flags, llvm), lambda at: _compile(source, at, flags, llvm), folder)


def record_program(name, folder, *build_flags, llvm=NEWEST, env=None, **options):
    """Leaves only the trace: a replay must not need the program or its files."""
    home = folder / "program"
    home.mkdir()
    trace = folder / f"{source_of(name).stem}.offtrace"
    program = build(name, home, *build_flags, llvm=llvm)
    record(trace, program, cwd=home, env=environment_of(name) | (env or {}), **options)
    shutil.rmtree(home)
    return trace


def shared_trace(tmp_path_factory, name, llvm=NEWEST):
    return made_once(
        tmp_path_factory, f"omp{llvm}-{name}", lambda home: record_program(name, home, llvm=llvm)
    )
