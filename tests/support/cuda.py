"""Builds the CUDA test driver and the programs for it."""

from importlib.metadata import distribution
from pathlib import Path

from support.opencl import compile_c

INCLUDE = Path(distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13/include"))
DRIVER = Path(__file__).parents[1] / "programs" / "cuda_driver"
PROGRAMS = DRIVER.with_name("cuda_host")
TRACES = Path(__file__).parents[1] / "cuda" / "traces"


def build(folder):
    """Gives the folder, which then has libcuda.so.1, `scenes` and the image of its kernels."""
    shared = "-shared", "-fPIC", f"-I{DRIVER}"
    driver = compile_c(
        folder / "libcuda.so.1",
        *(*shared, "-isystem", INCLUDE, "-O0", "-Wl,-Bsymbolic,-soname,libcuda.so.1"),
        *sorted(DRIVER.glob("*.c")),
    )
    compile_c(folder / "image.so", *shared, "-g", PROGRAMS / "image.c")
    compile_c(folder / "scenes", "-g", "-isystem", INCLUDE, PROGRAMS / "scenes.c", driver)
    return folder
