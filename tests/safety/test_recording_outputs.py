"""A recording destroys no file, and shares none with another recorder."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from offtrace.tracer import OfftraceError, Trace, attach, record
from offtrace.tracer.recorder.output import Output
from offtrace.tracer.trace.frames import PREAMBLE
from support.commands import offtrace
from support.running import started, wait_until


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def opened(name, text=b""):
    output = Output(name, ["prog"], {})
    os.write(output.descriptor, PREAMBLE + text)
    return contextlib.closing(output)


@pytest.mark.parametrize(
    ("output", "command", "reason"),
    [
        ("prog", ["./prog"], "also used"),
        ("prog", ["sh", "prog"], "also used"),
        ("prog", ["true"], "not a trace"),
        ("link-to-prog", ["true"], "not a trace"),
        ("older", ["./prog", "older"], "also used"),
        ("older", ["./prog", "--input=older"], "also used"),
        ("older", ["sh", "-c", "./prog <older"], "also used"),
        ("hard-link-to-older", ["./prog", "older"], "also used"),
        ("result", ["./prog", "-o", "./result"], "also used"),
        (None, ["true"], "true.offtrace exists and is not a trace"),
        (None, ["false"], "false.offtrace.old exists and is not a trace"),
    ],
)
def test_record_refuses_before_the_program_runs(output, command, reason):
    Path("prog").write_text("#!/bin/sh\ntouch ran\n")
    Path("prog").chmod(0o700)
    Path("link-to-prog").symlink_to("prog")
    for name in ("older", "false.offtrace"):
        Path(name).write_bytes(PREAMBLE)
    for name in ("true.offtrace", "false.offtrace.old"):
        Path(name).write_text("notes")
    os.link("older", "hard-link-to-older")
    before = contents()
    with pytest.raises(OfftraceError, match=f"{reason}.*--force") as raised:
        record(command, output)
    assert (raised.value.exit_code, contents()) == (125, before)


def test_attach_refuses_a_file_of_another_kind():
    Path("notes").write_text("mine")
    with started("cat") as job:
        wait_until(lambda: "/libc." in Path(f"/proc/{job.pid}/maps").read_text())
        with pytest.raises(OfftraceError, match="not a trace"):
            attach(job.pid, "notes", duration=0)
    assert Path("notes").read_text() == "mine"


def test_force_replaces_any_file():
    Path("notes").write_text("mine")
    offtrace("record", "--force", "-o", "notes", "true")
    assert Path("notes").read_bytes().startswith(PREAMBLE)


@pytest.mark.parametrize("older", [b"", PREAMBLE + b"older"])
def test_a_named_output_replaces_an_older_trace_or_an_empty_file(older):
    Path("run").write_bytes(older)
    with opened("run", b"newer") as output:
        output.publish(42)
    assert contents() == {"run": PREAMBLE + b"newer"}


def test_with_no_name_the_previous_trace_is_kept():
    record(["true", "first"])
    assert "previous trace is now true.offtrace.old" in offtrace("record", "true", "second").stderr
    with Trace("true.offtrace.old") as first, Trace("true.offtrace") as second:
        assert (first.meta["command"][1], second.meta["command"][1]) == ("first", "second")


@pytest.mark.parametrize("name", ["prog.offtrace", None])
def test_recorders_that_race_for_one_name_each_get_a_file(name):
    Path("prog.offtrace").write_bytes(PREAMBLE + b"older")
    texts = [b"%d" % number for number in range(8)]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(texts)) as threads:
        outputs = [stack.enter_context(opened(name, text)) for text in texts]
        list(threads.map(lambda output: output.publish(42), outputs))  # one pid, as on many hosts
    assert [output.path.read_bytes() for output in outputs] == [PREAMBLE + text for text in texts]
    assert sum(bool(output.warnings) for output in outputs) == len(texts) - 1
    assert (PREAMBLE + b"older" in contents().values()) == (name is None)


def test_a_trace_that_is_being_written_is_not_replaced():
    with opened("run.t", b"first") as first:
        first.publish(1)
        with opened("run.t", b"second") as second:
            second.publish(2)
    assert contents() == {"run.t": PREAMBLE + b"first", "run.2.t": PREAMBLE + b"second"}


def test_a_trace_that_was_finished_meanwhile_is_not_replaced():
    with opened("run.t", b"slow") as slow:
        with opened("run.t", b"quick") as quick:
            quick.publish(1)
        slow.publish(2)
    assert contents() == {"run.t": PREAMBLE + b"quick", "run.2.t": PREAMBLE + b"slow"}
