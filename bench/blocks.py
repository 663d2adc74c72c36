"""Builds the program of each API that keeps many blocks alive; see programs/blocks.h."""

import shutil
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import NamedTuple

from bench.figures import MissingError
from bench.openmp import CLANG, OFFLOAD
from bench.processes import Word, run
from bench.workbench import PROGRAMS, ROOT, Bench


class Program(NamedTuple):
    """Its command takes a count and kinds."""

    command: list[Word]
    env: dict[str, str]


def opencl(bench: Bench) -> Program:
    return Program(bench.opencl("blocks"), {})


def openmp(bench: Bench) -> Program:
    return Program([bench.program("target_blocks", CLANG, [*OFFLOAD, "-g"])], {})


def has_cuda_gpu() -> bool:
    return bool(Path("/dev/nvidiactl").exists() and shutil.which("nvcc"))


def cuda(bench: Bench) -> Program:
    """On NVIDIA's GPU if there is one, and otherwise on the driver of the tests."""
    image, program = bench.folder / "image", bench.folder / "cuda_blocks"
    is_real = has_cuda_gpu()
    if not program.exists():
        (_build_for_gpu if is_real else _build_for_test_driver)(image, program)
    return Program([program, image], {} if is_real else {"LD_LIBRARY_PATH": str(bench.folder)})


def _build_for_gpu(image: Path, program: Path) -> None:
    run("nvcc", "-cubin", "-arch=native", PROGRAMS / "cuda_image.cu", "-o", image)
    run("nvcc", "-O2", "-cudart", "none", PROGRAMS / "cuda_blocks.c", "-lcuda", "-o", program)


def _build_for_test_driver(image: Path, program: Path) -> None:
    try:
        headers = str(distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13/include"))
    except PackageNotFoundError:
        raise MissingError("the Python package nvidia-cuda-runtime") from None
    sources, driver = ROOT / "tests" / "programs" / "cuda_driver", image.with_name("libcuda.so.1")
    cc: list[Word] = ["cc", "-O2", "-fno-math-errno", "-fPIC", "-I", sources, "-I", headers]
    name = f"-Wl,-Bsymbolic,-soname,{driver.name}"
    run(*cc, "-shared", name, *sources.glob("*.c"), "-o", driver)
    run(*cc, "-shared", PROGRAMS / "cuda_image.c", "-o", image)
    run(*cc, PROGRAMS / "cuda_blocks.c", driver, "-o", program)
