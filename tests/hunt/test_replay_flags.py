from xml.etree import ElementTree

import numpy as np
import pytest

from offtrace.replay import replay
from offtrace.replay.engine.floats import guessed_dtype
from support import openmp
from support.commands import offtrace, offtrace_json
from support.editing import edited, replacing_source

WRONG, NUDGE = ({"POCL_EXTRA_BUILD_FLAGS": f"-D{name}"} for name in ("WRONG", "NUDGE"))


def only_mismatch(*words, **options):
    (mismatch,) = offtrace_json("replay", *words, expect=1, **options)["mismatches"]
    return mismatch["message"]


@pytest.mark.parametrize("flag", ["--find-nan", "--sync"])
def test_says_which_launch_a_user_event_held_back(flag, opencl_trace):
    assert "user event" in offtrace("replay", flag, opencl_trace("user_event"), expect=3).stdout


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("scale", [1, 1 / 3])
def test_guesses_floats(dtype, scale):
    data = (np.arange(-500, 500) * scale).astype(dtype).view(np.uint8)
    assert guessed_dtype(data) == (dtype if "float" in dtype else None)


def test_sync_pins_a_crash(pipeline, stages):
    assert "--sync names it" in only_mismatch(pipeline("-DCRASH"))
    assert "(launch 6, kernel blend)" in only_mismatch("--sync", pipeline("-DCRASH"))
    assert "(launch 5, kernel main:" in only_mismatch("--sync", stages("crash"))
    offtrace("replay", "--sync", pipeline())


def test_sync_pins_a_hang(pipeline, tmp_path):
    edit = replacing_source("#if defined WRONG", "#define HANG\n#if defined WRONG")
    trace = edited(pipeline(), tmp_path / "hang.offtrace", edit)
    # On a loaded machine, a compiler may take longer than a short timeout.
    messages = (only_mismatch("--sync", "--timeout", limit, trace) for limit in (2, 6, 30))
    assert any("stalled" in text and "(launch 6, kernel blend)" in text for text in messages)


def test_junit_has_a_case_for_each_trace(pipeline, stages, tmp_path_factory, tmp_path):
    xml, missing = tmp_path / "report.xml", tmp_path / "<gone> \x1b.offtrace"
    incomplete = openmp.shared_trace(tmp_path_factory, "verdicts/unified_memory")
    offtrace("replay", stages("crash"), missing, incomplete, pipeline(), "--junit", xml, expect=2)
    suite = ElementTree.parse(xml).find("testsuite")
    assert [case[0].tag for case in suite] == ["failure", "error", "skipped", "system-out"]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [*"4111"]
    assert "launch 5" in suite[0][0].get("message")
    allowed_by_jenkins = {"name", "time", "tests", "failures", "errors"}
    assert set(ElementTree.parse(xml).getroot().keys()) <= allowed_by_jenkins


@pytest.mark.parametrize("flags", [(), ("--keep-outputs",)])
def test_accept_expects_the_new_results(flags, pipeline, tmp_path):
    new = tmp_path / "new.offtrace"
    offtrace("replay", pipeline(env=WRONG, flags=flags), "--accept", new, expect=1)
    assert replay(new).status == "match"
    offtrace("replay", new, env=WRONG, expect=1)
    assert "a replay's on" in offtrace_json("info", new)["warnings"][0]


def test_junit_spares_a_trace_by_another_name(tmp_path):
    (trace := tmp_path / "nightly").write_text("mine")
    done = offtrace("replay", trace, "--junit", "nightly", cwd=tmp_path, expect=2)
    assert ("also used by this command" in done.stderr, trace.read_text()) == (True, "mine")


def test_accept_for_openmp(stages, tmp_path):
    offtrace("replay", stages(env={"FAULT": "1"}), "--accept", tmp_path / "new", expect=1)
    assert replay(tmp_path / "new").status == "match"


def test_a_trace_carries_its_tolerance(pipeline, tmp_path):
    new = tmp_path / "new.offtrace"
    said = offtrace("replay", pipeline(env=NUDGE), "--rtol", 1e-6, "--accept", new).stderr
    assert "0 results replaced" in said
    assert [replay(new).status, replay(new, rtol=0).status] == ["match", "mismatch"]
    offtrace("replay", new, env=WRONG, expect=1)
    assert "Tolerance   rtol 1e-06, atol 0, unless" in offtrace("info", new).stdout
    assert offtrace_json("info", new)["tolerance"] == {"rtol": 1e-6, "atol": 0, "dtype": None}


def test_accept_writes_no_trace_that_fails(stages, tmp_path):
    said = offtrace("replay", stages("crash"), "--accept", tmp_path / "new", expect=2).stderr
    assert ("was not written" in said, list(tmp_path.iterdir())) == (True, [])


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (("b.offtrace", "--accept", "new"), "give it one trace"),
        (("--junit", "b.offtrace"), "name an XML file"),
        (("--junit", "missing/report.xml"), "choose another place"),
        (("--under", "no-such-debugger"), "install it"),
    ],
)
def test_bad_flags(words, remedy, tmp_path):
    assert remedy in offtrace("replay", "a.offtrace", *words, cwd=tmp_path, expect=2).stderr
    assert list(tmp_path.iterdir()) == []
