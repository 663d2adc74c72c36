"""What reaches beyond the browser: other commands, a growing file, and a real terminal."""

import contextlib
import os
import pty
import re
import select
import signal
import termios
from pathlib import Path

import pytest

from offtrace.tracer import Trace
from offtrace.tracer.trace import frames
from support.browser import browsing, synchronous
from support.commands import OFFTRACE, offtrace
from support.editing import edited, flipping_output
from support.running import in_rounds, started, wait_until
from support.scenes import CONTEXT, scene


@synchronous
async def test_replay_jumps_to_the_mismatch_while_keys_still_work(opencl_trace, tmp_path):
    wrong = edited(opencl_trace("saxpy"), tmp_path / "t", flipping_output(5))
    async with browsing(wrong, (80, 24), children=["replay"]) as user:
        user.type_ahead("ry3")
        await user.taken_in()
        assert (user.app.view.TITLE, user.app.session.outcomes) == ("Kernels", {})
        await user.sees("replayed · 1 differs")
        values = re.search(r"\[1\] recorded (\S+) replayed (\S+)", user.readout).groups()
        assert f"recorded {values[0]}, replayed {values[1]}" in user.words  # in the message too
        await user.press("1")
        assert "Replay  mismatch" in user.screen
        await user.choose("last written by launch 0 saxpy")
        assert "Call" in user.screen
        assert "clEnqueueNDRangeKernel saxpy" in user.selected


@synchronous
async def test_extracts_the_selected_launch(opencl_trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with browsing(opencl_trace("saxpy")) as user:
        await user.press("x")
        await user.sees("Select a launch first")
        await user.press("]", "x", "y", "enter")
        await user.sees("extracted launch 0")
        await user.answer("x", "no/such/folder")
        await user.sees("Could not extract")
    with Trace(tmp_path / "saxpy-0.offtrace") as capsule:
        assert capsule.index.launches == 1
    async with browsing(tmp_path / "saxpy-0.offtrace") as user:
        assert "Capsule launch 0 of saxpy.offtrace" in user.words
        await user.press("]", "6")
        assert re.search(r"before .* after · [\d,]+ changed", user.words)
        assert not user.app.session.inspector


@pytest.fixture(scope="module")
def two_blocks(tmp_path_factory):
    with scene(path := tmp_path_factory.mktemp("two") / "t") as s:
        for _ in range(17_000):
            s.call("clRetainContext", context=CONTEXT)
    with Trace(path) as trace:
        return path.read_bytes(), trace.index.blocks[1].offset + frames.HEADER_BYTES + 5


@synchronous
async def test_follows_a_trace_that_is_being_written(two_blocks, tmp_path):
    whole, cut = two_blocks
    (tmp_path / "t").write_bytes(whole[:cut])
    async with browsing(tmp_path / "t") as user:
        assert "truncated" in user.screen
        said, user.app.session.report = [], lambda task, text: said.append(text)
        await user.press("2", "G")
        assert "clRetainContext" in user.selected
        with (tmp_path / "t").open("ab") as file:
            file.write(whole[cut:])
        await user.until(lambda: "clReleaseContext" in user.selected)
        assert any("calls behind" in text for text in said)
        await user.press("1")
        await user.sees("exit status 0")
        await user.sees("! leak")


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.drawn = descriptor, process, b""

    def _read(self):
        while select.select([self.descriptor], [], [], 0)[0]:
            self.drawn += os.read(self.descriptor, 1 << 16)
        return self.drawn.decode(errors="replace")

    def shows(self, text):
        wait_until(lambda: text in self._read() or self.process.poll() is not None)
        assert text in self._read()

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def exit_code(self):
        wait_until(lambda: self._read() and self.process.poll() is not None)
        assert "Traceback" not in self._read()
        assert termios.tcgetattr(self.descriptor)[3] & termios.ECHO, "the terminal is not restored"
        return self.process.returncode


@contextlib.contextmanager
def in_terminal(*words):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with open(ours), open(theirs), started(OFFTRACE, *words, **streams) as process:
        yield Terminal(ours, process)


def test_keys_that_are_typed_ahead_go_where_they_were_meant_to(filter_trace):
    with in_terminal("view", filter_trace) as terminal:
        terminal.shows("./filter")
        terminal.type("fread\r")
        terminal.shows("read · 3 of 36")
        terminal.type("q")
        assert terminal.exit_code() == 0
        assert b"replaying" not in terminal.drawn


def test_ctrl_c_closes_a_prompt_and_then_quits(filter_trace):
    with in_terminal("view", filter_trace) as terminal:
        terminal.shows("./filter")
        terminal.type("f\x032")
        terminal.shows("Calls · 36")
        terminal.type("\x03")
        assert terminal.exit_code() == 0


def test_a_signal_leaves_the_terminal_as_it_was(filter_trace):
    with in_terminal("view", filter_trace) as terminal:
        terminal.shows("./filter")
        terminal.process.terminate()
        assert terminal.exit_code() == -signal.SIGTERM


def test_damage_ends_it_with_one_message(two_blocks, tmp_path):
    whole, at = two_blocks
    (tmp_path / "t").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    with in_terminal("view", tmp_path / "t") as terminal:
        assert terminal.exit_code() == 2
        terminal.shows("is damaged")


def test_calls_that_contradict_each_other_end_it_with_one_message(tmp_path):
    def spoil(call):
        if "KernelArgs" in call.args:
            call.args["KernelArgs"] = True

    stored = Path(__file__).parents[1] / "fixtures" / "format-1" / "omp-saxpy.offtrace"
    with in_terminal("view", edited(stored, tmp_path / "t", spoil)) as terminal:
        assert terminal.exit_code() == 2
        terminal.shows("it contradicts itself")


def test_without_a_terminal_it_says_what_to_use(filter_trace):
    assert "ssh -t" in offtrace("view", filter_trace, expect=2).stderr


def test_attach_opens_it_live_and_q_ends_the_recording(opencl_program, tmp_path):
    with in_rounds(opencl_program("running/stepping")) as program:
        with in_terminal("attach", program.pid, "--view", "-o", tmp_path / "t") as terminal:
            terminal.shows("● live")
            program.do(2)
            terminal.shows("clEnqueue")
            terminal.type("q")
            assert terminal.exit_code() == 0
            terminal.shows("offtrace: recorded")
        program.do(1)
        program.finish()
    with Trace(tmp_path / "t") as trace:
        assert (trace.index.ending, trace.index.launches > 0) == ("detach", True)
