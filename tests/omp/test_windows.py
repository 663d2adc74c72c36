"""Windows that open on awkward state. test_random_programs.py has the usual kinds."""

import pytest

from offtrace.replay import replay
from support import openmp


@pytest.mark.parametrize("llvm", [19, 22])
def test_blocks_whose_names_went_with_their_library(tmp_path, llvm):
    trace = openmp.record_program("dlopen_library", tmp_path, llvm=llvm, flags=["--launches=1:"])
    report = replay(trace)
    assert (report.status, report.launches) == ("match", 1), report
