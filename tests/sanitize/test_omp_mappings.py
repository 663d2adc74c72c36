"""Each fault of OpenMP's kernels and mappings is named, and its mended twin is not."""

import pytest

from offtrace.replay.tools.sanitize.sanitizer import sanitize
from support import openmp
from support.commands import record

PROGRAM = "faults/mapping_faults"
# By the function that has the fault: its rule, its severity and words of the message.
SURVIVABLE = {
    "long_map": ("out-of-bounds", "error", "x[0:n] (1,040 bytes) reaches past the end of the host"),
    "overrun": ("out-of-bounds", "error", "wrote 4 bytes past the end of argument 0 (y), y[0:n]"),
    "raw_overrun": ("out-of-bounds", "error", "wrote 4 bytes before the start"),
    "split": ("out-of-bounds", "error", "reads bytes past the end of argument 1 (u), u[0:first]"),
    "never_sent": ("uninitialised-read", "error", "of 1,024 bytes, which nobody wrote"),
    "clobber": ("uninitialised-read", "error", "512 bytes from offset 512"),
    "never_fetched": ("stale-host-data", "error", "was unmapped before anything read it"),
    "overwritten": ("stale-host-data", "error", "was overwritten with the host's copy"),
    "not_updated": ("stale-device-data", "error", "4 bytes from offset 28"),
    "global_not_updated": ("stale-device-data", "warning", "old values of factor"),
    "not_a_number": ("nan", "warning", "ratio"),
}
LINES = {
    "overrun": "y[i] = i;",
    "raw_overrun": "raw[i] = i;",
    "split": "sum += u[i];",
    "never_sent": "y[i] += x[i];",
    "unmapped": "y[i] += !y[i] ? *unused : from[i];",
    "shallow": "y[i] += list.data[i];",
    "fatal_overrun": "y[i] = -i;",
    "null_pointer": "nowhere[y[0] % N] = 1;",
}


def sanitized(folder, *arguments, flags=("--sanitize",), **options):
    command = openmp.build(PROGRAM, folder), *arguments
    trace = record(folder / "t", *command, flags=flags, env=openmp.ENVIRONMENT, expect=None)
    return sanitize(trace, **options)


def line_inside(finding):
    lines = openmp.source_of(PROGRAM).read_text().splitlines()
    return finding.kernel_site and lines[finding.kernel_site["line"] - 1].strip()


def test_the_faults_that_a_program_survives(tmp_path):
    findings = sanitized(tmp_path, ",".join(SURVIVABLE)).findings
    found = [(each.site["function"], each.rule, each.severity) for each in findings]
    assert found == [(name, *about[:2]) for name, about in SURVIVABLE.items()]
    for name, finding in zip(SURVIVABLE, findings, strict=True):
        assert SURVIVABLE[name][2] in finding.message
        assert line_inside(finding) == LINES.get(name)


@pytest.mark.parametrize(
    ("mode", "rule", "words"),
    [
        ("unmapped", "unmapped-pointer", "from points to memory that nothing mapped"),
        ("shallow", "unmapped-pointer", "list, at offset 8, holds a host address"),
        ("conflict", "map-conflict", "(512 bytes), which is still mapped"),
        ("null_pointer", "crash", "Segmentation fault"),
        ("fatal_overrun", "out-of-bounds", "wrote 2,096,128 bytes past the end"),
        ("endless", "hang", "the program never saw it end"),
    ],
)
def test_the_faults_that_end_it(tmp_path, mode, rule, words):
    (finding,) = sanitized(tmp_path, mode, timeout=1 if rule == "hang" else None).findings
    assert (finding.rule, finding.severity, finding.site["function"]) == (rule, "error", mode)
    assert words in finding.message
    assert line_inside(finding) == LINES.get(mode)
    if mode == "conflict":
        assert finding.allocation_site["line"] == finding.site["line"] - 2


def test_the_mended_twins_are_clean(tmp_path):
    report = sanitized(tmp_path, "all", "fixed")
    assert (report.findings, report.unchecked, report.launches) == ([], [], 18)


def test_an_ordinary_trace_lists_what_it_cannot_show(tmp_path):
    report = sanitized(tmp_path, "not_updated", flags=())
    assert report.findings == []
    assert [each.rules for each in report.unchecked] == [("stale-device-data",)]
