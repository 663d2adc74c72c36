"""A runtime or a layout that offtrace does not know is called unknown, and is never blamed."""

import shutil
from pathlib import Path

import pytest

from offtrace.tracer import Trace
from support import openmp
from support.commands import offtrace, record
from support.once import made_once

RUNTIME = Path(f"/usr/lib/llvm-{openmp.NEWEST}/lib/libomptarget.so")


@pytest.fixture
def vendors_window(tmp_path_factory):
    """Intel's runtime has no version in its name."""

    def make(folder):
        script = 'LD_PRELOAD="$LD_PRELOAD $0" exec "$1"'
        command = "sh", "-c", script, shutil.copy(RUNTIME, folder), openmp.build("globals", folder)
        return record(folder / "t", *command, flags=["--launches=0:"], env=openmp.ENVIRONMENT)

    return made_once(tmp_path_factory, "vendors-runtime", make)


def test_its_table_of_mappings_is_not_asked_for(vendors_window):
    with Trace(vendors_window) as trace:
        assert "libomptarget.so, is unknown" in trace.facts("gap")[0]["text"]
        assert not any(trace.calls(functions=["omp_get_mapped_ptr"]))
        assert not any(call.note("maps") for call in trace.calls())


@pytest.mark.parametrize("program", [None, "verdicts/unknown_arguments"])
def test_each_command_says_so(vendors_window, omp_trace, tmp_path, program):
    trace = omp_trace(program) if program else vendors_window
    for words in (
        ("replay", trace),
        ("extract", trace, "--launch=0", "-o", tmp_path / "capsule"),
        ("repro", trace, "-o", tmp_path / "repro"),
        ("tune", trace),
        ("diff", trace, trace),
    ):
        done = offtrace(*words, expect=None)
        assert done.returncode in (2, 3), words
        assert "unknown to offtrace" in done.stdout + done.stderr, words
