"""Builds the CUDA test driver and the programs for it."""

import struct
from importlib.metadata import distribution
from pathlib import Path

import lz4.block
import zstandard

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


def fatbin(*parts):
    """Each part is an architecture, a cubin or PTX, and "zstd", "lz4" or None."""
    body = b""
    for architecture, code, packing in parts:
        packed, flags = {
            None: (code, 0),
            "lz4": (lz4.block.compress(code, store_size=False), 0x2000),
            "zstd": (zstandard.compress(code), 0x8000),
        }[packing]
        kind, room = 1 + code.startswith(b"\x7fELF"), -(-len(packed) // 8) * 8
        fields = kind, 64, room, len(packed), architecture, flags, len(code)
        body += struct.pack("<H2xIQI8xI8xQ8xQ", *fields) + packed.ljust(room, b"\0")
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body
