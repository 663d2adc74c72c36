"""Reading images. The cubin is nvcc's, from a recorded trace."""

from pathlib import Path

import pytest

from offtrace.replay.backends.cuda.unordered import is_unordered
from offtrace.tracer import Trace
from offtrace.tracer.api.cuda import images, notes
from support import cuda

KERNEL = "apply(int* const*, int const*)"
PTX = b""".visible .global .align 4 .u32 counter = 3;
.const .align 4 .b8 table[64];
.visible .entry add(.param .u64 p) { atom.global.add.u32 %r1, [%rd1], 1; }
"""


@pytest.fixture(scope="module")
def cubin():
    with Trace(Path(__file__).with_name("traces") / "globals.offtrace") as trace:
        (code,) = trace.notes(notes.CODE)
        return images.parts_for(bytes(code["data"]), 90)[0].data()


@pytest.mark.parametrize("packing", [None, "lz4", "zstd"])
def test_a_gpu_gets_the_variables_of_the_code_that_it_would_run(cubin, packing):
    fatbin = cuda.fatbin((80, PTX, packing), (90, cubin, packing))
    assert sorted(images.variables_in(fatbin, 90)) == ["factor", "table"]
    assert images.variables_in(fatbin, 120) == ["counter", "table"]
    assert images.variables_in(fatbin, 75) == []


def test_a_damaged_image_is_told_from_an_empty_one(cubin):
    with pytest.raises(images.DamagedImageError):
        images.variables_in(cubin[:200], 90)


def test_only_float_atomics_leave_the_order_open(cubin):
    assert is_unordered([cubin], KERNEL) is False
    instructions = images.Elf(cubin).kernels()["_Z5applyPKPiPKi"]
    start = cubin.index(instructions)
    float_reduction = cubin[:start] + b"\xa6\x79" + cubin[start + 2 :]
    assert is_unordered([float_reduction], KERNEL) is True
    assert is_unordered([PTX], "add") is False
    assert is_unordered([PTX.replace(b"add.u32", b"add.f32")], "add") is True
