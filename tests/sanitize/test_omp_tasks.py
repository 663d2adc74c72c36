"""Races around `nowait` are found from the program's tasks, however they happened to run."""

from offtrace.replay.tools.sanitize.sanitizer import sanitize
from support import openmp
from support.commands import record

# By the function that has the fault: its rule and words of the message.
FAULTS = {
    "no_depend": ("queue-race", "reads bytes of x[0:N] (argument 1) that launch 0"),
    "no_region": ("queue-race", "reads bytes of x[:N] (argument 1) that launch 2"),
    "early_exit": ("queue-race", "of x[0:N] that launch 4"),
    "through_host": ("queue-race", "of x[0:N] (argument 0) that launch"),
    "reused_input": ("host-race", "the host changed or freed x[0:N]"),
    "never_awaited": ("host-race", "copies back y[0:N], and the host never waits"),
}


def sanitized(folder, *arguments, flags=("--sanitize",)):
    command = openmp.build("faults/task_faults", folder), *arguments
    return sanitize(record(folder / "t", *command, flags=flags, env=openmp.ENVIRONMENT))


def test_each_race_is_named(tmp_path):
    findings = sanitized(tmp_path).findings
    assert [(f.rule, f.severity) for f in findings] == [(r, "error") for r, _ in FAULTS.values()]
    for finding, (name, (_, words)) in zip(findings, FAULTS.items(), strict=True):
        assert words in finding.message
        assert finding.site["function"] == name


def test_dependences_and_waits_mend_them(tmp_path):
    report = sanitized(tmp_path, "fixed")
    assert (report.findings, report.unchecked) == ([], [])


def test_an_ordinary_trace_lists_both_rules_as_unchecked(tmp_path):
    report = sanitized(tmp_path, "fixed", flags=())
    assert report.findings == []
    assert {("queue-race",), ("host-race",)} <= {each.rules for each in report.unchecked}
