"""Each fault of OpenMP's mappings is named, and its mended twin is not."""

import pytest

from offtrace.replay.tools.sanitize.sanitizer import sanitize
from support import openmp
from support.commands import record

PROGRAM = "faults/mapping_faults"
# By the function that has the fault: its rule, its severity and words of the message.
SURVIVABLE = {
    "overrun": ("out-of-bounds", "error", "wrote 4 bytes past the end of argument 0 (y), y[0:n]"),
    "raw_overrun": ("out-of-bounds", "error", "wrote 4 bytes before the start"),
    "split": ("out-of-bounds", "error", "reads bytes past the end of argument 1 (u), u[0:first]"),
    "never_sent": ("uninitialised-read", "error", "of 1,024 bytes, which nobody wrote"),
    "clobber": ("uninitialised-read", "error", "512 bytes from offset 512"),
    "never_fetched": ("stale-host-data", "error", "was unmapped before anything read it"),
    "overwritten": ("stale-host-data", "error", "was overwritten with the host's copy"),
    "not_updated": ("stale-device-data", "error", "4 bytes from offset 28"),
    "global_not_updated": ("stale-device-data", "warning", "old values of factor"),
}


def sanitized(folder, *arguments, flags=("--sanitize",)):
    command = openmp.build(PROGRAM, folder), *arguments
    return sanitize(
        record(folder / "t", *command, flags=flags, env=openmp.ENVIRONMENT, expect=None)
    )


def test_the_faults_that_a_program_survives(tmp_path):
    findings = sanitized(tmp_path, ",".join(SURVIVABLE)).findings
    found = sorted((each.site["function"], each.rule, each.severity) for each in findings)
    assert found == sorted((name, *about[:2]) for name, about in SURVIVABLE.items())
    for each in findings:
        assert SURVIVABLE[each.site["function"]][2] in each.message


@pytest.mark.parametrize(
    ("mode", "rule", "words"),
    [
        ("unmapped", "unmapped-pointer", "from points to memory that nothing mapped"),
        ("shallow", "unmapped-pointer", "list, at offset 8, holds a host address"),
        ("conflict", "map-conflict", "(512 bytes), which is still mapped"),
    ],
)
def test_the_faults_that_end_it(tmp_path, mode, rule, words):
    (finding,) = sanitized(tmp_path, mode).findings
    assert (finding.rule, finding.severity, finding.site["function"]) == (rule, "error", mode)
    assert words in finding.message
    if mode == "conflict":
        assert finding.allocation_site["line"] == finding.site["line"] - 2


def test_the_mended_twins_are_clean(tmp_path):
    report = sanitized(tmp_path, "all", "fixed")
    assert (report.findings, report.unchecked, report.launches) == ([], [], 13)


def test_an_ordinary_trace_lists_what_it_cannot_show(tmp_path):
    report = sanitized(tmp_path, "not_updated", flags=())
    assert (report.findings, [each.rules for each in report.unchecked]) == (
        [],
        [("stale-device-data",)],
    )
