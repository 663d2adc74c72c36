"""The second process that a command starts before it has read its arguments."""

import signal
import sys

import pytest

from support.commands import OFFTRACE, run


def test_a_rank_that_is_not_recorded_inherits_no_child(tmp_path):
    script = "import os; os.waitpid(-1, os.WNOHANG)"
    words = OFFTRACE, "record", "--ranks", 1, "--", sys.executable, "-c", script
    assert "ChildProcessError" in run(*words, cwd=tmp_path).stderr


@pytest.mark.parametrize("command", ["record", "replay"])
def test_a_usage_error_leaves_no_process(command):
    script = """
import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
subprocess.run(sys.argv[1:])
os.waitpid(-1, os.WNOHANG)
"""
    said = run(sys.executable, "-c", script, OFFTRACE, command, "--wrong").stderr
    assert "No such option" in said
    assert "ChildProcessError" in said


def test_a_replay_needs_no_standard_stream(opencl_trace):
    """Even one that lasts long enough for a progress bar."""
    script = "from offtrace.ui.cli import main, progress; progress._PATIENCE_SECONDS=0; main.main()"
    command = sys.executable, "-c", script, "replay", opencl_trace("saxpy")
    assert run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command).returncode == 0


def test_ctrl_c_while_a_command_loads_prints_nothing():
    script = """
import os, signal, sys
from offtrace.ui.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and os.kill(os.getpid(), signal.SIGINT))
main()
"""
    done = run(sys.executable, "-c", script, "info")
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "")
