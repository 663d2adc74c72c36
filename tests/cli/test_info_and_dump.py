import json
import os
import pty
import re
import signal
import subprocess

import pytest

from offtrace.tracer import Trace
from offtrace.tracer.analysis import listing
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.trace.composer import composing, made_up
from offtrace.tracer.trace.run_numbers import RunNumbers
from support.commands import OFFTRACE, dump, offtrace, offtrace_json, run
from support.traces import TABLE, finish, launch_loop, object_id

HOSTILE = "a\x1b[2Jb\x9b\n\u202e[red]{0}%s\udcff"
ESCAPED = r"a\x1b[2Jb\x9b\n\u202e[red]{0}%s\udcff"


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    path = tmp_path_factory.mktemp("loop") / "une boucle é.offtrace"
    with composing(path, TABLE) as new:
        for call in launch_loop(400):
            new.add_call(call)
    return path


def on_a_terminal(*words, **env):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb", buffering=0) as terminal:
        environment = {"NO_COLOR": "", **env}
        run(OFFTRACE, *words, env=environment, capture_output=False, stdout=terminal, check=True)
        terminal.write(b"\0")
        return b"".join(iter(lambda: screen.read(1), b"\0")).decode()


def test_info_says_what_was_recorded(opencl_trace):
    trace = opencl_trace("saxpy")
    info = offtrace_json("info", trace)
    wanted = {"format": 2, "ending": "exit", "exit_status": 0, "launches": 1, "processes": 1}
    wanted |= {"threads": 1, "replayable": True, "warnings": [], "kernels": ["saxpy"]}
    assert info.items() >= wanted.items()
    assert info["calls"] == len(dump(trace))
    assert info["command"][0].endswith("/saxpy")
    text = offtrace("info", "--verify", trace).stdout
    for said in ("exit status 0", info["devices"][0]["name"], "kernels: saxpy", "on any OpenCL"):
        assert said in text


def test_dump_puts_names_in_place_of_numbers(opencl_trace):
    text = offtrace("dump", opencl_trace("saxpy")).stdout
    assert re.search(r"clCreateBuffer\(context=context#1, flags=CL_MEM_.* = buffer#2 ", text)
    assert "arg_index=2, arg_size=8, arg_value=buffer#2) = CL_SUCCESS" in text
    assert re.search(r"global_work_size=\[4096\].*\[launch 0, saxpy, ", text)
    assert "CL_INVALID_VALUE" in offtrace("dump", opencl_trace("failing_calls")).stdout


def test_dump_picks_functions_and_ranges(loop):
    picked = dump(loop, "--function", "*Range*", "--function", "clRel*", "--calls", "3:13")
    assert [call["id"] for call in picked] == [3, 6, 7, 10, 11]
    assert dump(loop, "--calls", "99999:") == []
    assert "no function is named" in offtrace("dump", loop, "--function", "x", expect=2).stderr
    assert "not a range" in offtrace("dump", loop, "--calls", "a:b", expect=2).stderr


def test_the_quick_lines_are_those_of_single_calls(loop):
    with Trace(loop) as trace:
        names, calls = Names(trace.table), [trace.call(n) for n in range(0, len(trace), 7)]
    no_stack = {"site": None, "stack": None}
    assert dump(loop)[::7] == [listing.call_object(names, call) | no_stack for call in calls]
    assert offtrace("dump", loop).stdout.splitlines()[::7] == [
        f"{call.id:>6} [{call.tid}] {call.function}{listing.arguments_text(names, call)}"
        f"{listing.outcome_text(names, call)}{listing.remarks_text(call, RunNumbers())}"
        for call in calls
    ]


@pytest.mark.parametrize("words", [("info",), ("dump", "--calls", ":3")])
def test_colour_is_only_for_a_terminal_that_wants_it(loop, words):
    plain = offtrace(*words, loop).stdout
    coloured = on_a_terminal(*words, loop)
    assert "\x1b" not in plain
    assert "\x1b[" in coloured
    assert re.sub("\x1b\\[[0-9;]*m|\r", "", coloured) == plain
    assert on_a_terminal(*words, loop, NO_COLOR="1").replace("\r", "") == plain


def test_a_closed_pipe_ends_it_quietly(loop):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([OFFTRACE, "dump", loop], **pipes) as process:
        assert b"clSetKernelArg" in process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == -signal.SIGPIPE


def test_a_full_disk_and_a_narrow_locale(loop):
    with open("/dev/full", "w") as full:
        streams = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        done = run(OFFTRACE, "dump", loop, **streams)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr
    assert r"\xb5s" in offtrace("dump", loop, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_hostile_text_stays_text(tmp_path):
    path = tmp_path / "hostile"
    meta = {"command": [HOSTILE], "host": HOSTILE, "directory": HOSTILE}
    create = {"program": object_id("program"), "kernel_name": HOSTILE, "errcode_ret": None}
    with composing(path, TABLE, meta=meta, facts=[{"fact": "gap", "text": HOSTILE}]) as new:
        for _ in range(40):  # many calls take another way than few
            new.add_call(made_up("clCreateKernel", create, synthetic=False, kernel=HOSTILE))
        new.add_call(finish(kernel=HOSTILE))
    for command, count in (("info", 5), ("dump", 81)):
        text = offtrace(command, path).stdout
        assert text.count(ESCAPED) == count
        assert text.replace("\n", "").isprintable()
    lines = offtrace("dump", "--json", path).stdout
    assert lines.isascii()
    assert json.loads(lines.splitlines()[0])["args"]["kernel_name"] == HOSTILE


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("#!/bin/sh\necho a script\n"), "not an offtrace trace"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.mkdir(), "Is a directory"),
        (os.mkfifo, "not a regular file"),
    ],
)
def test_what_is_no_trace_gets_one_message(tmp_path, make, said):
    make(tmp_path / "thing")
    for command in ("info", "dump"):
        done = offtrace(command, tmp_path / "thing", expect=2)
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
        assert said in done.stderr
        assert "thing" in done.stderr
