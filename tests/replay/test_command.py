"""`offtrace replay` as a command."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError
from offtrace.tracer.api.table import Table
from offtrace.tracer.trace.composer import composing, made_up
from support.commands import OFFTRACE, offtrace, offtrace_json, record
from support.editing import edited, flipping_output, replacing_source
from support.running import wait_until
from support.traces import TABLE


def test_several_files_give_a_line_each_and_the_worst_code(opencl_trace, tmp_path):
    good = shutil.copy(opencl_trace("fill_buffer"), tmp_path / "très bien.offtrace")
    wrong = edited(good, tmp_path / "wrong.offtrace", flipping_output(0))
    done = offtrace("replay", "--json", wrong, good, expect=1)
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == [
        "mismatch",
        "match",
    ]
    done = offtrace("replay", tmp_path / "absent", good, expect=2)
    assert done.stdout.startswith(f"{good}: match")


def test_a_function_that_a_later_version_added_is_not_passed_over(tmp_path):
    plain = TABLE.to_plain()
    plain["functions"].append(
        {**plain["functions"][0], "name": "clLater", "role": "", "params": {}}
    )
    with composing(tmp_path / "later.offtrace", Table.from_plain(plain)) as new:
        new.add_call(made_up("clLater", {}))
    for words in (["replay"], ["repro", "-o", tmp_path / "folder"]):
        said = offtrace(*words, tmp_path / "later.offtrace", expect=2).stderr
        assert "calls clLater, which is new here; upgrade offtrace" in said


def test_a_calls_only_trace_says_how_to_get_one_that_replays(opencl_program, tmp_path):
    trace = record(tmp_path / "t.offtrace", opencl_program("fill_buffer"), flags=["--calls-only"])
    assert "record again without" in offtrace("replay", trace, expect=2).stderr


@pytest.mark.parametrize("flags", [("--rtol", "-1"), ("--atol", "nan"), ("--dtype", "real")])
def test_a_bad_tolerance_is_refused(opencl_trace, flags):
    done = offtrace("replay", opencl_trace("fill_buffer"), *flags, expect=2)
    assert len(done.stderr.splitlines()) == 1


def test_included_files_are_written_only_to_a_scratch_folder(opencl_trace, tmp_path):
    def edit(call):
        for note in call.notes("includes"):
            for file in note["files"]:
                file["path"] = str(tmp_path / "outside.h")

    trace = edited(opencl_trace("include_option"), tmp_path / "t.offtrace", edit)
    scratch = tmp_path / "scratch é"
    scratch.mkdir()
    assert offtrace_json("replay", trace, env={"TMPDIR": str(scratch)}, cwd=tmp_path)["checks"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["scratch é", "t.offtrace"]


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def test_each_worker_gets_the_callers_present_environment(opencl_trace, tmp_path, monkeypatch):
    trace = opencl_trace("saxpy")
    assert replay(trace).status == "match"
    monkeypatch.chdir(trace.parent)
    assert replay(trace.name).status == "match"
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    with pytest.raises(OfftraceError, match="no OpenCL"):
        replay(trace)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_replay_leaves_nothing_behind(opencl_trace, tmp_path, number):
    endless = replacing_source("out[i] = value", "for (;;) ((volatile global float *)out)[i] = 1")
    trace = edited(opencl_trace("verdicts/floats"), tmp_path / "endless.offtrace", endless)
    command = ["env", f"TMPDIR={tmp_path}", OFFTRACE, "replay", trace]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.glob("offtrace-*/*")):
            assert process.poll() is None
            time.sleep(0.05)
        [server] = children_of(process.pid)
        [worker] = children_of(server)
        process.send_signal(number)
        assert process.communicate()[1] == ""
    assert process.returncode == -number
    wait_until(lambda: not Path(f"/proc/{worker}").exists())
    assert not list(tmp_path.glob("offtrace-*"))
