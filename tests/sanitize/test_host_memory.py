"""OpenCL's host races and unsent data, which need `record --sanitize`."""

import pytest

from offtrace.replay import sanitize
from offtrace.tracer import record
from support import opencl
from support.once import made_once

SOURCE = opencl.PROGRAMS.parent / "sanitize" / "host_memory.c"


@pytest.fixture
def report_on(tmp_path_factory, tmp_path):
    def build(folder):
        return opencl.compile_c(folder / "host_memory", "-g", SOURCE, *opencl.LIBRARIES)

    def report(*arguments, **options):
        command = [made_once(tmp_path_factory, "host_memory", build), *arguments]
        return sanitize(record(command, tmp_path / "t", **options).path, oclgrind=False)

    return report


def test_each_planted_fault_is_named_in_a_lucky_run(report_on):
    found = report_on(sanitize=True).findings
    assert [(f.site["function"], f.rule, f.severity, f.count) for f in found] == [
        ("reused", "host-race", "error", 2),
        ("wrong_queue", "host-race", "error", 1),
        ("freed_target", "host-race", "error", 1),
        ("changed_without_map", "stale-device-data", "error", 1),
        ("still_mapped", "stale-device-data", "error", 1),
        ("never_waited", "host-race", "warning", 1),
    ]
    lines = SOURCE.read_text().splitlines()
    assert 'the free of "freed_target"' in lines[found[2].other_site["line"] - 1]


def test_the_mended_twins_are_clean(report_on):
    report = report_on("mended", sanitize=True)
    assert (report.status, report.findings) == ("clean", [])


def test_a_program_with_another_allocator_is_recorded(tmp_path):
    words = "-fsanitize=address", SOURCE, *opencl.LIBRARIES
    program = opencl.compile_c(tmp_path / "program", *words)
    recording = record([program, "mended"], tmp_path / "t", sanitize=True)
    assert (recording.exit_status, recording.launches, recording.warnings) == (0, 7, [])


def test_an_ordinary_trace_lists_those_rules_as_unchecked(report_on):
    report = report_on("mended")
    gaps = [each.rules for each in report.unchecked if "record --sanitize" in each.why]
    assert (report.status, gaps) == ("incomplete", [("host-race",), ("stale-device-data",)])
