"""What Oclgrind adds: races between work-items, divergence, local memory and images."""

import pytest

from offtrace.replay import sanitize
from offtrace.replay.tools.sanitize.oclgrind import check
from offtrace.tracer import record
from support import opencl
from support.once import made_once


@pytest.fixture
def trace_of(tmp_path_factory):
    def recorded(*arguments):
        def make(folder):
            program = opencl.build("../sanitize/inside_kernels", folder)
            return record([program, *arguments], folder / "t.offtrace").path

        return made_once(tmp_path_factory, f"inside-kernels-{len(arguments)}", make)

    return recorded


def test_each_planted_fault_is_named_with_its_line(trace_of):
    found = sanitize(trace_of()).findings
    assert [(f.kernel, f.rule, f.severity, f.argument, f.kernel_site["line"]) for f in found] == [
        ("rotate_group", "kernel-race", "error", None, 4),
        ("total", "kernel-race", "error", 0, 10),
        ("early_return", "kernel-race", "error", None, 16),
        ("halo", "out-of-bounds", "error", None, 20),
        ("wrong_fence", "kernel-race", "warning", 0, 34),
        ("half_set", "uninitialised-read", "warning", None, 39),
        ("paint", "out-of-bounds", "error", 0, 29),
    ]
    assert found[0].kernel_line == "tile[L] = data[I];"
    assert found[0].other_kernel_site["line"] == 6
    assert "only 26 of a work-group's 32" in found[2].message


def test_the_mended_kernels_are_clean(trace_of):
    report = sanitize(trace_of("mended"))
    assert (report.status, report.findings, report.unchecked) == ("clean", [], [])


def test_without_oclgrind_its_rule_is_listed_and_images_are_a_gap(trace_of, monkeypatch):
    monkeypatch.setattr(check, "find_library", lambda: None)
    images, races = sanitize(trace_of("mended")).unchecked
    assert (images.rules, images.is_optional) == (("out-of-bounds",), False)
    assert (races.rules, races.is_optional) == (("kernel-race",), True)
