"""A run on a GPU is held against the same kernels on the host plugin."""

import pytest

from offtrace.replay import replay
from offtrace.replay.tools.diff.runs import diff
from offtrace.tracer.errors import OfftraceError
from support import editing

EM_CUDA = b"\xbe\0"


def as_if_on_a_gpu(trace, output, *, is_wrong=False):
    def on_gpu(note):
        return note | {"platform": "NVIDIA GPU"} if note.get("fact") == "device" else note

    def change(call):
        call.entry_notes = [*map(on_gpu, call.entry_notes)]
        for note in call.notes("images"):
            image = bytes(note["images"][0])
            note["images"].insert(0, image[:18] + EM_CUDA + image[20:])
            note["targets"].insert(0, "NVIDIA GPU")
        for note in call.notes("output") if is_wrong else ():
            note["data"] = bytes(len(note["data"]))

    return editing.edited(trace, output, change, facts=on_gpu)


@pytest.mark.parametrize(("is_wrong", "status"), [(False, "same"), (True, "different")])
def test_diff_on_the_host(omp_trace, tmp_path, is_wrong, status):
    trace = as_if_on_a_gpu(omp_trace("saxpy"), tmp_path / "t", is_wrong=is_wrong)
    assert diff(trace, device="host").status == status


def test_no_device_of_another_kind_is_taken_unasked(omp_trace, tmp_path):
    with pytest.raises(OfftraceError, match=r"finds no GPU here.*--device host"):
        replay(as_if_on_a_gpu(omp_trace("saxpy"), tmp_path / "t"))
    with pytest.raises(OfftraceError, match="build the program with both targets"):
        replay(omp_trace("saxpy"), device="gpu")
