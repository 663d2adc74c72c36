"""A trace does not hold what kernels print, so nothing passes as if that had been compared."""

import json

from offtrace.replay import replay
from support import openmp
from support.commands import offtrace, offtrace_json, record, run

PRINTS = '#define V (printf("tag %d\\n", 7), 1)'


def assert_reproducer_is_incomplete(trace, folder):
    assert "printed" in offtrace("repro", trace, "-o", folder, expect=3).stdout
    assert "INCOMPLETE" in run("make", "-s", "-C", folder, "run").stdout


def test_opencl_kernel_that_prints(opencl_program, tmp_path):
    trace = record(tmp_path / "t", opencl_program("verdicts/includes"), PRINTS, "")
    done = offtrace("replay", "--json", trace, expect=3)
    assert "tag 7" in done.stderr
    [skipped] = json.loads(done.stdout)["skipped"]
    assert "kernels printed 6 bytes" in skipped["reason"]
    offtrace("record", "-o", tmp_path / "u", "--", opencl_program("verdicts/includes"), PRINTS, "")
    assert offtrace_json("diff", trace, tmp_path / "u", expect=3)["status"] == "incomplete"
    assert_reproducer_is_incomplete(trace, tmp_path / "repro")


def test_a_kernel_that_falls_silent_on_another_set_up(opencl_program, tmp_path, monkeypatch):
    prelude = f"#ifdef LOUD\n{PRINTS}\n#else\n#define V 1\n#endif"
    loud = {"POCL_EXTRA_BUILD_FLAGS": "-DLOUD"}
    trace = record(tmp_path / "t", opencl_program("verdicts/includes"), prelude, "", env=loud)
    report = replay(trace)
    said = [*report.notes, *(each.reason for each in report.skipped)]
    assert any("has a printf, which printed nothing here" in text for text in said)


def test_openmp_kernel_that_prints(tmp_path):
    program = openmp.build("verdicts/lists_and_prints", tmp_path)
    trace = record(tmp_path / "t", program, "print", env=openmp.ENVIRONMENT)
    assert [each.kind for each in replay(trace).skipped] == ["text-not-compared"]
    assert_reproducer_is_incomplete(trace, tmp_path / "repro")
