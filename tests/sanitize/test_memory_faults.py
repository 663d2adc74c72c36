"""The rules that a replay with guard zones finds, on planted faults and their mended twins."""

import json
from xml.etree import ElementTree

import pytest

from offtrace.replay import extract, sanitize
from offtrace.tracer import record
from support.commands import offtrace
from support.once import made_once
from support.opencl import LIBRARIES, PROGRAMS, compile_c

SOURCE = PROGRAMS.parent / "sanitize" / "memory_faults.c"
SCENES = (
    *("past", "host_pointer", "far", "sub_buffer", "read_past", "svm", "transfers", "beta_zero"),
    *("short_upload", "counters", "read_only", "not_finite", "refused", "innocent"),
)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return made_once(
        tmp_path_factory,
        "memory_faults",
        lambda folder: compile_c(folder / "memory_faults", "-g", SOURCE, *LIBRARIES),
    )


@pytest.fixture
def recorded(program, tmp_path):
    return lambda *scenes, **options: record([program, *scenes], tmp_path / "t", **options).path


@pytest.fixture(scope="session")
def planted(program, tmp_path_factory):
    """The folder of one `sanitize` of most scenes."""

    def make(folder):
        flags = "--json", "--junit", folder / "junit.xml", "-o", folder / "run.offtrace"
        done = offtrace("sanitize", *flags, "--", program, *SCENES, expect=1)
        (folder / "report.json").write_text(done.stdout)
        return folder

    return made_once(tmp_path_factory, "planted_memory_faults", make)


def findings_in(planted, scene=None):
    found = json.loads((planted / "report.json").read_text())["findings"]
    return [each for each in found if scene in (None, each["site"]["function"])]


def line_of(text):
    return 1 + next(i for i, line in enumerate(SOURCE.read_text().splitlines()) if text in line)


@pytest.mark.parametrize(
    ("scene", "rule", "kernel", "argument", "text"),
    [
        ("past", "out-of-bounds", "store", 0, "wrote 12 bytes past the end of argument 0 (out)"),
        ("host_pointer", "out-of-bounds", "store", 0, "wrote 4 bytes before the start"),
        ("far", "out-of-bounds", "store", 0, "starting 199,000 bytes past the end"),
        ("sub_buffer", "out-of-bounds", "shifted", 1, "wrote 4 bytes past the end"),
        ("read_past", "out-of-bounds", "shifted", 0, "reads bytes past the end"),
        ("svm", "out-of-bounds", "follow", None, "wrote 4 bytes past the end of SVM"),
        ("beta_zero", "uninitialised-read", "axpby", 1, "which nobody wrote"),
        ("short_upload", "uninitialised-read", "move", 0, "752 unwritten bytes from offset 248"),
        ("counters", "uninitialised-read", "count", 0, "which nobody wrote"),
        ("read_only", "read-only-write", "store", 0, "which is declared read-only"),
    ],
)
def test_a_planted_fault_gives_one_error(planted, scene, rule, kernel, argument, text):
    (found,) = findings_in(planted, scene)
    about = found["severity"], found["rule"], found["kernel"], found["argument"]
    assert about == ("error", rule, kernel, argument)
    assert text in found["message"]


def test_a_finding_has_its_lines_and_counts_its_repeats(planted):
    first = findings_in(planted)[0]
    assert (first["launch"], first["object"], first["count"]) == (0, "buffer#1", 3)
    assert first["site"]["line"] == line_of('the launch of "past"')
    assert first["allocation_site"]["line"] == line_of('the allocation of "past"')


@pytest.mark.parametrize(
    ("scene", "line", "text"),
    [
        ("past", 2, "out[(long)I + shift] = value"),
        ("sub_buffer", 4, "out[I] = in["),
        ("read_past", 4, "out[I] = in["),
        ("beta_zero", 6, "beta * y[I]"),
        ("read_only", 2, "out[(long)I + shift] = value"),
    ],
)
def test_oclgrind_gives_the_line_inside_the_kernel(planted, scene, line, text):
    (found,) = findings_in(planted, scene)
    assert (found["kernel_site"]["line"], text in found["kernel_line"]) == (line, True)


def test_what_follows_from_a_fault_is_folded_into_it(planted):
    (found,) = findings_in(planted, "short_upload")
    (later,) = found["consequences"]
    assert "(scale) reads argument 0" in later


def test_transfers_that_leave_their_memory(planted):
    refused, done, image = (each["message"] for each in findings_in(planted, "transfers"))
    assert "clEnqueueWriteBuffer tried to write 8 bytes past the end of buffer" in refused
    assert "4 bytes past the end of SVM" in done
    assert "up to 8x5x1, outside of image#1 of 8x4x1 pixels" in image


def test_a_failed_launch_names_the_rule_and_the_limit(planted):
    found = findings_in(planted, "refused")
    causes = "requires 10,1,1", "over the device's limit of", "1 (by) was never set", "48 does not"
    assert [each["rule"] for each in found] == ["failed-launch"] * 4
    assert all(cause in each["message"] for each, cause in zip(found, causes, strict=True)), found


def test_padding_lookalike_data_and_atomics_are_no_faults(planted):
    assert findings_in(planted, "innocent") == []


def test_junit_has_a_failure_for_each_error(planted):
    errors = [each for each in findings_in(planted) if each["severity"] == "error"]
    assert len(ElementTree.parse(planted / "junit.xml").findall(".//failure")) == len(errors) > 0


def test_a_capsule_keeps_its_overrun_and_is_never_clean(planted, tmp_path):
    extract(planted / "run.offtrace", tmp_path / "capsule.offtrace", launch=0)
    report = sanitize(tmp_path / "capsule.offtrace", oclgrind=False)
    assert [each.rule for each in report.findings] == ["out-of-bounds"]
    assert ("uninitialised-read",) in [each.rules for each in report.unchecked]


def test_the_mended_twins_are_clean(program, tmp_path):
    done = offtrace("sanitize", "-o", tmp_path / "t", "--", program, "mended")
    assert done.stdout.splitlines()[-1].startswith("clean: 0 errors and 0 warnings in 368 launches")


def test_only_the_chosen_launches_count_and_a_nan_is_a_warning(planted):
    report = sanitize(planted / "run.offtrace", kernel="div*", oclgrind=False)
    (found,) = [each for each in report.findings if each.rule != "out-of-bounds" or each.kernel]
    assert (found.rule, found.severity, found.kernel, found.argument) == (
        "nan",
        "warning",
        "divide",
        0,
    )


def test_results_that_depart_from_the_recording_bring_trials_to_every_launch(recorded):
    (found,) = sanitize(recorded("late"), oclgrind=False).findings
    assert (found.rule, found.launch, found.argument) == ("out-of-bounds", 37, 1)


def test_an_overrun_among_skimmed_launches_is_traced_to_its_launch(recorded):
    (found,) = sanitize(recorded("long_run"), oclgrind=False).findings
    assert (found.rule, found.launch, found.argument) == ("out-of-bounds", 290, 1)


def test_results_that_nobody_wrote(recorded):
    shares = []
    trace = recorded("short_launch", "wrong_size")
    tail, failed = sanitize(trace, oclgrind=False, on_progress=shares.append).findings
    assert (tail.severity, "nobody wrote the last 232" in tail.message) == ("warning", True)
    assert (failed.severity, "CL_INVALID_ARG_SIZE" in failed.message) == ("error", True)
    assert "which nobody wrote" in failed.consequences[0]
    assert tail.site["function"] == "read_buffer"
    assert [each["function"] for each in tail.callers] == ["fetch", "short_launch"]
    assert shares == sorted(shares)
    assert 0 < shares[-1] <= 1


def test_a_launch_with_a_released_buffer_is_named(recorded):
    (found,) = sanitize(recorded("released"), oclgrind=False).findings
    assert (found.rule, found.argument, "release" in found.message) == ("crash", 0, True)


def test_a_crash_is_traced_to_the_filling_that_causes_it_or_else_named(recorded):
    index, crash = sanitize(recorded("unwritten_index", "crash")).findings
    assert (index.rule, index.launch, index.argument) == ("uninitialised-read", 0, 0)
    assert (crash.rule, crash.severity, crash.launch) == ("crash", "error", 2)
    assert (crash.message.endswith("null pointer"), crash.kernel_site["line"]) == (True, 2)


def test_a_hung_program_is_stopped_and_its_launch_named(recorded, monkeypatch):
    monkeypatch.setattr("offtrace.replay.tools.sanitize.breakdowns._HANG_SECONDS", 3)
    (found,) = sanitize(recorded("hang", hang_seconds=1), oclgrind=False).findings
    assert (found.rule, found.severity, found.launch, found.kernel) == ("hang", "error", 1, "spin")
